/* Arenas: the stretches of pages from which the mappable heap cuts its blocks.
 *
 * All arenas are parts of one memfd, so the heap takes one descriptor, and each is mapped apart, so the heap
 * takes only the address space that it needs. An arena that the file cannot hold, because of the limits on
 * files, is ordinary memory instead, which peers reach by other routes. After a fork all of the child's
 * arenas are ordinary memory, with what they held at the fork. */
#pragma once

#include "opal/list.h"
#include "opal/segment.h"

struct opal_arena {
    char *base;
    size_t size;
    bool shared;           /* it lies in the file */
    uint64_t offset;       /* there */
    struct opal_list link; /* among the shared ones, by offset */
};

/* `size` is a multiple of the page size. */
int opal_arena_create(size_t size, struct opal_arena **arena);
void opal_arena_destroy(struct opal_arena *arena);
/* Gives whole pages back to the system. */
void opal_arena_discard(const struct opal_arena *arena, char *pages, size_t size);
