/* Puts and gets by RDMA: an operation for each block of the target, from or into packed local bytes. */
#include "ompi/osc/access.h"
#include "opal/pool.h"

/* One part of a job. */
struct transfer {
    struct osc_job *job;
    size_t operations; /* running, and one while they are being started */
    enum osc_rdma_verb verb;
    struct btl_key key;
    char *packed;
    struct btl_region *region; /* of `packed`, or NULL */
    char *temporary;           /* `packed`, if that is not the user's buffer */
    struct convertor result;
    struct opal_list link;
};

struct operation {
    struct btl_operation base;
    struct transfer *transfer;
};

static struct opal_pool transfers = OPAL_POOL_INIT(struct transfer),
                        operations = OPAL_POOL_INIT(struct operation);

/* A region cannot be released from inside the transport, so a poller ends the transfers. */
static struct opal_list finished = OPAL_LIST_INIT(finished);
static bool end_transfers(void);
static struct opal_poller ender = {.poll = end_transfers};

static bool end_transfers(void)
{
    while (!opal_list_empty(&finished)) {
        struct transfer *transfer = OPAL_CONTAINER_OF(finished.next, struct transfer, link);
        struct osc_job *job = transfer->job;
        opal_list_remove(&transfer->link);
        osc_span_withdraw(job->target->win, transfer->region);
        if (transfer->temporary)
            osc_job_fail(job, osc_failure_of_fault(convertor_unpack(
                                  &transfer->result, 0, transfer->result.size, transfer->temporary)));
        free(transfer->temporary);
        opal_pool_give(&transfers, transfer);
        osc_job_part_done(job);
    }
    opal_poller_disable(&ender);
    return true;
}

static void count_down(struct transfer *transfer)
{
    if (--transfer->operations > 0)
        return;
    opal_list_append(&finished, &transfer->link);
    opal_poller_enable(&ender);
    opal_wake_threads();
}

static void operation_done(struct btl_operation *base)
{
    struct transfer *transfer = ((struct operation *)base)->transfer;
    opal_pool_give(&operations, base);
    count_down(transfer);
}

/* False if the transport has no room. */
static bool try_start(const struct osc_target *target, enum osc_rdma_verb verb,
                      struct btl_operation *operation)
{
    const struct btl_rdma *rdma = target->btl->rdma;
    switch (verb) {
    case OSC_RDMA_WRITE:
        return rdma->write(target->endpoint, operation);
    case OSC_RDMA_READ:
        return rdma->read(target->endpoint, operation);
    case OSC_RDMA_FLUSH:
        return rdma->flush(target->endpoint, operation);
    default:
        return rdma->fetch_add(target->endpoint, operation, *(uint64_t *)operation->local);
    }
}

static void start(const struct osc_target *target, enum osc_rdma_verb verb, struct btl_operation *operation)
{
    for (struct opal_wait wait = {0}; !try_start(target, verb, operation);)
        opal_wait_step(&wait);
}

static void add_operation(struct transfer *transfer, char *local, uint64_t remote, size_t size)
{
    struct operation *operation = opal_pool_take(&operations);
    operation->base = (struct btl_operation){.done = operation_done,
                                             .local = local,
                                             .region = transfer->region,
                                             .remote = remote,
                                             .key = &transfer->key,
                                             .size = size};
    operation->transfer = transfer;
    transfer->operations++;
    start(transfer->job->target, transfer->verb, &operation->base);
    transfer->job->target->wrote_by_rdma |= transfer->verb == OSC_RDMA_WRITE;
}

static void start_piece(const struct convertor_piece *piece, void *context)
{
    struct transfer *transfer = context;
    size_t step = transfer->region ? piece->length : transfer->job->target->btl->rdma->bounce_limit;
    for (size_t i = 0; i < piece->count; i++)
        for (size_t done = 0; done < piece->length; done += step)
            add_operation(transfer, transfer->packed + piece->position + i * piece->pitch + done,
                          (uintptr_t)piece->address + i * (uintptr_t)piece->stride + done,
                          OPAL_MIN(step, piece->length - done));
}

static struct transfer *transfer_new(struct osc_job *job, enum osc_rdma_verb verb)
{
    struct transfer *transfer = opal_pool_take(&transfers);
    *transfer = (struct transfer){.job = job, .operations = 1, .verb = verb};
    job->parts++;
    return transfer;
}

int osc_rdma_start(struct osc_job *job, const struct osc_view *view, const struct osc_access *access)
{
    const struct btl_rdma *rdma = job->target->btl->rdma;
    bool writing = access->verb == OSC_PUT;
    const struct convertor *local = writing ? &access->origin : &access->result;
    char *temporary = NULL;
    if (!convertor_is_direct(local)) {
        if (!(temporary = malloc(local->size)))
            return OPAL_ERROR(MPI_ERR_NO_MEM, "no memory to pack %zu bytes", local->size);
        opal_cuda_fault fault = convertor_pack(&access->origin, 0, access->origin.size, temporary);
        if (fault) {
            free(temporary);
            return opal_cuda_describe(fault);
        }
    }
    struct transfer *transfer = transfer_new(job, writing ? OSC_RDMA_WRITE : OSC_RDMA_READ);
    transfer->key = view->span.key;
    transfer->temporary = temporary;
    transfer->packed = temporary ?: local->base;
    transfer->result = access->result;
    if (local->size > rdma->bounce_limit &&
        rdma->acquire(transfer->packed, local->size, writing ? BTL_SOURCE : BTL_TARGET, false,
                      &transfer->region, &(struct btl_key){0}) != MPI_SUCCESS)
        transfer->region = NULL;
    convertor_walk(&access->remote, 0, access->remote.size, CONVERTOR_IN_ORDER, start_piece, transfer);
    count_down(transfer);
    return MPI_SUCCESS;
}

void osc_rdma_flush(struct osc_job *job)
{
    struct transfer *transfer = transfer_new(job, OSC_RDMA_FLUSH);
    add_operation(transfer, NULL, 0, 0);
    count_down(transfer);
}

struct awaited {
    struct btl_operation base;
    bool done;
};

static void awaited_done(struct btl_operation *base)
{
    ((struct awaited *)base)->done = true;
    opal_wake_threads();
}

void osc_rdma_now(struct osc_target *target, enum osc_rdma_verb verb, const struct osc_view *view,
                  size_t offset, void *bytes, size_t size)
{
    struct awaited operation = {.base = {.done = awaited_done,
                                         .local = bytes,
                                         .remote = view->span.address + offset,
                                         .key = &view->span.key,
                                         .size = size}};
    start(target, verb, &operation.base);
    for (struct opal_wait wait = {0}; !operation.done;)
        opal_wait_step(&wait);
}
