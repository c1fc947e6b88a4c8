/* Growing and shrinking object pools, and the numbering of their places.
 *
 * A pool starts with small slabs, which it keeps, so a program that reuses a moderate number of objects makes
 * no system calls. It goes on with large slabs, whose pages it returns when all their places are free. */
#include "opal/pool.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    ALIGNMENT = _Alignof(max_align_t),
    GROUP = 32, /* places that are numbered together, and that make a small slab */
    KEPT_BYTES = 8 << 20,
    LARGE_SLAB_BYTES = 1 << 20,
};

struct opal_pool_slab {
    char *base;
    uint32_t first_number;
    uint32_t free_places; /* counted by a trim */
    bool returned;        /* its places are on no list */
};

/* ---- Numbers ---- */

struct group {
    char *first;
    size_t stride;
};

/* Group 0 has no places. */
static struct group *_Atomic groups;
static _Atomic uint32_t group_count;
/* Not all pools are guarded by the same lock. */
static pthread_mutex_t numbering_lock = PTHREAD_MUTEX_INITIALIZER;

void *opal_pool_place(uint32_t number)
{
    /* Both pair with the releases below. */
    if (number < GROUP || number / GROUP >= atomic_load_explicit(&group_count, memory_order_acquire))
        return NULL;
    struct group group = atomic_load_explicit(&groups, memory_order_acquire)[number / GROUP];
    return group.first + number % GROUP * group.stride;
}

/* Another thread may still be reading an outgrown table, so all are kept. */
static void enlarge_table(uint32_t count)
{
    static struct group *tables[32];
    static unsigned table_count;
    struct group *table = opal_alloc_zeroed(2 * (size_t)count, sizeof *table);
    if (table_count > 0)
        memcpy(table, tables[table_count - 1], count * sizeof *table);
    tables[table_count++] = table;
    atomic_store_explicit(&groups, table, memory_order_release);
}

/* Returns the first number. */
static uint32_t number_places(char *first, size_t stride, size_t places)
{
    pthread_mutex_lock(&numbering_lock);
    uint32_t start = OPAL_MAX(group_count, 1U), count = start;
    for (size_t place = 0; place < places; place += GROUP) {
        if ((count & (count - 1)) == 0)
            enlarge_table(count);
        groups[count++] = (struct group){first + place * stride, stride};
    }
    atomic_store_explicit(&group_count, count, memory_order_release);
    pthread_mutex_unlock(&numbering_lock);
    return start * GROUP;
}

/* ---- Slabs. The first place of one comes after room for its number. ---- */

static size_t stride_of(const struct opal_pool *pool)
{
    size_t size = OPAL_MAX(pool->object_size, sizeof(struct opal_pool_entry));
    return opal_round_up(size + sizeof(uint32_t), ALIGNMENT);
}

static size_t large_places(const struct opal_pool *pool)
{
    return opal_round_up(LARGE_SLAB_BYTES / stride_of(pool) + 1, GROUP);
}

/* It comes from the heap, where leak checkers see what the objects point to. */
static struct opal_pool_slab slab_new(const struct opal_pool *pool, size_t places)
{
    char *base = opal_alloc_zeroed(1, ALIGNMENT + places * stride_of(pool));
    return (struct opal_pool_slab){base, number_places(base + ALIGNMENT, stride_of(pool), places), 0, false};
}

static void slab_offer(struct opal_pool *pool, struct opal_pool_slab slab, size_t places)
{
    for (size_t i = places; i-- > 0;) {
        struct opal_pool_entry *entry = (void *)(slab.base + ALIGNMENT + i * stride_of(pool));
        ((uint32_t *)entry)[-1] = slab.first_number + (uint32_t)i;
        entry->next = pool->free;
        pool->free = entry;
    }
}

static struct opal_pool_slab *unused_large_slab(struct opal_pool *pool)
{
    for (size_t i = 0; i < pool->large_count; i++)
        if (pool->large[i].returned)
            return &pool->large[i];
    pool->large = opal_resize(pool->large, pool->large_count + 1, sizeof *pool->large);
    pool->large[pool->large_count] = slab_new(pool, large_places(pool));
    return &pool->large[pool->large_count++];
}

void opal_pool_grow(struct opal_pool *pool)
{
    if (pool->small_bytes < KEPT_BYTES) {
        slab_offer(pool, slab_new(pool, GROUP), GROUP);
        pool->small_bytes += GROUP * stride_of(pool);
        return;
    }
    struct opal_pool_slab *slab = unused_large_slab(pool);
    slab->returned = false;
    slab_offer(pool, *slab, large_places(pool));
    pool->trim_below = pool->taken / 4 + 1;
}

/* ---- Returning memory ---- */

/* NULL for a place in a small slab. Those all have lower numbers. */
static struct opal_pool_slab *large_slab_of(const struct opal_pool *pool, const struct opal_pool_entry *entry)
{
    struct opal_pool_slab *slab = pool->large;
    for (size_t count = pool->large_count; count > 1; count -= count / 2)
        if (slab[count / 2].first_number <= opal_pool_number(entry))
            slab += count / 2;
    return slab->first_number <= opal_pool_number(entry) ? slab : NULL;
}

static void slab_return(const struct opal_pool *pool, struct opal_pool_slab *slab)
{
    uintptr_t page = (uintptr_t)getpagesize(), start = opal_round_up((uintptr_t)slab->base, page);
    uintptr_t end = ((uintptr_t)slab->base + large_places(pool) * stride_of(pool)) & -page;
    madvise((void *)start, end - start, MADV_DONTNEED);
    slab->returned = true;
}

/* It passes over the free places, but only each time that the objects in use have fallen to a quarter. */
void opal_pool_trim(struct opal_pool *pool)
{
    size_t places = large_places(pool);
    struct opal_pool_slab *slab;
    for (const struct opal_pool_entry *entry = pool->free; entry; entry = entry->next)
        if ((slab = large_slab_of(pool, entry)))
            slab->free_places++;
    for (struct opal_pool_entry **link = &pool->free; *link;) {
        if ((slab = large_slab_of(pool, *link)) && slab->free_places == places)
            *link = (*link)->next;
        else
            link = &(*link)->next;
    }
    bool any_left = false;
    for (slab = pool->large; slab < pool->large + pool->large_count; slab++) {
        if (slab->free_places == places)
            slab_return(pool, slab);
        slab->free_places = 0;
        any_left |= !slab->returned;
    }
    pool->trim_below = any_left ? pool->taken / 4 + 1 : 0;
}
