/* The two rendezvous, from the RTS to the last byte; wire.h draws them, and pml.h their states.
 *
 * *Read*: the receiver fetches the data through the sender's key. *Push*: the sender sends it as DATA, in
 * fragments or in place, or as a bulk transfer of the MTL. A read that is refused becomes a push.
 *
 * Between processes of a node a push is faster than the kernel's copy, but it needs the sender inside the
 * library. So the receiver asks for a push, and if the sender then stays silent, reads what is missing, from
 * the back. DATA from a neighbour comes in order, so the message is whole when the two meet. Bytes that move
 * both ways are the same, since the sender keeps its buffer until the FIN, and DATA that comes after the end
 * is dropped. */
#include "mca/pml/tagged.h"
#include "opal/event.h"
#include "opal/param.h"

enum large_protocol { LARGE_AUTO, LARGE_COPY, LARGE_DIRECT };
static const char *const large_protocols[] = {"auto", "copy", "direct", NULL};

OPAL_PARAM_CHOICE(
    pml_large_protocol, LARGE_AUTO, large_protocols,
    "How a matched message moves: copied through the transport, or by direct access to the peer's memory");
OPAL_PARAM_SIZE(pml_rdma_from, 32 << 10, 1, INT64_C(1) << 50, "Smallest matched message that moves by RDMA");
OPAL_COUNTER(pml_rendezvous_sends, "Messages whose data waited for the match");
OPAL_EVENT(pml_offered, "A send began to wait for its match", "process", "tag", "bytes");
OPAL_COUNTER(pml_direct_bytes, "Bytes that this process read directly from a sender's buffer on the node");
OPAL_COUNTER(pml_duplicate_bytes, "Bytes that a late sender pushed after this process had read them");
OPAL_COUNTER(pml_rdma_bytes, "Bytes that this process read from a sender's buffer by RDMA");
OPAL_COUNTER(pml_in_place_bytes,
             "Bytes that a transport sent from the user's buffer to the receiver's, with no copy of ours");

enum {
    /* A sender that is inside the library answers a CTS within a few microseconds, unless it is asleep. */
    SILENCE_NS = 30000,
    /* After reading this much, the receiver looks whether the sender is back. */
    READ_STEP = 1 << 20,
};

struct pml_exposure {
    struct remote_key key;
    struct btl_region *region;
};

struct pml_reader {
    struct pml_request *request;
    struct remote_view view;
    struct remote_access access;
    size_t unread;         /* the bytes from here on have been read */
    struct opal_list link; /* among the peer's `readers`, or the shard's `retrying` */
};

/* ---- The sender ---- */

static unsigned kinds_to_offer(const struct pml_request *request)
{
    const struct pml_peer *peer = request->peer;
    const struct convertor *data = &request->data;
    if (data->type || data->size == 0 || opal_cuda_place_fault(data->place) ||
        (pml_mtl && peer->btl == &pml_mtl->channel)) /* messages over an MTL promise to register nothing */
        return 0;
    bool direct = pml_large_protocol == LARGE_DIRECT, automatic = pml_large_protocol == LARGE_AUTO;
    unsigned kinds = direct || (automatic && data->size >= pml_rdma_from) ? REMOTE_RDMA : 0;
    if (data->needs_staging)
        kinds |= pipeline_is_shareable(data) ? REMOTE_CUDA : 0;
    /* A key costs the sender the wait for a FIN, which a small send that is awaited can do without. */
    else if (direct || (automatic && (request->flags & PML_NONBLOCKING || data->size > pml_eager_max)))
        kinds |= REMOTE_MAPPED | REMOTE_PROCESS;
    kinds &= remote_kinds_of_route(peer->proc, peer->btl, peer->endpoint);
    for (unsigned kind = 1; kind <= kinds; kind *= 2)
        if (remote_key_size(kind) > peer->btl->fragment_size[BTL_ORDERED])
            kinds &= ~kind;
    return kinds;
}

bool pml_expose(struct pml_request *request)
{
    const struct pml_peer *peer = request->peer;
    if (request->flags & PML_EXPOSED || request->fault)
        return !request->fault;
    struct remote_terms terms = {kinds_to_offer(request), BTL_SOURCE, peer->btl, peer->proc};
    /* Nobody may read a device's memory before the program's earlier work on it has finished. */
    if (terms.kinds && request->data.needs_staging && !pml_staged_settled(request))
        return false;
    pml_staged_close(request);
    if (request->fault)
        return false;
    request->flags |= PML_EXPOSED;
    if (terms.kinds) {
        request->exposure = opal_alloc(sizeof *request->exposure);
        request->exposure->region = remote_expose(&request->data, &terms, &request->exposure->key);
    }
    return true;
}

const void *pml_exposed_key(const struct pml_request *request, size_t *size)
{
    const struct pml_exposure *exposure = request->exposure;
    *size = exposure && exposure->key.kinds ? remote_key_size(exposure->key.kinds) : 0;
    return exposure ? &exposure->key : NULL;
}

void pml_withdraw(struct pml_request *request)
{
    if (request->exposure)
        remote_withdraw(request->peer->btl, request->exposure->region);
    free(request->exposure);
    request->exposure = NULL;
}

static uint32_t serial_of(const struct pml_request *request)
{
    return request->peer->shard->transfers[request->id].serial;
}

/* A shared word settles the race between a match and a cancel without a round trip: each side tries to clear
 * it. Relaxed order suffices, as the packets before and after order all else. */
static bool clear_word(_Atomic uint32_t *word, uint32_t serial)
{
    return atomic_compare_exchange_strong_explicit(word, &serial, 0, memory_order_relaxed,
                                                   memory_order_relaxed);
}

void pml_rts_make(struct pml_request *request, struct wire_rts *rts)
{
    const struct pml_peer *peer = request->peer;
    size_t size = request->data.size;
    pml_move(request, PML_QUEUED, PML_OFFERED);
    pml_transfer_add(request);
    unsigned flags = peer->tagged && pml_tagged_can_use(&request->data) ? WIRE_BULK : 0;
    size_t eager_limit = pml_is_tagged(peer, &request->entry.envelope) ? peer->tagged_limit : pml_eager_max;
    if (!(request->flags & PML_SYNCHRONOUS) && size <= eager_limit) {
        request->flags |= PML_BUFFERABLE;
        flags |= WIRE_BUFFERABLE | (pml_has_credit(peer, size) ? 0 : WIRE_WANTS_CREDIT);
    }
    if (request->flags & PML_CANCELLABLE && peer->btl->shared_word && request->id < BTL_SHARED_WORDS) {
        request->flags |= PML_HAS_WORD;
        flags |= WIRE_HAS_WORD;
        atomic_store_explicit(peer->btl->shared_word(peer->endpoint, true, request->id), serial_of(request),
                              memory_order_relaxed);
    }
    *rts = (struct wire_rts){WIRE_RTS,    pml_receipt_of(request), request->entry.envelope, size, flags,
                             request->id, serial_of(request)};
    pml_rendezvous_sends.value++;
    OPAL_EVENT_RAISE(pml_offered, peer->proc, request->entry.envelope.tag, (int64_t)size);
    pml_traffic_count(peer->traffic, PML_BY_RENDEZVOUS, size);
}

static void finish_cancelled(struct pml_request *request)
{
    request->cancelled = true;
    pml_transfer_finish(request);
}

void pml_rts_cancel(struct pml_request *request)
{
    struct pml_peer *peer = request->peer;
    bool has_word = request->flags & PML_HAS_WORD;
    if (has_word &&
        !clear_word(peer->btl->shared_word(peer->endpoint, true, request->id), serial_of(request)))
        return;
    /* With a word, the receiver needs this only to free the RTS. */
    pml_send_control(peer, &(union wire_header){.cancel = {WIRE_CANCEL, request->entry.envelope, request->id,
                                                           serial_of(request)}});
    if (has_word)
        finish_cancelled(request);
}

static void on_cts(struct pml_request *request, const struct wire_cts *cts)
{
    struct pml_peer *peer = request->peer;
    if (cts->size > request->data.size)
        pml_protocol_error(peer, "a request for more data than was offered");
    if (cts->fin_follows && !peer->endpoint->neighbour)
        pml_protocol_error(peer, "a promise of direct access, which is not possible");
    pml_move(request, PML_OFFERED, PML_PUSHING);
    pml_withdraw(request);
    request->flags |= cts->fin_follows ? PML_AWAITS_FIN : 0;
    request->remote_id = cts->recv_id;
    request->remote_serial = cts->recv_serial;
    request->message_size = cts->size;
    if (peer->tagged && cts->ticket) {
        pml_tagged_push_bulk(request, (uint32_t)cts->ticket & MTL_LARGEST_TICKET);
    } else if (peer->btl->send_in_place && cts->in_place && !cts->fin_follows &&
               convertor_is_direct(&request->data) && cts->size > peer->btl->fragment_size[BTL_BULK]) {
        struct wire_data data = {WIRE_DATA, cts->recv_id, cts->recv_serial, 0};
        pml_in_place_bytes.value += cts->size;
        peer->btl->send_in_place(peer->endpoint, &data, sizeof data, request->data.base, cts->size, request);
    } else {
        pml_send_data(request);
    }
}

void pml_pushed(struct pml_request *request)
{
    pml_move(request, PML_PUSHING, PML_PUSHED);
    if (!(request->flags & PML_AWAITS_FIN))
        pml_transfer_finish(request);
}

static void on_fin(struct pml_request *request)
{
    if (request->state == PML_PUSHING)
        opal_list_remove(&request->entry.link);
    pml_transfer_finish(request);
}

/* ---- The receiver ---- */

static _Atomic uint32_t *word_of(const struct pml_peer *peer, const struct pml_arrival *rts)
{
    if (!peer->btl->shared_word || rts->send_id >= BTL_SHARED_WORDS)
        pml_protocol_error(peer, "an RTS with a shared word that does not exist");
    return peer->btl->shared_word(peer->endpoint, false, rts->send_id);
}

bool pml_rts_stands(const struct pml_peer *peer, const struct pml_arrival *rts)
{
    return !(rts->flags & WIRE_HAS_WORD) ||
           atomic_load_explicit(word_of(peer, rts), memory_order_relaxed) == rts->serial;
}

bool pml_rts_take(const struct pml_peer *peer, const struct pml_arrival *rts)
{
    return !(rts->flags & WIRE_HAS_WORD) || clear_word(word_of(peer, rts), rts->serial);
}

static void reader_free(struct pml_request *request)
{
    if (request->reader)
        remote_view_close(&request->reader->view);
    free(request->reader);
    request->reader = NULL;
}

static void finish_with_fin(struct pml_request *request)
{
    reader_free(request);
    pml_send_end(request->peer, WIRE_FIN, request->remote_id);
    pml_transfer_finish(request);
}

/* A receive that still has a reader may read too. */
static void send_cts(struct pml_request *request, uint32_t ticket)
{
    pml_send_control(request->peer,
                     &(union wire_header){.cts = {WIRE_CTS, convertor_is_direct(&request->data),
                                                  request->reader != NULL, request->remote_id, request->id,
                                                  serial_of(request), pml_accepted_size(request), ticket}});
}

static void count_read(const struct pml_reader *reader)
{
    enum remote_kind kind = remote_view_kind(&reader->view);
    size_t size = reader->access.local.size;
    if (kind == REMOTE_RDMA) {
        pml_rdma_bytes.value += size;
    } else if (kind != REMOTE_CUDA) {
        pml_direct_bytes.value += size;
        if (reader->view.btl->bytes)
            reader->view.btl->bytes->value += size;
    }
}

static void end_read(struct remote_access *access)
{
    struct pml_reader *reader = OPAL_CONTAINER_OF(access, struct pml_reader, access);
    assert(reader->request->state == PML_READING);
    reader->request->fault = access->fault;
    count_read(reader);
    finish_with_fin(reader->request);
}

/* Aims the reader's access at the `size` bytes before those that have been read. */
static void aim(struct pml_reader *reader, size_t size)
{
    size_t offset = reader->unread - size;
    reader->access = (struct remote_access){
        .done = end_read,
        .local = convertor_slice(&reader->request->data, offset, size),
        .remote = convertor_of_bytes((void *)(reader->view.key.address + offset), size),
        .needs_registration = true};
}

/* False if the read must be tried again. */
static bool continue_read(struct pml_reader *reader)
{
    struct pml_request *request = reader->request;
    enum btl_answer answer = remote_read(&reader->view, &reader->access);
    if (answer == BTL_RETRY) {
        opal_list_append(&request->peer->shard->retrying, &reader->link);
        opal_poller_enable(&request->peer->shard->poller);
    } else if (answer == BTL_DONE) {
        end_read(&reader->access);
    } else if (answer == BTL_REFUSED) {
        pml_move(request, PML_READING, PML_RECEIVING);
        reader_free(request);
        send_cts(request, 0);
    }
    return answer != BTL_RETRY;
}

static void start_read(struct pml_reader *reader)
{
    pml_move(reader->request, PML_RECEIVING, PML_READING);
    aim(reader, reader->unread);
    continue_read(reader);
}

static void watch_push(struct pml_reader *reader)
{
    struct pml_peer *peer = reader->request->peer;
    if (opal_list_empty(&peer->readers)) {
        peer->heard =
            !peer->silent; /* it gets a whole period, unless it has been silent since its last DATA */
        opal_list_append(&peer->shard->pushers, &peer->pusher_link);
        opal_poller_enable(&peer->shard->poller);
    }
    opal_list_append(&peer->readers, &reader->link);
}

static void stop_watching(struct pml_reader *reader)
{
    struct pml_peer *peer = reader->request->peer;
    if (opal_list_empty(&reader->link))
        return;
    opal_list_remove(&reader->link);
    opal_list_init(&reader->link);
    if (opal_list_empty(&peer->readers))
        opal_list_remove(&peer->pusher_link);
}

/* Finishes a pushed receive if all of it is there. */
static void check_whole(struct pml_request *request)
{
    if (!request->reader && request->moved == pml_accepted_size(request)) {
        pml_transfer_finish(request);
    } else if (request->reader && request->moved >= request->reader->unread) {
        stop_watching(request->reader);
        finish_with_fin(request);
    }
}

static void read_missing(struct pml_reader *reader)
{
    struct pml_request *request = reader->request;
    aim(reader, OPAL_MIN(reader->unread - request->moved, READ_STEP));
    if (remote_read(&reader->view, &reader->access) != BTL_DONE) {
        stop_watching(reader); /* the push will bring it all */
        return;
    }
    reader->unread -= reader->access.local.size;
    count_read(reader);
    check_whole(request);
}

bool pml_read_more(struct pml_shard *shard)
{
    bool busy = false;
    if (!opal_list_empty(&shard->retrying)) {
        /* Each is visited once, though it may come back to the list. */
        struct opal_list turn;
        opal_list_append(&shard->retrying, &turn);
        while (shard->retrying.next != &turn)
            busy |= continue_read(
                OPAL_CONTAINER_OF(opal_list_take_first(&shard->retrying), struct pml_reader, link));
        opal_list_remove(&turn);
    }
    if (opal_list_empty(&shard->pushers))
        return busy;
    uint64_t now = opal_now();
    bool due = now >= shard->next_look;
    if (due)
        shard->next_look = now + SILENCE_NS;
    OPAL_LIST_EACH (link, &shard->pushers) {
        struct pml_peer *peer = OPAL_CONTAINER_OF(link, struct pml_peer, pusher_link);
        if (due) {
            peer->silent = !peer->heard;
            peer->heard = false;
        }
        if (peer->silent) {
            read_missing(OPAL_CONTAINER_OF(peer->readers.next, struct pml_reader, link));
            busy = true;
        }
    }
    return busy;
}

enum method { PUSH, PUSH_OR_READ, READ };

/* The one choice between the rendezvous. */
static enum method choose_method(const struct convertor *data, enum remote_kind kind, bool buffering)
{
    switch (kind) {
    case REMOTE_MAPPED:
        return data->needs_staging ? PUSH : READ;
    case REMOTE_PROCESS:
        if (data->needs_staging)
            return PUSH;
        /* A send that is being buffered can no longer be cancelled, so it must not wait for this process's
         * next call, as it would for the FIN after a push. */
        return buffering || (pml_large_protocol == LARGE_DIRECT && !data->type) ? READ : PUSH_OR_READ;
    case REMOTE_RDMA:
    case REMOTE_CUDA:
        return data->type ? PUSH : READ;
    }
    return PUSH;
}

static struct pml_reader *reader_new(struct pml_request *request, const void *key, size_t key_size)
{
    const struct pml_peer *peer = request->peer;
    struct pml_reader *reader = opal_alloc(sizeof *reader);
    reader->request = request;
    reader->unread = pml_accepted_size(request);
    struct remote_view *view = &reader->view;
    *view = (struct remote_view){.owner = peer->proc, .btl = peer->btl, .endpoint = peer->endpoint};
    memcpy(&view->key, key, key_size);
    unsigned kinds = remote_kinds_of_route(peer->proc, peer->btl, peer->endpoint);
    if (key_size != remote_key_size(view->key.kinds) ||
        (view->key.kinds != REMOTE_CUDA &&
         (view->key.size != request->message_size || view->key.address + view->key.size < view->key.address)))
        pml_protocol_error(peer, "a key to memory that cannot exist");
    remote_view_open(view, kinds);
    return reader;
}

void pml_rts_accept(struct pml_request *request, const struct pml_arrival *rts, const void *key,
                    size_t key_size, bool buffering)
{
    request->remote_id = rts->send_id;
    request->reader = NULL;
    pml_transfer_add(request);
    if (pml_accepted_size(request) == 0) {
        finish_with_fin(request);
        return;
    }
    struct pml_reader *reader = request->reader = key_size ? reader_new(request, key, key_size) : NULL;
    switch (choose_method(&request->data, reader ? remote_view_kind(&reader->view) : 0, buffering)) {
    case READ:
        start_read(reader);
        break;
    case PUSH_OR_READ:
        watch_push(reader);
        send_cts(request, 0);
        break;
    case PUSH:
        reader_free(request);
        send_cts(request,
                 rts->flags & WIRE_BULK && request->peer->tagged ? pml_tagged_await_bulk(request) : 0);
    }
}

/* ---- Packets ---- */

static struct pml_request *transfer_named(const struct pml_peer *peer, uint32_t id)
{
    const struct pml_shard *shard = peer->shard;
    struct pml_request *request = id < shard->transfer_capacity ? shard->transfers[id].request : NULL;
    return request && request->peer == peer ? request : NULL;
}

/* The receive for which a DATA or a LOST accounts for `size` bytes, or NULL if a read has finished it. */
static struct pml_request *receive_named(const struct pml_peer *peer, uint32_t id, uint32_t serial,
                                         uint64_t offset, size_t size)
{
    struct pml_request *request = transfer_named(peer, id);
    if (!request || serial_of(request) != serial || !pml_state_is_receive(request->state)) {
        if (!peer->endpoint->neighbour)
            pml_protocol_error(peer, "a packet for a transfer that does not exist");
        return NULL;
    }
    if (request->state != PML_RECEIVING)
        pml_protocol_error(peer, "data that was not asked for");
    size_t accepted = pml_accepted_size(request);
    if (size > accepted - request->moved || offset > accepted - size)
        pml_protocol_error(peer, "data beyond the end of its message");
    return request;
}

void *pml_place(struct btl_host *host, opal_proc from, const void *header, size_t header_size,
                size_t payload_size)
{
    const struct pml_peer *peer = pml_peer(OPAL_CONTAINER_OF(host, struct pml_shard, host), from);
    const struct wire_data *data = header;
    if (!peer->btl || header_size != sizeof *data || data->type != WIRE_DATA)
        pml_protocol_error(peer, "a malformed header");
    const struct pml_request *request =
        receive_named(peer, data->recv_id, data->recv_serial, data->offset, payload_size);
    if (!request || !convertor_is_direct(&request->data))
        pml_protocol_error(peer, "data in place for a buffer that is not one block");
    return request->data.base + data->offset;
}

static void on_data(struct pml_peer *peer, const struct wire_data *data, const void *payload, size_t size)
{
    peer->heard = true;
    peer->silent = false;
    struct pml_request *request = receive_named(peer, data->recv_id, data->recv_serial, data->offset, size);
    if (!request) {
        pml_duplicate_bytes.value += size;
        return;
    }
    if (request->reader && data->offset + size > request->reader->unread)
        pml_duplicate_bytes.value += OPAL_MIN(size, data->offset + size - request->reader->unread);
    if (!convertor_is_direct(&request->data) || payload != request->data.base + data->offset)
        pml_store(request, data->offset, size, payload);
    request->moved += size;
    check_whole(request);
}

static void on_lost(struct pml_peer *peer, const struct wire_lost *lost)
{
    struct pml_request *request = receive_named(peer, lost->recv_id, lost->recv_serial, 0, lost->size);
    if (!request)
        return;
    request->fault = opal_cuda_remote_fault(lost->fault);
    request->moved += lost->size;
    check_whole(request);
}

void pml_rendezvous_deliver(struct pml_peer *peer, const union wire_header *header, const void *payload,
                            size_t payload_size)
{
    if (header->type == WIRE_DATA) {
        on_data(peer, &header->data, payload, payload_size);
        return;
    }
    if (header->type == WIRE_LOST) {
        on_lost(peer, &header->lost);
        return;
    }
    struct pml_request *send =
        transfer_named(peer, header->type == WIRE_CTS ? header->cts.send_id : header->end.send_id);
    if (!send || pml_state_is_receive(send->state) ||
        (send->state != PML_OFFERED && !(header->type == WIRE_FIN && send->flags & PML_AWAITS_FIN)))
        pml_protocol_error(peer, "a packet for a transfer that does not exist");
    if (header->type == WIRE_CTS)
        on_cts(send, &header->cts);
    else if (header->type == WIRE_FIN)
        on_fin(send);
    else
        finish_cancelled(send);
}
