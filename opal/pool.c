/* Growth of object pools, and the numbering of their places. */
#include "opal/pool.h"

#include <pthread.h>

enum { OBJECTS_PER_SLAB = 32, ALIGNMENT = _Alignof(max_align_t) };

void **_Atomic opal_pool_places;
_Atomic uint32_t opal_pool_place_count;

/* Not all pools are guarded by the same lock. */
static pthread_mutex_t numbering_lock = PTHREAD_MUTEX_INITIALIZER;

/* Another thread may still be reading an outgrown table, so all are kept. */
static void enlarge_table(uint32_t count)
{
    static void **tables[32];
    static unsigned table_count;
    void **table = opal_alloc_zeroed((size_t)OBJECTS_PER_SLAB << table_count, sizeof *table);
    if (table_count > 0)
        memcpy(table, tables[table_count - 1], count * sizeof *table);
    tables[table_count++] = table;
    atomic_store_explicit(&opal_pool_places, table, memory_order_release);
}

static void number_places(char *first, size_t stride)
{
    pthread_mutex_lock(&numbering_lock);
    uint32_t count = opal_pool_place_count;
    if ((count & (count - 1)) == 0)
        enlarge_table(count);
    for (size_t i = 0; i < OBJECTS_PER_SLAB; i++) {
        uint32_t *place = (uint32_t *)(first + i * stride);
        opal_pool_places[count] = place;
        place[-1] = count++;
    }
    atomic_store_explicit(&opal_pool_place_count, count, memory_order_release);
    pthread_mutex_unlock(&numbering_lock);
}

void opal_pool_grow(struct opal_pool *pool)
{
    static_assert(sizeof(void *) + sizeof(uint32_t) <= ALIGNMENT, "a slab starts with its link and a number");
    size_t size = OPAL_MAX(pool->object_size, sizeof(struct opal_pool_entry));
    size_t stride = opal_round_up(size + sizeof(uint32_t), ALIGNMENT);
    void **slab = opal_alloc_zeroed(1, ALIGNMENT + OBJECTS_PER_SLAB * stride);
    *slab = pool->slabs;
    pool->slabs = slab;
    number_places((char *)slab + ALIGNMENT, stride);
    for (size_t i = OBJECTS_PER_SLAB; i-- > 0;)
        opal_pool_give(pool, (char *)slab + ALIGNMENT + i * stride);
}
