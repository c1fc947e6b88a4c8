/* Transfers: asynchronous copies, the event that follows them, and the bounded pool of pinned buffers.
 * Every copy is followed by a wait on an event, because even the driver's "synchronous" copies may
 * return before they have finished. */
#include "opal/counter.h"
#include "opal/cuda_driver.h"
#include "opal/param.h"

OPAL_PARAM_SIZE(cuda_pinned_limit, 16 << 20, 0, INT64_C(1) << 40,
                "Pinned memory for staging, for each CUDA context; beyond it, copies are synchronous");
OPAL_LEVEL(cuda_pinned_bytes, "Pinned memory that this process has allocated for staging");
OPAL_COUNTER(cuda_unpinned_chunks, "Chunks that were copied synchronously for lack of a pinned buffer");

enum {
    FEWEST_2D_ROWS = 8, /* fewer share a call with their neighbours instead */
    BATCH_SIZE = 2048,
};

struct cuda_transfer {
    struct opal_cuda_transfer transfer;
    struct cuda_context *context;
    CUstream stream;
    CUevent event; /* NULL until it is needed */
    bool entered;  /* its context is current, from its first copy to its submission */
    bool running;
    struct cuda_transfer *next_idle;
};

/* Single blocks of the transfer that is being built. */
static struct {
    CUdeviceptr to[BATCH_SIZE], from[BATCH_SIZE];
    size_t sizes[BATCH_SIZE], count;
} batch;

/* NULL if the pool is exhausted, or the driver has no more to give. */
static void *take_pinned(struct cuda_context *context, size_t size)
{
    void *buffer = context->idle_buffers;
    if (buffer) {
        context->idle_buffers = *(void **)buffer;
        return buffer;
    }
    if (context->pinned_bytes + size > cuda_pinned_limit || cuda_enter(context))
        return NULL;
    opal_cuda_fault fault = CUDA_CALL(cuMemHostAlloc, &buffer, size, 0);
    cuda_leave();
    if (fault)
        return NULL;
    context->pinned_bytes += size;
    cuda_pinned_bytes.value += size;
    return buffer;
}

struct opal_cuda_transfer *opal_cuda_transfer_new(opal_cuda_place place, enum opal_cuda_direction direction,
                                                  size_t buffer_size)
{
    struct cuda_context *context = cuda_context_of(place);
    struct cuda_transfer *own = context->idle_transfers ?: opal_alloc_zeroed(1, sizeof *own);
    context->idle_transfers = own->next_idle;
    *own = (struct cuda_transfer){
        .context = context, .stream = context->streams[direction], .event = own->event};
    if (buffer_size == 0)
        return &own->transfer;
    own->transfer.buffer = take_pinned(context, buffer_size);
    own->transfer.pinned = own->transfer.buffer;
    if (!own->transfer.pinned) {
        own->transfer.buffer = opal_alloc(buffer_size);
        cuda_unpinned_chunks.value++;
    }
    return &own->transfer;
}

/* Says whether the transfer can go on. */
static bool enter(struct cuda_transfer *own)
{
    if (!own->entered && !own->transfer.fault) {
        own->transfer.fault = cuda_enter(own->context);
        own->entered = !own->transfer.fault;
    }
    return !own->transfer.fault;
}

/* Says whether the driver can take the batch in one call. */
#if CUDA_VERSION >= 13000
static bool start_in_one_call(struct cuda_transfer *own)
{
    if (!cuda_driver.cuMemcpyBatchAsync)
        return false;
    CUmemcpyAttributes in_order = {.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
    opal_cuda_fault fault = CUDA_CALL(cuMemcpyBatchAsync, batch.to, batch.from, batch.sizes, batch.count,
                                      &in_order, &(size_t){0}, 1, own->stream);
    if (cuda_result_of(fault) == CUDA_ERROR_NOT_SUPPORTED)
        return false;
    own->transfer.fault = fault;
    return true;
}
#else
static bool start_in_one_call(struct cuda_transfer *own)
{
    (void)own;
    return false;
}
#endif

static void start_batch(struct cuda_transfer *own)
{
    if (!own->transfer.fault && (batch.count < 2 || !start_in_one_call(own)))
        for (size_t i = 0; i < batch.count && !own->transfer.fault; i++)
            own->transfer.fault =
                CUDA_CALL(cuMemcpyAsync, batch.to[i], batch.from[i], batch.sizes[i], own->stream);
    batch.count = 0;
}

static bool is_pitch(const struct cuda_transfer *own, ptrdiff_t stride, size_t length)
{
    return stride >= (ptrdiff_t)length && (size_t)stride <= own->context->largest_pitch;
}

void opal_cuda_transfer_add(struct opal_cuda_transfer *transfer, const struct opal_cuda_rows *rows)
{
    struct cuda_transfer *own = (struct cuda_transfer *)transfer;
    if (!enter(own))
        return;
    if (rows->count >= FEWEST_2D_ROWS && is_pitch(own, rows->to_stride, rows->length) &&
        is_pitch(own, rows->from_stride, rows->length)) {
        bool in = own->stream == own->context->streams[OPAL_CUDA_IN];
        /* The memory type says which of a side's two addresses counts. */
        CUDA_MEMCPY2D copy = {.srcMemoryType = in ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_UNIFIED,
                              .srcHost = (const void *)rows->from,
                              .srcDevice = rows->from,
                              .srcPitch = (size_t)rows->from_stride,
                              .dstMemoryType = in ? CU_MEMORYTYPE_UNIFIED : CU_MEMORYTYPE_HOST,
                              .dstHost = (void *)rows->to,
                              .dstDevice = rows->to,
                              .dstPitch = (size_t)rows->to_stride,
                              .WidthInBytes = rows->length,
                              .Height = rows->count};
        transfer->fault = CUDA_CALL(cuMemcpy2DAsync, &copy, own->stream);
        return;
    }
    for (size_t i = 0; i < rows->count && !transfer->fault; i++) {
        batch.to[batch.count] = rows->to + i * (uintptr_t)rows->to_stride;
        batch.from[batch.count] = rows->from + i * (uintptr_t)rows->from_stride;
        batch.sizes[batch.count++] = rows->length;
        if (batch.count == BATCH_SIZE)
            start_batch(own);
    }
}

/* After a fault, the copies that did start must not outlive their buffers. */
static void leave(struct cuda_transfer *own)
{
    if (own->transfer.fault) {
        cuda_driver.cuStreamSynchronize(own->stream);
        own->running = false;
    }
    own->entered = false;
    cuda_leave();
}

void opal_cuda_transfer_submit(struct opal_cuda_transfer *transfer)
{
    struct cuda_transfer *own = (struct cuda_transfer *)transfer;
    enter(own);
    if (!own->entered)
        return;
    start_batch(own);
    if (!transfer->fault && !own->event) {
        CUevent event = NULL;
        transfer->fault = CUDA_CALL(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
        own->event = transfer->fault ? NULL : event;
    }
    transfer->fault = transfer->fault ?: CUDA_CALL(cuEventRecord, own->event, own->stream);
    own->running = true;
    leave(own);
    if (transfer->buffer && !transfer->pinned)
        opal_cuda_transfer_idle(transfer, true);
}

bool opal_cuda_transfer_idle(struct opal_cuda_transfer *transfer, bool wait)
{
    struct cuda_transfer *own = (struct cuda_transfer *)transfer;
    if (!own->running)
        return true;
    if (!wait) {
        opal_cuda_fault fault = CUDA_CALL(cuEventQuery, own->event);
        if (cuda_result_of(fault) == CUDA_ERROR_NOT_READY)
            return false;
        transfer->fault = fault;
    }
    own->running = false;
    if (!wait && !transfer->fault)
        return true;
    opal_cuda_fault refusal = cuda_enter(own->context);
    transfer->fault = transfer->fault ?: refusal ?: CUDA_CALL(cuEventSynchronize, own->event);
    if (refusal)
        cuda_driver.cuStreamSynchronize(own->stream);
    else
        leave(own);
    return true;
}

opal_cuda_fault opal_cuda_transfer_end(struct opal_cuda_transfer *transfer)
{
    struct cuda_transfer *own = (struct cuda_transfer *)transfer;
    struct cuda_context *context = own->context;
    opal_cuda_transfer_idle(transfer, true);
    if (transfer->pinned) {
        *(void **)transfer->buffer = context->idle_buffers;
        context->idle_buffers = transfer->buffer;
    } else {
        free(transfer->buffer);
    }
    own->next_idle = context->idle_transfers;
    context->idle_transfers = own;
    return transfer->fault;
}
