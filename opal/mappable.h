/* Memory that other processes of the node can map. A segment is a memfd, so it leaves nothing
 * behind and takes no room in /dev/shm. Peers reach it through its creator's open descriptor. */
#pragma once

#include "opal/error.h"

/* All that a peer needs to attach a segment. It may be sent as bytes. */
struct opal_segment_name {
    int32_t pid, fd;
    uint64_t inode;
    uint64_t size;
};

/* Makes and maps `size` zeroed bytes, which take memory only once touched. `label` shows in /proc/PID/maps.
 */
int opal_segment_create(const char *label, size_t size, struct opal_segment_name *name, void **base);
/* Maps a segment that its creator has not destroyed. The mapping holds no descriptor, and outlives the
 * creator's. */
int opal_segment_attach(const struct opal_segment_name *name, void **base);
void opal_segment_detach(void *base, size_t size);
void opal_segment_destroy(const struct opal_segment_name *name, void *base);
