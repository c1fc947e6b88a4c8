/* Growth of object pools. */
#include "opal/pool.h"

enum { OBJECTS_PER_SLAB = 32, ALIGNMENT = _Alignof(max_align_t) };

void opal_pool_grow(struct opal_pool *pool)
{
    size_t stride = opal_round_up(OPAL_MAX(pool->object_size, sizeof(struct opal_pool_entry)), ALIGNMENT);
    void **slab = opal_alloc(ALIGNMENT + OBJECTS_PER_SLAB * stride);
    *slab = pool->slabs;
    pool->slabs = slab;
    for (size_t i = OBJECTS_PER_SLAB; i-- > 0;)
        opal_pool_give(pool, (char *)slab + ALIGNMENT + i * stride);
}
