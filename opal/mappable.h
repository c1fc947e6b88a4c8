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

/* Makes and maps `size` zeroed bytes, which take memory only once touched. `label` shows in /proc. */
int opal_segment_create(const char *label, size_t size, struct opal_segment_name *name, void **base);
/* Maps a segment that its creator has not destroyed. The mapping holds no descriptor, and outlives the
 * creator's. */
int opal_segment_attach(const struct opal_segment_name *name, void **base);
void opal_segment_detach(void *base, size_t size);
void opal_segment_destroy(const struct opal_segment_name *name, void *base);

/* ---- A heap in segments, behind MPI_Alloc_mem. Its segments last as long as the process, so a peer may
 * keep them attached. ---- */

/* `alignment` is a power of two. Blocks are aligned to a cache line at least, and to a page if they fill
 * one. */
int opal_mappable_alloc(size_t size, size_t alignment, void **address);
/* False if `address` is not a block that is in use. */
bool opal_mappable_free(void *address);
/* Whether the `size` bytes at `address` lie in one segment of the heap; if so, which and where. */
bool opal_mappable_locate(const void *address, size_t size, struct opal_segment_name *name, size_t *offset);
