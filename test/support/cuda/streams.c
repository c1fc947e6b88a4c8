/* The stand-in's streams, copies and events. */
#include "test/support/cuda/internal.h"
#include "test/support/cuda/stand_in.h"

#include <unistd.h>

struct side {
    char *bytes;
    size_t pitch;
    const uint64_t *stamp; /* NULL for pageable memory */
    uint64_t expected;
};

/* A copy; or, with no rows, the recording of an event. */
struct operation {
    struct operation *next;
    uint64_t number;
    struct side to, from;
    size_t width, height;
    char snapshot[];
};

struct CUevent_st {
    unsigned long long context_id;
    CUstream stream; /* NULL until it is recorded */
    uint64_t number;
    bool queried;
    CUevent next;
};

static uint64_t last_number;
static CUevent events; /* so that leak checkers see them */

/* Runs a stream's operations up to `number`, each after those that it implicitly waits for. */
static void run(CUstream stream, uint64_t number)
{
    CUstream legacy = &stream->context->default_stream;
    for (struct operation *operation; (operation = stream->first) && operation->number <= number;) {
        if (stream->blocking)
            run(legacy, operation->number);
        for (CUstream other = legacy->next; stream == legacy && other; other = other->next)
            if (other->blocking)
                run(other, operation->number);
        struct side to = operation->to, from = operation->from;
        if ((to.stamp && *to.stamp != to.expected) || (from.stamp && *from.stamp != from.expected))
            undefined("a copy touches memory that has been freed");
        for (size_t row = 0; row < operation->height; row++)
            memcpy(to.bytes + row * to.pitch, from.bytes + row * from.pitch, operation->width);
        stream->first = operation->next;
        free(operation);
    }
}

static CUstream stream_of(CUstream stream)
{
    if (stream && stream->context_id != stream->context->id)
        undefined("a stream of a destroyed context");
    return stream ?: &current()->default_stream;
}

static struct operation *enqueue(CUstream stream, struct operation value, size_t snapshot_size)
{
    struct operation *operation = malloc(sizeof *operation + snapshot_size);
    if (!operation)
        undefined("out of memory");
    *operation = value;
    operation->number = ++last_number;
    *(stream->first ? &stream->last->next : &stream->first) = operation;
    return stream->last = operation;
}

static bool resolve(uintptr_t address, size_t span, struct side *side)
{
    const struct allocation *found = find(address);
    side->bytes = found ? found->bytes + (address - found->address) : (char *)address;
    if (!found)
        return address - arena >= arena_size;
    side->stamp = stamp_of(found->bytes);
    side->expected = found->stamp;
    return span <= found->address + found->size - address;
}

static CUresult copy_rows(uintptr_t to, size_t to_pitch, uintptr_t from, size_t from_pitch, size_t width,
                          size_t height, CUstream stream)
{
    struct operation copy = {
        .to.pitch = to_pitch, .from.pitch = from_pitch, .width = width, .height = height};
    REQUIRE(stream_of(stream)->context == current(), CUDA_ERROR_INVALID_HANDLE);
    REQUIRE(width > 0 && height > 0 && resolve(to, (height - 1) * to_pitch + width, &copy.to) &&
                resolve(from, (height - 1) * from_pitch + width, &copy.from),
            CUDA_ERROR_INVALID_VALUE);
    enqueue(stream_of(stream), copy, 0);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyAsync(CUdeviceptr dst, CUdeviceptr src, size_t ByteCount, CUstream hStream)
{
    ENTER(CONTEXT);
    return copy_rows(dst, 0, src, 0, ByteCount, 1, hStream);
}

/* It returns once the source has been read, with the transfer still pending. */
CUresult cuMemcpyHtoD(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount)
{
    ENTER(CONTEXT);
    struct operation copy = {.width = ByteCount, .height = 1};
    REQUIRE(resolve(dstDevice, ByteCount, &copy.to) && copy.to.stamp, CUDA_ERROR_INVALID_VALUE);
    struct operation *queued = enqueue(stream_of(NULL), copy, ByteCount);
    queued->from.bytes = memcpy(queued->snapshot, srcHost, ByteCount);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoH(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount)
{
    ENTER(CONTEXT);
    CUresult result = copy_rows((uintptr_t)dstHost, 0, srcDevice, 0, ByteCount, 1, NULL);
    run(stream_of(NULL), last_number);
    return result;
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D *pCopy, CUstream hStream)
{
    ENTER(CONTEXT);
    bool to_host = pCopy->dstMemoryType == CU_MEMORYTYPE_HOST,
         from_host = pCopy->srcMemoryType == CU_MEMORYTYPE_HOST;
    uintptr_t to = to_host ? (uintptr_t)pCopy->dstHost : pCopy->dstDevice;
    uintptr_t from = from_host ? (uintptr_t)pCopy->srcHost : pCopy->srcDevice;
    size_t width = pCopy->WidthInBytes;
    /* Within a device, only pitches from cuMemAllocPitch are sure to work. */
    REQUIRE(to_host != from_host && to_host == (to - arena >= arena_size) &&
                from_host == (from - arena >= arena_size),
            CUDA_ERROR_INVALID_VALUE);
    REQUIRE(pCopy->dstPitch >= width && pCopy->srcPitch >= width && pCopy->dstPitch <= MAX_PITCH &&
                pCopy->srcPitch <= MAX_PITCH,
            CUDA_ERROR_INVALID_VALUE);
    if (pCopy->srcXInBytes || pCopy->srcY || pCopy->dstXInBytes || pCopy->dstY)
        undefined("offsets are not implemented");
    return copy_rows(to, pCopy->dstPitch, from, pCopy->srcPitch, width, pCopy->Height, hStream);
}

#if CUDA_VERSION >= 13000
CUresult cuMemcpyBatchAsync(CUdeviceptr *dsts, CUdeviceptr *srcs, size_t *sizes, size_t count,
                            CUmemcpyAttributes *attrs, size_t *attrsIdxs, size_t numAttrs, CUstream hStream)
{
    ENTER(CONTEXT);
    REQUIRE(hStream && numAttrs == 1 && count > 0 && attrsIdxs[0] == 0 &&
                attrs->srcAccessOrder == CU_MEMCPY_SRC_ACCESS_ORDER_STREAM,
            CUDA_ERROR_INVALID_VALUE);
    CUresult result = CUDA_SUCCESS;
    while (count-- > 0 && result == CUDA_SUCCESS)
        result = copy_rows(dsts[count], 0, srcs[count], 0, sizes[count], 1, hStream);
    return result;
}
#endif

CUresult cuStreamCreate(CUstream *phStream, unsigned Flags)
{
    ENTER(CONTEXT);
    CUstream legacy = stream_of(NULL), stream = *phStream = malloc(sizeof *stream);
    REQUIRE(stream, CUDA_ERROR_OUT_OF_MEMORY);
    *stream =
        (struct CUstream_st){current(), current()->id, Flags != CU_STREAM_NON_BLOCKING, .next = legacy->next};
    legacy->next = stream;
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream hStream)
{
    ENTER(CONTEXT);
    run(stream_of(hStream), last_number);
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *phEvent, unsigned Flags)
{
    ENTER(CONTEXT);
    REQUIRE(Flags <= CU_EVENT_DISABLE_TIMING, CUDA_ERROR_INVALID_VALUE);
    CUevent event = *phEvent = malloc(sizeof *event);
    REQUIRE(event, CUDA_ERROR_OUT_OF_MEMORY);
    *event = (struct CUevent_st){current()->id, .next = events};
    events = event;
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream)
{
    ENTER(CONTEXT);
    REQUIRE(hEvent->context_id == stream_of(hStream)->context_id, CUDA_ERROR_INVALID_HANDLE);
    hEvent->stream = stream_of(hStream);
    hEvent->number = enqueue(hEvent->stream, (struct operation){0}, 0)->number;
    hEvent->queried = false;
    return CUDA_SUCCESS;
}

static CUresult reach(CUevent event)
{
    if (event->stream)
        run(stream_of(event->stream), event->number);
    event->stream = NULL;
    return CUDA_SUCCESS;
}

static const char *awaited_file;

void stand_in_stall_until(const char *file)
{
    awaited_file = file;
}

CUresult cuEventQuery(CUevent hEvent)
{
    ENTER(INIT);
    bool early = hEvent->stream && (!hEvent->queried || (awaited_file && access(awaited_file, F_OK) != 0));
    hEvent->queried = true;
    return early ? CUDA_ERROR_NOT_READY : reach(hEvent);
}

CUresult cuEventSynchronize(CUevent hEvent)
{
    ENTER(CONTEXT);
    return reach(hEvent);
}
