/* How the members of a team on one node come to share a segment of memory. */
#pragma once

#include "ompi/coll/sched.h"
#include "opal/segment.h"

/* Member 0 creates `size` zeroed bytes, and the others attach them. `sched` must be a blocking schedule. A
 * member that cannot use the segment still takes part, with `wanted` false.
 *
 * Either every member gets a mapping in `base`, which it ends with opal_segment_detach, or every member gets
 * NULL. The result is an error only at a member that itself failed to create or attach the segment. */
int coll_share_memory(struct sched *sched, const struct sched_team *team, const char *label, size_t size,
                      bool wanted, void **base);
