/* Pools of objects of one size. A pool never returns memory to the system, and it leaves a freed
 * object's first eight bytes alone, so a stale handle can be read and recognised.
 *
 * Each place in any pool has a small number for good, which lies in the four bytes before it. So
 * objects have numbers that cost nothing to take or give, and that grow only with the pools. */
#pragma once

#include "opal/base.h"

#include <stdatomic.h>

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

static inline uint32_t opal_pool_number(const void *object)
{
    return ((const uint32_t *)object)[-1];
}

/* All places, by number. Any thread may read them without a lock. */
OPAL_INTERNAL extern void **_Atomic opal_pool_places;
OPAL_INTERNAL extern _Atomic uint32_t opal_pool_place_count;

/* NULL if no place has that number. A place that was never taken holds zeros in its first eight bytes. */
static inline void *opal_pool_place(uint32_t number)
{
    /* Both pair with the releases in pool.c. */
    if (number >= atomic_load_explicit(&opal_pool_place_count, memory_order_acquire))
        return NULL;
    return atomic_load_explicit(&opal_pool_places, memory_order_acquire)[number];
}
