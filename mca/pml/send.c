/* Everything that leaves for a peer: envelopes, eager data, control packets and pulled data, and
 * the one place where they wait when the transport has no room. No send passes an earlier one. */
#include "mca/pml/tagged.h"
#include "opal/copy.h"
#include "opal/counter.h"

OPAL_COUNTER(pml_eager_sends, "Messages whose data was sent before they were matched");
OPAL_COUNTER(pml_pauses, "Times that one half of an exchange waited for the other to catch up");
OPAL_COUNTER(pml_streamed_bytes, "Bytes written into shared memory past the cache");

enum {
    SHORTEST_FRAGMENT = 8 << 10,
    FRAGMENTS_OF_BLOCK = 4,
    FRAGMENTS_OF_DERIVED = 16,
    WARM_FROM = 32 << 10,
    LONGEST_TRIAL_GAP = 127,
    LISTENS_UNTIL = 128 << 10,
    LONGEST_PAUSE_NS = 50000,
};

struct queued_control {
    struct opal_list link;
    union wire_header header;
};

static struct opal_list backlog = OPAL_LIST_INIT(backlog);
static bool backlog_poll(void);
static struct opal_poller backlog_poller = {.poll = backlog_poll, .silent = true};
/* Lets the poller tell whether it got anywhere. */
static uint64_t packets_pushed;

static void wait_for_room(struct pml_peer *peer, struct opal_list *queue, struct opal_list *link)
{
    opal_list_append(queue, link);
    if (opal_list_empty(&peer->backlog_link))
        opal_list_append(&backlog, &peer->backlog_link);
    opal_poller_enable(&backlog_poller);
}

static void commit(const struct pml_peer *peer)
{
    peer->btl->commit(peer->endpoint);
    packets_pushed++;
}

void pml_spend_credit(struct pml_peer *peer, size_t size)
{
    peer->credit -= size + PML_MESSAGE_OVERHEAD;
    pml_eager_sends.value++;
    pml_traffic_count(peer->traffic, PML_BY_EAGER, size);
}

bool pml_lacks_credit(opal_proc to, size_t size)
{
    return size <= pml_eager_max && !pml_has_credit(pml_peer(to), size);
}

bool pml_send_now_apart(opal_proc to, uint32_t context, int source, int tag, const void *bytes, size_t size)
{
    struct pml_peer *peer = pml_peer(to);
    if (OPAL_UNLIKELY(size >= peer->immediate_bound))
        return peer->tagged && pml_tagged_send_now(peer, context, source, tag, bytes, size);
    if (OPAL_UNLIKELY(!pml_has_credit(peer, size) || !opal_list_empty(&peer->sends)))
        return false;
    struct btl_space space = peer->btl->reserve(peer->endpoint, BTL_ORDERED, sizeof(struct wire_whole), size);
    if (OPAL_UNLIKELY(!space.header))
        return false;
    opal_copy(space.payload, bytes, size);
    *(struct wire_whole *)space.header = (struct wire_whole){WIRE_WHOLE, {context, source, tag}};
    peer->btl->commit(peer->endpoint);
    pml_spend_credit(peer, size);
    return true;
}

static void pack_past_cache(const struct convertor *data, size_t offset, size_t size, char *payload)
{
    pml_streamed_bytes.value += size;
    if (convertor_is_direct(data)) {
        opal_copy_past_cache(payload, data->base + offset, size);
        return;
    }
    _Alignas(OPAL_CACHE_LINE) char packed[8 << 10];
    for (size_t done = 0; done < size; done += sizeof packed) {
        size_t piece = OPAL_MIN(sizeof packed, size - done);
        convertor_pack(data, offset + done, piece, packed);
        opal_copy_past_cache(payload + done, packed, piece);
    }
}

static uint64_t time_after_stores(void)
{
    atomic_thread_fence(memory_order_seq_cst);
    return opal_now();
}

bool pml_is_exchanging(const struct pml_peer *peer)
{
    return match_posted_count.value || peer->pulled_receives;
}

/* On an AMD EPYC, 1 MiB through the cache takes 52 us between cores that share an L3 cache and 270 us
 * between others; past the cache it takes 90 us either way. The handicap stands for the receiver,
 * which must then read from memory. It is larger for a short message, which would also lose warm lines. */
static void pack_payload(struct pml_peer *peer, const struct convertor *data, size_t offset, size_t size,
                         void *payload)
{
    const struct opal_choice_rules rules = {.round_bytes = 16 << 10,
                                            .longest_gap = LONGEST_TRIAL_GAP,
                                            .handicap = data->size < WARM_FROM ? 2 : 1.3};
    struct opal_choice *choice = &peer->store_choice;
    if (size <= PML_SMALLEST_STREAMED || !peer->endpoint->doorbell || peer->endpoint->reserved_warm) {
        convertor_pack(data, offset, size, payload);
        if (peer->endpoint->reserved_warm && !opal_choice_timed(choice))
            opal_choice_record(choice, &rules, size, 0); /* so that the next trial comes */
        return;
    }
    uint64_t start = opal_choice_timed(choice) ? time_after_stores() : 0;
    if (opal_choice_second(choice))
        pack_past_cache(data, offset, size, payload);
    else
        convertor_pack(data, offset, size, payload);
    opal_choice_record(choice, &rules, size, start ? time_after_stores() - start : 0);
}

/* The size of a request's next fragment. Through shared memory, short ones let the receiver start while the
 * sender writes. Each costs a crossing, so they grow with the message, are longest if the receiver is busy
 * writing too, and take a short remainder along. */
static size_t fragment_size(const struct pml_request *request, enum btl_lane lane)
{
    const struct pml_peer *peer = request->peer;
    size_t left = request->message_size - request->moved, size = peer->btl->fragment_size[lane];
    if (peer->endpoint->doorbell && left > SHORTEST_FRAGMENT && !pml_is_exchanging(peer)) {
        size_t count = request->data.type ? FRAGMENTS_OF_DERIVED : FRAGMENTS_OF_BLOCK;
        size_t grain = request->message_size < WARM_FROM ? SHORTEST_FRAGMENT : 2 * SHORTEST_FRAGMENT;
        size_t share = opal_round_up(request->message_size / count, grain);
        if (left > share + share / 4 || left > size)
            size = OPAL_MIN(size, share);
    }
    return OPAL_MIN(size, left);
}

/* Whether writing through the cache has kept winning, and no trial is due. The first trials say little: they
 * write to lines that the peer has never read. */
static bool seems_near(const struct pml_peer *peer)
{
    const struct opal_choice *choice = &peer->store_choice;
    return choice->gap == LONGEST_TRIAL_GAP && !opal_choice_timed(choice) && !opal_choice_second(choice);
}

/* Warm lines leave all the crossing to the reader. On an AMD EPYC that always pays in an exchange, and
 * otherwise with two exceptions. Between distant cores, 8 to 32 KiB arrive up to 20% sooner past the cache.
 * And lines that the L2 cache cannot hold are not warm. */
static bool is_worth_warm_lines(const struct pml_request *request)
{
    size_t size = request->message_size;
    if (size <= SHORTEST_FRAGMENT || pml_is_exchanging(request->peer))
        return true;
    return size < WARM_FROM ? seems_near(request->peer) : size <= pml_warm_max;
}

/* Each push_ function sends as much as there is room for, and says whether that was all. */

/* Sends the next piece of a request's data behind `header`. */
static bool push_fragment(struct pml_request *request, enum btl_lane lane, const union wire_header *header)
{
    struct pml_peer *peer = request->peer;
    size_t header_size = wire_header_size(header->type);
    size_t size = fragment_size(request, lane);
    struct convertor window;
    bool staged = request->data.needs_staging;
    if (OPAL_UNLIKELY(staged)) {
        if (!pml_staged_read(request, &window))
            return false;
        size = OPAL_MIN(size, window.size);
    }
    peer->endpoint->declines_warm = !is_worth_warm_lines(request);
    struct btl_space space = peer->btl->reserve(peer->endpoint, lane, header_size, size);
    peer->endpoint->declines_warm = false;
    if (!space.header)
        return false;
    pack_payload(peer, staged ? &window : &request->data, staged ? 0 : request->moved, size, space.payload);
    opal_copy(space.header, header, header_size);
    commit(peer);
    request->moved += size;
    if (OPAL_UNLIKELY(staged) && request->moved == request->message_size)
        pml_staged_close(request);
    return true;
}

static bool push_control(const struct pml_peer *peer, const union wire_header *header)
{
    size_t header_size = wire_header_size(header->type);
    struct btl_space space = peer->btl->reserve(peer->endpoint, BTL_ORDERED, header_size, 0);
    if (!space.header)
        return false;
    opal_copy(space.header, header, header_size);
    commit(peer);
    return true;
}

/* Each of these two ends a send that has a fault. */

static OPAL_COLD bool push_spoiled(struct pml_request *request)
{
    if (!push_control(request->peer, &(union wire_header){.message = {.type = WIRE_SPOILED,
                                                                      .receipt = pml_receipt_of(request),
                                                                      .envelope = request->entry.key,
                                                                      .size = request->message_size,
                                                                      .send_id = request->fault}}))
        return false;
    request->state = PML_SENDING;
    return true;
}

static OPAL_COLD bool push_lost(const struct pml_request *request)
{
    return push_control(request->peer,
                        &(union wire_header){.control = {.type = WIRE_LOST,
                                                         .recv_id = request->remote_id,
                                                         .failed = request->fault,
                                                         .size = request->message_size - request->moved}});
}

/* In an exchange the peer's offer may be just behind its PULL. If the answer to that came behind all this
 * data, the two would take turns. So a send pauses after its first fragments. */
static bool should_listen(const struct pml_request *request)
{
    const struct pml_peer *peer = request->peer;
    return peer->endpoint->doorbell && match_posted_count.value && !peer->pulled_receives &&
           request->moved < OPAL_MIN(request->message_size, LISTENS_UNTIL);
}

/* While both sides stream, one that ran ahead would use up its warm lines: on an AMD EPYC, 1 MiB each way
 * then takes 115 us instead of 90. So it waits for the peer's next fragment, but only briefly. */
static bool keeps_pace(struct pml_peer *peer)
{
    if (peer->endpoint->warm_credit >= 0 || !peer->pulled_receives)
        return false;
    uint64_t now = opal_now();
    pml_pauses.value += !peer->paused_until;
    peer->paused_until = peer->paused_until ?: now + LONGEST_PAUSE_NS;
    return now < peer->paused_until;
}

static bool push_rest(struct pml_request *request, enum btl_lane lane, enum wire_type type)
{
    while (request->moved < request->message_size) {
        union wire_header header = {
            .control = {.type = type, .recv_id = request->remote_id, .address = request->moved}};
        if (lane == BTL_BULK && keeps_pace(request->peer))
            return false;
        if (!push_fragment(request, lane, &header))
            return request->fault && push_lost(request);
        if (lane == BTL_BULK && should_listen(request))
            return false;
    }
    return true;
}

static bool push_offer(struct pml_request *request)
{
    const struct pml_peer *peer = request->peer;
    union wire_offer_payload payload;
    size_t payload_size = 0;
    if ((OPAL_UNLIKELY(request->data.needs_staging) &&
         !pml_staged_share(request, &payload.share, &payload_size)) ||
        (peer->btl->rdma && !payload_size && !pml_rdma_expose(request, &payload.region, &payload_size)))
        return request->fault && push_spoiled(request);
    struct btl_space space =
        peer->btl->reserve(peer->endpoint, BTL_ORDERED, sizeof(struct wire_message), payload_size);
    if (!space.header)
        return false;
    if (payload_size)
        opal_copy(space.payload, &payload, payload_size);
    if (OPAL_UNLIKELY(request->pipeline))
        pml_staged_close(request);
    pml_offer_make(request, space.header);
    commit(peer);
    return true;
}

static bool push_send(struct pml_request *request)
{
    struct pml_peer *peer = request->peer;
    size_t size = request->message_size;
    if (pml_is_tagged(peer, &request->entry.key)) {
        bool pushed = pml_tagged_push(request);
        packets_pushed += pushed;
        return pushed;
    }
    if (request->state == PML_QUEUED) {
        if (request->rdma || request->flags & PML_SYNCHRONOUS || size > pml_eager_max ||
            !pml_has_credit(peer, size) ||
            (OPAL_UNLIKELY(request->data.needs_staging) && !pml_staged_may_be_eager(request)))
            return push_offer(request);
        uint32_t receipt = pml_receipt_of(request);
        bool whole = size == fragment_size(request, BTL_ORDERED) && !receipt;
        union wire_header header = {.message = {.type = whole ? WIRE_WHOLE : WIRE_EAGER,
                                                .receipt = receipt,
                                                .envelope = request->entry.key,
                                                .size = size}};
        if (!push_fragment(request, BTL_ORDERED, &header))
            return request->fault && push_spoiled(request);
        pml_spend_credit(peer, size);
        request->state = PML_SENDING;
    }
    return push_rest(request, BTL_ORDERED, WIRE_MORE);
}

void pml_send_start(struct pml_request *request, opal_proc to, struct pml_key envelope, unsigned flags)
{
    struct pml_peer *peer = pml_peer(to);
    request->entry.key = envelope;
    request->message_size = request->data.size;
    request->state = PML_QUEUED;
    request->cancelled = false;
    request->fault = 0;
    request->pipeline = NULL;
    request->rdma = NULL;
    request->direct_failed = false;
    request->flags = (uint8_t)flags;
    request->peer = peer;
    request->moved = 0;
    request->remote_id = 0;
    if (!opal_list_empty(&peer->sends) || !push_send(request))
        wait_for_room(peer, &peer->sends, &request->entry.link);
    else if (request->state == PML_SENDING)
        pml_request_finish(request);
}

void pml_send_control(struct pml_peer *peer, const union wire_header *header)
{
    if (opal_list_empty(&peer->controls) && push_control(peer, header))
        return;
    struct queued_control *control = opal_alloc(sizeof *control);
    control->header = *header;
    wait_for_room(peer, &peer->controls, &control->link);
}

void pml_send_stream(struct pml_request *request)
{
    struct pml_peer *peer = request->peer;
    if (opal_list_empty(&peer->streams) && push_rest(request, BTL_BULK, WIRE_DATA))
        pml_transfer_finish(request);
    else
        wait_for_room(peer, &peer->streams, &request->entry.link);
}

static void push_backlog(struct pml_peer *peer)
{
    OPAL_LIST_EACH (link, &peer->controls) {
        struct queued_control *control = OPAL_CONTAINER_OF(link, struct queued_control, link);
        if (!push_control(peer, &control->header))
            break;
        opal_list_remove(link);
        free(control);
    }
    OPAL_LIST_EACH (link, &peer->sends) {
        struct pml_request *request = OPAL_CONTAINER_OF(link, struct pml_request, entry.link);
        if (!push_send(request))
            break;
        opal_list_remove(link);
        if (request->state == PML_SENDING)
            pml_request_finish(request);
    }
    OPAL_LIST_EACH (link, &peer->streams) {
        struct pml_request *request = OPAL_CONTAINER_OF(link, struct pml_request, entry.link);
        if (!push_rest(request, BTL_BULK, WIRE_DATA))
            break;
        opal_list_remove(link);
        pml_transfer_finish(request);
    }
}

static void leave_backlog(struct pml_peer *peer)
{
    opal_list_remove(&peer->backlog_link);
    opal_list_init(&peer->backlog_link);
    if (opal_list_empty(&backlog))
        opal_poller_disable(&backlog_poller);
}

static bool backlog_poll(void)
{
    uint64_t before = packets_pushed;
    OPAL_LIST_EACH (link, &backlog) {
        struct pml_peer *peer = OPAL_CONTAINER_OF(link, struct pml_peer, backlog_link);
        push_backlog(peer);
        if (opal_list_empty(&peer->controls) && opal_list_empty(&peer->sends) &&
            opal_list_empty(&peer->streams))
            leave_backlog(peer);
    }
    return packets_pushed != before;
}

static void remainder_free(struct pml_request *remainder)
{
    free(remainder);
}

/* An eager send that has left in part cannot be withdrawn, but need not wait for the peer to make
 * room: a private copy of the rest takes its place in the queue. */
static void finish_from_copy(struct pml_request *request)
{
    size_t size = request->message_size - request->moved;
    struct pml_request *remainder = opal_alloc(sizeof *remainder + size);
    struct convertor rest = convertor_slice(&request->data, request->moved, size);
    if (rest.needs_staging) /* all of it is in host memory by now */
        pml_staged_read(request, &rest);
    convertor_pack(&rest, 0, size, remainder + 1);
    pml_staged_close(request);
    *remainder = (struct pml_request){.data = convertor_of_bytes(remainder + 1, size),
                                      .on_done = remainder_free,
                                      .entry.key = request->entry.key,
                                      .message_size = size,
                                      .state = PML_SENDING,
                                      .peer = request->peer};
    opal_list_append(&request->entry.link, &remainder->entry.link); /* just before it */
    opal_list_remove(&request->entry.link);
    pml_request_finish(request);
}

void pml_send_drop_backlog(struct pml_peer *peer)
{
    OPAL_LIST_EACH (link, &peer->sends) {
        struct pml_request *request = OPAL_CONTAINER_OF(link, struct pml_request, entry.link);
        if (request->on_done == remainder_free)
            remainder_free(request);
    }
    OPAL_LIST_EACH (link, &peer->controls)
        free(OPAL_CONTAINER_OF(link, struct queued_control, link));
    leave_backlog(peer);
}

void pml_cancel(struct pml_request *request)
{
    if (request->state == PML_OFFERED) {
        pml_offer_cancel(request);
        return;
    }
    if (request->state == PML_SENDING && request->peer->sends.next == &request->entry.link) {
        finish_from_copy(request);
        return;
    }
    if (request->state == PML_POSTED && request->posting == MATCH_HANDED) {
        pml_tagged_cancel(request);
    } else if (request->state == PML_POSTED) {
        match_remove_posted(request);
        pml_finish_cancelled(request);
    } else if (request->state == PML_QUEUED) {
        if (request->peer->sends.next == &request->entry.link)
            pml_tagged_withdraw(request->peer);
        opal_list_remove(&request->entry.link);
        pml_staged_close(request);
        pml_rdma_release(request);
        request->fault = 0;
        pml_finish_cancelled(request);
    }
}
