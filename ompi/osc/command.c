/* The origin's side of commands, which access.h draws. A command and the messages that belong to it start
 * with no wait between them, and the target takes each origin's commands in order. So the messages match. */
#include "ompi/osc/access.h"

/* One part of a request. `bytes` is a command, or the answer to a flush. */
struct message {
    struct pml_request transfer;
    struct osc_request *pending;
    uint64_t address; /* of a fetch */
    _Alignas(uint64_t) char bytes[];
};

static void message_done(struct pml_request *transfer)
{
    struct message *message = (struct message *)transfer;
    struct osc_request *pending = message->pending;
    osc_request_fail(pending, osc_failure_of_fault(transfer->fault));
    free(message);
    osc_request_part_done(pending);
}

static void fetch_done(struct pml_request *transfer)
{
    const struct message *message = (struct message *)transfer;
    if (transfer->message_size != transfer->data.size && !transfer->fault)
        osc_request_fail(message->pending,
                         (struct osc_failure){message->address, .error = MPI_ERR_RMA_RANGE});
    message_done(transfer);
}

static void answer_done(struct pml_request *transfer)
{
    const struct message *message = (struct message *)transfer;
    struct osc_failure failure;
    memcpy(&failure, message->bytes, sizeof failure);
    if (failure.fault)
        failure.fault = opal_cuda_remote_fault(failure.fault);
    osc_request_fail(message->pending, failure);
    message_done(transfer);
}

/* Its data is its own `size` bytes. */
static struct message *message_new(struct osc_request *pending, size_t size,
                                   void on_done(struct pml_request *))
{
    struct message *message = opal_alloc(sizeof *message + size);
    message->transfer.data = convertor_of_bytes(message->bytes, size);
    message->transfer.on_done = on_done;
    message->pending = pending;
    pending->parts++;
    return message;
}

static void send_command(const struct osc_target *target, struct message *command)
{
    const struct ompi_win *win = target->win;
    pml_send_start(
        &command->transfer, target->proc,
        (struct pml_envelope){PML_SERVICE_CONTEXT, win->owner.comm->rank, win->members[target->rank].id}, 0);
}

static void count_piece(const struct convertor_piece *piece, void *count)
{
    (void)piece;
    ++*(uint64_t *)count;
}

static void write_piece(const struct convertor_piece *piece, void *next)
{
    *(*(struct osc_piece **)next)++ =
        (struct osc_piece){(uintptr_t)piece->address, piece->length, piece->count, piece->stride};
}

void osc_command_start(struct osc_request *pending, const struct osc_access *access)
{
    struct osc_target *target = pending->target;
    const struct convertor *remote = &access->remote, *origin = &access->origin;
    struct osc_command header = {.verb = access->verb,
                                 .op = (uint16_t)(uintptr_t)access->op,
                                 .element =
                                     access->element ? (uint16_t)(uintptr_t)access->element->handle : 0,
                                 .origin_size = origin->size,
                                 .result_size = access->result.size};
    convertor_walk(remote, 0, remote->size, CONVERTOR_IN_ORDER, count_piece, &header.piece_count);
    size_t inline_size = origin->size <= OSC_INLINE_LIMIT ? origin->size : 0;
    struct message *command = message_new(
        pending, sizeof header + header.piece_count * sizeof(struct osc_piece) + inline_size, message_done);
    memcpy(command->bytes, &header, sizeof header);
    struct osc_piece *pieces = (struct osc_piece *)(command->bytes + sizeof header), *end = pieces;
    convertor_walk(remote, 0, remote->size, CONVERTOR_IN_ORDER, write_piece, &end);
    if ((command->transfer.fault = convertor_pack(origin, 0, inline_size, end))) {
        message_done(&command->transfer);
        return;
    }
    if (access->result.size) {
        struct message *fetch = message_new(pending, 0, fetch_done);
        fetch->transfer.data = access->result;
        fetch->address = pieces->address;
        osc_receive(target->win, &fetch->transfer, target->rank, OSC_TAG_REPLY);
    } else {
        target->wrote_by_command = true;
    }
    send_command(target, command);
    if (origin->size > inline_size) {
        struct message *data = message_new(pending, 0, message_done);
        data->transfer.data = *origin;
        osc_send(target->win, &data->transfer, target->rank, OSC_TAG_DATA);
    }
}

void osc_command_ask(struct osc_target *target, enum osc_ask_verb verb, int lock_type)
{
    struct osc_request *pending = osc_request_new(target, NULL, NULL);
    if (verb != OSC_ASK_UNLOCK) {
        struct message *reply = verb == OSC_ASK_FLUSH
                                    ? message_new(pending, sizeof(struct osc_failure), answer_done)
                                    : message_new(pending, 0, message_done);
        osc_receive(target->win, &reply->transfer, target->rank, OSC_TAG_REPLY);
    }
    struct message *command = message_new(pending, sizeof(struct osc_command), message_done);
    memcpy(command->bytes, &(struct osc_command){.verb = verb, .lock_type = (uint16_t)lock_type},
           sizeof(struct osc_command));
    send_command(target, command);
    /* A reply shows that the earlier commands were taken. Without one, only a later flush does. */
    target->wrote_by_command = verb == OSC_ASK_UNLOCK || (verb == OSC_ASK_LOCK && target->wrote_by_command);
    osc_request_part_done(pending);
}
