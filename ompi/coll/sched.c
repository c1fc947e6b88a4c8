/* The schedule engine: one function starts a step, whether as it is emitted or from a record. */
#include "ompi/coll/sched.h"

#include "ompi/hang/describe.h"
#include "ompi/p2p/p2p.h"
#include "ompi/request/request.h"
#include "opal/pool.h"

#include <limits.h>

/* Something to release when the schedule is freed: an object, or the scratch memory that follows. */
struct sched_resource {
    struct sched_resource *next;
    struct ompi_type *type;
    struct ompi_op *op;
    _Alignas(max_align_t) char scratch[];
};

struct sched_message {
    struct pml_request transfer;
    struct sched *sched;
};

/* A recorded schedule. While it runs it is on the ready list, or waiting for its messages. */
struct sched_request {
    struct ompi_request request;
    struct opal_list link;
    struct sched sched;
    size_t next_step;
    bool awaits_messages;
    sched_stage_fn *next_stage; /* or NULL */
    void *stage_argument;
};

static struct opal_pool message_pool = OPAL_POOL_INIT(struct sched_message);
static struct opal_pool request_pool = OPAL_POOL_INIT(struct sched_request);

static struct opal_list ready = OPAL_LIST_INIT(ready);
static size_t ready_count;
static bool ready_poll(void);
static bool ready_at_rest(struct opal_tally *tally);
static struct opal_poller poller = {.poll = ready_poll, .at_rest = ready_at_rest};

/* ---- Running steps ---- */

/* The text is kept because the thread that reports the failure may not be the one that found it. */
void sched_fail(struct sched *sched, int error)
{
    if (sched->error)
        return;
    sched->error = error;
    sched->error_text = opal_strdup(opal_error_text());
}

void sched_spoil(struct sched *sched, opal_cuda_fault fault)
{
    sched->fault = sched->fault ?: fault;
    sched_fail(sched, opal_cuda_describe(fault));
}

static void make_ready(struct sched_request *recorded)
{
    recorded->awaits_messages = false;
    opal_list_append(&ready, &recorded->link);
    ready_count++;
    opal_poller_enable(&poller);
}

static void on_message_done(struct pml_request *transfer)
{
    struct sched_message *message = OPAL_CONTAINER_OF(transfer, struct sched_message, transfer);
    struct sched *sched = message->sched;
    if (OPAL_UNLIKELY(transfer->fault))
        sched_spoil(sched, transfer->fault);
    if (OPAL_UNLIKELY(transfer->message_size > transfer->data.size))
        sched_fail(
            sched,
            OPAL_ERROR(
                MPI_ERR_TRUNCATE,
                "rank %d sent %zu bytes where this rank expected %zu; their counts or datatypes disagree",
                transfer->entry.key.source, transfer->message_size, transfer->data.size));
    opal_pool_give(&message_pool, message);
    if (--sched->pending > 0 || sched->mode == SCHED_BLOCKING)
        return;
    struct sched_request *recorded = OPAL_CONTAINER_OF(sched, struct sched_request, sched);
    if (recorded->awaits_messages)
        make_ready(recorded);
}

static struct pml_request *message_new(struct sched *sched, const struct convertor *data)
{
    struct sched_message *message = opal_pool_take(&message_pool);
    message->sched = sched;
    message->transfer.data = *data;
    message->transfer.on_done = on_message_done;
    sched->pending++;
    return &message->transfer;
}

static enum ompi_channel channel_of(const struct sched *sched, const struct sched_step *step)
{
    if (sched->bootstrap)
        return OMPI_CHANNEL_BOOTSTRAP;
    return sched->comm->inter && !step->message.remote ? OMPI_CHANNEL_LOCAL : OMPI_CHANNEL_COLLECTIVE;
}

static void start_send(struct sched *sched, const struct sched_step *step)
{
    const struct ompi_comm *comm = sched->comm;
    const struct ompi_side *side = step->message.remote ? &comm->remote : &comm->local;
    const struct convertor *data = &step->message.data;
    opal_proc to = ompi_group_proc(side->group, step->message.peer);
    struct pml_key envelope = {ompi_side_context(side, step->message.peer, channel_of(sched, step)),
                               comm->rank, sched->tag};
    struct convertor spoiled;
    if (OPAL_UNLIKELY(sched->fault)) {
        spoiled = *data;
        convertor_spoil(&spoiled, sched->fault);
        data = &spoiled;
    }
    if (!convertor_is_direct(data) || !pml_send_now(to, envelope, data->base, data->size))
        pml_send_start(message_new(sched, data), to, envelope, 0);
}

static void start_recv(struct sched *sched, const struct sched_step *step)
{
    struct pml_key pattern = {ompi_comm_context(sched->comm, channel_of(sched, step)), step->message.peer,
                              sched->tag};
    const struct ompi_side *side = step->message.remote ? &sched->comm->remote : &sched->comm->local;
    p2p_recv_start(message_new(sched, &step->message.data), side->group, pattern);
}

static int copy(struct sched *sched, const struct convertor *from, const struct convertor *to)
{
    struct convertor part = convertor_slice(from, 0, OPAL_MIN(from->size, to->size));
    opal_cuda_fault fault = convertor_copy(&part, to);
    if (OPAL_UNLIKELY(fault))
        sched_spoil(sched, fault);
    if (from->size > to->size)
        return OPAL_ERROR(MPI_ERR_TRUNCATE, "this rank sends itself %zu bytes but expects %zu", from->size,
                          to->size);
    return MPI_SUCCESS;
}

/* Says whether the next step may start. If not, this one is run again later. */
OPAL_INLINE bool run_step(struct sched *sched, const struct sched_step *step)
{
    int error = MPI_SUCCESS;
    switch (step->kind) {
    case SCHED_SEND:
        start_send(sched, step);
        break;
    case SCHED_RECV:
        start_recv(sched, step);
        break;
    case SCHED_COPY:
        error = copy(sched, &step->copy.from, &step->copy.to);
        break;
    case SCHED_REDUCE:
        if (OPAL_LIKELY(!sched->fault)) /* a user's function must not see garbage */
            ompi_op_reduce(step->reduce.op, step->reduce.type, step->reduce.count, step->reduce.left,
                           step->reduce.right, step->reduce.result);
        break;
    case SCHED_CALL:
        error = step->call.function(step->call.argument);
        break;
    case SCHED_POLL:
        return step->poll.function(sched, step->poll.argument);
    case SCHED_WAIT:
        return sched->pending == 0;
    }
    if (OPAL_UNLIKELY(error))
        sched_fail(sched, error);
    return true;
}

/* Replaces the finished steps by those of the next stage, if there is one. */
static bool load_stage(struct sched_request *recorded)
{
    if (!recorded->next_stage)
        return false;
    recorded->next_step = recorded->sched.step_count = 0;
    return recorded->next_stage(&recorded->sched, recorded->stage_argument);
}

/* The next step, if that waits for a flag of another process. */
static const struct sched_step *awaited_flag(const struct sched_request *recorded)
{
    if (recorded->next_step == recorded->sched.step_count)
        return NULL;
    const struct sched_step *step = &recorded->sched.steps[recorded->next_step];
    return step->kind == SCHED_POLL ? step : NULL;
}

/* Runs a recorded schedule as far as it can go, and says whether it got anywhere. It is on no list
 * meanwhile, so a user's function may drop the lock. */
static bool advance(struct sched_request *recorded)
{
    struct sched *sched = &recorded->sched;
    size_t first = recorded->next_step;
    while (recorded->next_step < sched->step_count && run_step(sched, &sched->steps[recorded->next_step]))
        recorded->next_step++;
    bool moved = recorded->next_step != first;
    if (awaited_flag(recorded)) {
        make_ready(recorded);
    } else if (sched->pending > 0) {
        recorded->awaits_messages = true;
    } else if (load_stage(recorded)) {
        make_ready(recorded);
        moved = true;
    } else {
        ompi_request_complete(&recorded->request);
        moved = true;
    }
    return moved;
}

static bool ready_poll(void)
{
    bool busy = false;
    for (size_t turns = ready_count; turns > 0 && ready_count > 0; turns--) {
        struct sched_request *recorded = OPAL_CONTAINER_OF(ready.next, struct sched_request, link);
        opal_list_remove(&recorded->link);
        ready_count--;
        busy |= advance(recorded);
    }
    if (ready_count == 0)
        opal_poller_disable(&poller);
    return busy;
}

/* ---- What schedules wait for ---- */

static bool ready_at_rest(struct opal_tally *tally)
{
    (void)tally;
    OPAL_LIST_EACH (link, &ready)
        if (!awaited_flag(OPAL_CONTAINER_OF(link, struct sched_request, link)))
            return false;
    return true;
}

static void describe_message(const struct pml_request *transfer, const void *subject)
{
    const struct sched *sched = subject;
    if (transfer->on_done == on_message_done &&
        OPAL_CONTAINER_OF(transfer, struct sched_message, transfer)->sched == sched)
        hang_held_by_peer_of(transfer, sched->comm);
}

static void describe_messages(const void *subject)
{
    const struct sched *sched = subject;
    if (hang_awaits_collective(sched->comm, sched->mode == SCHED_BLOCKING))
        pml_each_pending(describe_message, sched);
}

static void recorded_describe(const void *request)
{
    const struct sched_request *recorded = request;
    const struct sched_step *step = awaited_flag(recorded);
    if (step) {
        step->poll.describe(step->poll.argument);
        return;
    }
    describe_messages(&recorded->sched);
    if (!recorded->awaits_messages)
        hang_may_end();
}

/* ---- Emitting steps ---- */

void sched_record(struct sched *sched, const struct sched_step *step)
{
    if (sched->step_count == sched->step_capacity) {
        sched->step_capacity = sched->step_capacity ? 2 * sched->step_capacity : 8;
        sched->steps = opal_resize(sched->steps, sched->step_capacity, sizeof *step);
    }
    sched->steps[sched->step_count++] = *step;
}

/* For steps that never have to be run again. */
OPAL_INLINE void emit(struct sched *sched, const struct sched_step *step)
{
    if (sched->mode == SCHED_BLOCKING)
        run_step(sched, step);
    else
        sched_record(sched, step);
}

void sched_send(struct sched *sched, const struct sched_team *team, int member, const struct convertor *data)
{
    emit(sched,
         &(struct sched_step){SCHED_SEND, .message = {*data, sched_team_member(team, member), team->remote}});
}

void sched_recv(struct sched *sched, const struct sched_team *team, int member, const struct convertor *data)
{
    emit(sched,
         &(struct sched_step){SCHED_RECV, .message = {*data, sched_team_member(team, member), team->remote}});
}

void sched_copy(struct sched *sched, const struct convertor *from, const struct convertor *to)
{
    emit(sched, &(struct sched_step){SCHED_COPY, .copy = {*from, *to}});
}

void sched_await_messages(const struct sched *sched)
{
    for (struct opal_wait wait = {0}; sched->pending;)
        opal_wait_step_for(&wait, describe_messages, sched);
}

/* ---- Resources ---- */

static struct sched_resource *resource_add(struct sched *sched, size_t scratch_size)
{
    struct sched_resource *resource = opal_alloc(sizeof *resource + scratch_size);
    *resource = (struct sched_resource){.next = sched->resources};
    sched->resources = resource;
    return resource;
}

void *sched_scratch(struct sched *sched, size_t size)
{
    return resource_add(sched, size)->scratch;
}

/* Without threads, nobody can free an object during a blocking call. */
static bool needs_holds(const struct sched *sched)
{
    return sched->mode != SCHED_BLOCKING || opal_threaded;
}

void sched_hold_type(struct sched *sched, struct ompi_type *type)
{
    if (needs_holds(sched) && !ompi_is_predefined(type->handle))
        resource_add(sched, 0)->type = ompi_type_retain(type);
}

void sched_hold_op(struct sched *sched, struct ompi_op *op)
{
    if (needs_holds(sched))
        resource_add(sched, 0)->op = ompi_op_retain(op);
}

void sched_discard(struct sched *sched)
{
    while (sched->resources) {
        struct sched_resource *resource = sched->resources;
        sched->resources = resource->next;
        if (resource->type)
            ompi_type_release(resource->type);
        if (resource->op)
            ompi_op_release(resource->op);
        free(resource);
    }
    free(sched->steps);
    free(sched->error_text);
}

/* ---- Beginning and ending ---- */

void sched_begin(struct sched *sched, struct ompi_comm *comm, enum sched_mode mode)
{
    /* A persistent schedule keeps its tag for good, so it takes one that no other kind can reach. */
    uint32_t tag = 2 * comm->collectives_started++ + (mode == SCHED_PERSISTENT);
    *sched = (struct sched){.comm = comm, .mode = mode, .tag = (int)(tag & INT_MAX)};
}

void sched_begin_bootstrap(struct sched *sched, struct ompi_comm *comm, int tag)
{
    *sched = (struct sched){.comm = comm, .mode = SCHED_BLOCKING, .bootstrap = true, .tag = tag};
}

static int error_of(const struct sched *sched)
{
    return sched->error ? OPAL_ERROR(sched->error, "%s", sched->error_text) : MPI_SUCCESS;
}

static int recorded_outcome(struct ompi_request *request, MPI_Status *status)
{
    ompi_status_set_no_message(status);
    return error_of(&((struct sched_request *)request)->sched);
}

static int recorded_destroy(struct ompi_request *request)
{
    sched_discard(&((struct sched_request *)request)->sched);
    ompi_request_retire(request);
    opal_pool_give(&request_pool, request);
    return MPI_SUCCESS;
}

static int recorded_start(struct ompi_request *request)
{
    struct sched_request *recorded = (struct sched_request *)request;
    free(recorded->sched.error_text);
    recorded->sched.error_text = NULL;
    recorded->sched.error = MPI_SUCCESS;
    recorded->sched.fault = 0;
    recorded->next_step = 0;
    recorded->awaits_messages = false;
    advance(recorded);
    return MPI_SUCCESS;
}

static const struct ompi_request_kind recorded_kind = {.outcome = recorded_outcome,
                                                       .destroy = recorded_destroy,
                                                       .start = recorded_start,
                                                       .describe = recorded_describe};

static OPAL_NOINLINE int end_blocking(struct sched *sched)
{
    sched_wait(sched);
    int error = error_of(sched);
    sched_discard(sched);
    return error;
}

static struct sched_request *request_new(const struct sched *sched)
{
    struct sched_request *recorded = opal_pool_take(&request_pool);
    ompi_request_init(&recorded->request, &recorded_kind, sched->comm, sched->mode == SCHED_PERSISTENT);
    recorded->sched = *sched;
    recorded->next_stage = NULL;
    return recorded;
}

static OPAL_NOINLINE int end_recorded(struct sched *sched, MPI_Request *request)
{
    struct sched_request *recorded = request_new(sched);
    *request = ompi_request_handle(&recorded->request);
    return sched->mode == SCHED_PERSISTENT ? MPI_SUCCESS : recorded_start(&recorded->request);
}

int sched_end(struct sched *sched, MPI_Request *request)
{
    if (sched->mode != SCHED_BLOCKING)
        return end_recorded(sched, request);
    return sched->pending || sched->resources || sched->error ? end_blocking(sched) : MPI_SUCCESS;
}

struct ompi_request *sched_end_in_stages(struct sched *sched, sched_stage_fn *next, void *argument)
{
    if (sched->mode == SCHED_BLOCKING) {
        do
            sched_wait(sched);
        while (next(sched, argument));
        sched_discard(sched);
        return NULL;
    }
    struct sched_request *recorded = request_new(sched);
    ompi_request_abandon(&recorded->request);
    recorded->next_stage = next;
    recorded->stage_argument = argument;
    recorded_start(&recorded->request);
    return &recorded->request;
}
