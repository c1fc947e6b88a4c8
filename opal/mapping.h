/* This process's mappings of parts of other processes' heaps. Users of the same part share one mapping. The
 * library's lock must be held. */
#pragma once

#include "opal/segment.h"

struct opal_mapping;

/* Maps `size` bytes that opal_mappable_locate has described, and gives their address. NULL if that fails.
 * A `reusable` mapping may outlast its last user, in case another comes. That keeps the heap of a dead
 * process in existence, so it is for the ranks of this job. */
struct opal_mapping *opal_mapping_acquire(const struct opal_segment_name *segment, uint64_t offset,
                                          size_t size, bool reusable, char **address);
/* Accepts NULL. */
void opal_mapping_release(struct opal_mapping *mapping);
/* Ends the mappings that have no user. */
void opal_mappings_trim(void);
