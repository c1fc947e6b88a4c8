/* Pools of objects of one size. A pool never returns memory to the system, and it leaves a freed
 * object's first eight bytes alone, so a stale handle can be read and recognised. */
#pragma once

#include "opal/base.h"

struct __attribute__((may_alias)) opal_pool_entry {
    uint64_t untouched;
    struct opal_pool_entry *next;
};

struct opal_pool {
    size_t object_size;
    struct opal_pool_entry *free;
    void *slabs; /* chained, so that leak checkers see the memory as reachable */
};

#define OPAL_POOL_INIT(type) \
    { \
        .object_size = sizeof(type) \
    }

void opal_pool_grow(struct opal_pool *pool);

/* The object's contents are unspecified. */
static inline void *opal_pool_take(struct opal_pool *pool)
{
    if (OPAL_UNLIKELY(!pool->free))
        opal_pool_grow(pool);
    struct opal_pool_entry *entry = pool->free;
    pool->free = entry->next;
    return entry;
}

static inline void opal_pool_give(struct opal_pool *pool, void *object)
{
    struct opal_pool_entry *entry = object;
    entry->next = pool->free;
    pool->free = entry;
}
