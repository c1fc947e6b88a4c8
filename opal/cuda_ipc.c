/* CUDA IPC. Opening a handle takes about as long as copying megabytes, so mappings are kept. Their key
 * is the owner and its buffer id, which, unlike an address, is never reused. */
#include "opal/cuda_driver.h"
#include "opal/list.h"
#include "opal/param.h"

OPAL_PARAM_INT(cuda_ipc_cache, 64, 0, 1 << 16,
               "Allocations of other ranks that stay mapped between messages");

static_assert(sizeof(CUipcMemHandle) == sizeof((struct opal_cuda_share){0}.handle), "a share holds a handle");

struct opal_cuda_mapping {
    struct opal_list link; /* the least recently used first */
    opal_proc owner;
    uint64_t buffer_id, base; /* in the owner */
    size_t size;
    opal_cuda_place place;
    CUdeviceptr address; /* 0 if the driver refused, which it is not asked to do twice */
    uint64_t local_id;
    size_t readers;
};

static struct opal_list mappings = OPAL_LIST_INIT(mappings);
static int mapping_count;

static bool holds(uint64_t whole, uint64_t offset, size_t size)
{
    return offset <= whole && size <= whole - offset;
}

bool opal_cuda_export(opal_cuda_place place, const void *address, size_t size, opal_proc reader,
                      struct opal_cuda_share *share)
{
    *share = (struct opal_cuda_share){.base = (uintptr_t)address, .size = size};
    if (reader == opal_job.rank) /* a process cannot open its own handles, and need not */
        return true;
    if (cuda_enter(cuda_context_of(place)))
        return false;
    CUdeviceptr base = 0;
    size_t whole = 0;
    CUipcMemHandle handle;
    bool exported = !CUDA_CALL(cuMemGetAddressRange, &base, &whole, (uintptr_t)address) &&
                    holds(whole, (uintptr_t)address - base, size) &&
                    !CUDA_CALL(cuIpcGetMemHandle, &handle, base);
    if (exported) {
        *share = (struct opal_cuda_share){.buffer_id = cuda_buffer_id(base),
                                          .base = base,
                                          .size = whole,
                                          .offset = (uintptr_t)address - base};
        memcpy(share->handle, &handle, sizeof handle);
    }
    cuda_leave();
    return exported && share->buffer_id;
}

static void mapping_close(struct opal_cuda_mapping *mapping)
{
    /* If the application has destroyed the context, the mapping has gone with it. */
    if (mapping->local_id && cuda_buffer_id(mapping->address) == mapping->local_id &&
        !cuda_enter(cuda_context_of(mapping->place))) {
        cuda_driver.cuIpcCloseMemHandle(mapping->address);
        cuda_leave();
    }
    opal_list_remove(&mapping->link);
    mapping_count--;
    free(mapping);
}

static void close_beyond(int limit)
{
    OPAL_LIST_EACH (link, &mappings) {
        struct opal_cuda_mapping *mapping = OPAL_CONTAINER_OF(link, struct opal_cuda_mapping, link);
        if (mapping_count <= limit)
            break;
        if (mapping->readers == 0)
            mapping_close(mapping);
    }
}

void cuda_close_mappings(void)
{
    close_beyond(0);
}

/* Also closes the mappings of allocations that the owner must have freed to make this one. */
static struct opal_cuda_mapping *mapping_find(opal_cuda_place place, opal_proc owner,
                                              const struct opal_cuda_share *share)
{
    OPAL_LIST_EACH (link, &mappings) {
        struct opal_cuda_mapping *mapping = OPAL_CONTAINER_OF(link, struct opal_cuda_mapping, link);
        if (mapping->owner != owner)
            continue;
        if (mapping->buffer_id == share->buffer_id && mapping->place == place)
            return mapping;
        if (mapping->buffer_id != share->buffer_id && mapping->readers == 0 &&
            mapping->base < share->base + share->size && share->base < mapping->base + mapping->size)
            mapping_close(mapping);
    }
    return NULL;
}

static struct opal_cuda_mapping *mapping_open(opal_cuda_place place, opal_proc owner,
                                              const struct opal_cuda_share *share)
{
    struct opal_cuda_mapping *mapping = opal_alloc(sizeof *mapping);
    *mapping = (struct opal_cuda_mapping){.link = OPAL_LIST_INIT(mapping->link),
                                          .owner = owner,
                                          .buffer_id = share->buffer_id,
                                          .base = share->base,
                                          .size = share->size,
                                          .place = place};
    mapping_count++;
    if (cuda_enter(cuda_context_of(place)))
        return mapping;
    CUipcMemHandle handle;
    memcpy(&handle, share->handle, sizeof handle);
    CUdeviceptr address, base;
    size_t size;
    if (!CUDA_CALL(cuIpcOpenMemHandle, &address, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS)) {
        /* The size came from the wire, so the driver must confirm it. */
        if (!CUDA_CALL(cuMemGetAddressRange, &base, &size, address) &&
            holds(size, address - base, share->size)) {
            mapping->address = address;
            mapping->local_id = cuda_buffer_id(address);
        } else {
            cuda_driver.cuIpcCloseMemHandle(address);
        }
    }
    cuda_leave();
    return mapping;
}

const void *opal_cuda_import(opal_cuda_place place, opal_proc owner, const struct opal_cuda_share *share,
                             size_t size, struct opal_cuda_mapping **result)
{
    *result = NULL;
    if (owner == opal_job.rank)
        return (const void *)(uintptr_t)share->base;
    struct opal_cuda_mapping *mapping =
        mapping_find(place, owner, share) ?: mapping_open(place, owner, share);
    opal_list_remove(&mapping->link);
    opal_list_append(&mappings, &mapping->link);
    if (!mapping->address || !holds(mapping->size, share->offset, size)) {
        close_beyond(cuda_ipc_cache);
        return NULL;
    }
    mapping->readers++;
    *result = mapping;
    return (const void *)(uintptr_t)(mapping->address + share->offset);
}

void opal_cuda_release(struct opal_cuda_mapping *mapping)
{
    mapping->readers--;
    close_beyond(cuda_ipc_cache);
}
