/* The rendezvous protocols, from the offer to the last byte; wire.h draws them.
 *
 * Packets name requests by their index in a table, so a bad index is caught. Where the peers share
 * memory, the sender's shared word of the same index settles two races without a round trip:
 *
 *   - Matching against cancelling. Each tries to change the word from its offered value.
 *   - Who copies what. The receiver claims chunks from the front and the sender from the back, so both
 *     cores work, and a sender that is busy elsewhere holds nothing up. */
#include "mca/pml/tagged.h"
#include "opal/copy.h"
#include "opal/counter.h"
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
OPAL_COUNTER(pml_direct_bytes, "Bytes that this process read from or wrote to a peer's buffer directly");
OPAL_COUNTER(pml_in_place_bytes,
             "Bytes that a transport sent from the user's buffer to the receiver's, with no copy of ours");

enum {
    SMALLEST_CHUNK = 64 << 10,
    MOST_CHUNKS = 8,
    SMALLEST_DIRECT = 128 << 10,
    SMALLEST_UNCACHED = 16 << 20,
    PAGE = 4096
};

/* A shared word, from the top: generation (31 bits), matched (1), chunks claimed from the front (16) and the
 * back (16). */
enum { GENERATION_SHIFT = 33, CLAIM_FRONT = 1 << 16, CLAIM_BACK = 1 };
static const uint64_t word_matched = UINT64_C(1) << 32;

static uint64_t word_offered(uint32_t generation)
{
    return (uint64_t)generation << GENERATION_SHIFT;
}

/* Relaxed order suffices for every access to a word: it only decides races, and the packets before
 * and after it order the data. */
static bool word_settle(_Atomic uint64_t *word, uint32_t generation, uint64_t outcome)
{
    uint64_t offered = word_offered(generation);
    return atomic_compare_exchange_strong_explicit(word, &offered, outcome, memory_order_relaxed,
                                                   memory_order_relaxed);
}

/* ---- The table of transfers ---- */

static struct transfer {
    struct pml_request *request;
    uint32_t next_free;
} * transfers;
static uint32_t transfer_capacity, first_free;

void pml_transfer_add(struct pml_request *request)
{
    if (first_free == transfer_capacity) {
        transfer_capacity = transfer_capacity ? 2 * transfer_capacity : 64;
        transfers = opal_resize(transfers, transfer_capacity, sizeof *transfers);
        for (uint32_t id = first_free; id < transfer_capacity; id++)
            transfers[id] = (struct transfer){.next_free = id + 1};
    }
    request->peer->pulled_receives += request->state == PML_RECEIVING;
    request->peer->offered_sends += request->state != PML_RECEIVING;
    request->chosen = false;
    request->id = first_free;
    first_free = transfers[request->id].next_free;
    transfers[request->id].request = request;
}

static struct pml_request *transfer_find(const struct pml_peer *peer, uint32_t id, enum pml_state state)
{
    struct pml_request *request = id < transfer_capacity ? transfers[id].request : NULL;
    if (!request || request->peer != peer || request->state != state)
        pml_protocol_error(peer, "a packet for a transfer that does not exist");
    return request;
}

/* On an AMD EPYC with 4 KiB pages, a stream of 1 MiB messages takes 95 us each by copy and 140 us
 * directly. Direct access wins where system calls are cheaper, and where the sender is busy. Its
 * handicap stands for what the receiver's clock misses: both buffers end up in the other core's cache. */
static void record_choice(struct pml_peer *peer, size_t size)
{
    static const struct opal_choice_rules rules = {
        .round_bytes = 2 << 20, .longest_gap = 127, .handicap = 1.5};
    peer->chosen_bytes += size;
    if (--peer->chosen_receives > 0)
        return;
    opal_choice_record(&peer->protocol_choice, &rules, peer->chosen_bytes, opal_now() - peer->chosen_since);
    peer->chosen_bytes = 0;
}

void pml_transfer_finish(struct pml_request *request)
{
    if (request->chosen)
        record_choice(request->peer, pml_accepted_size(request));
    request->peer->pulled_receives -= request->state == PML_RECEIVING;
    request->peer->offered_sends -= request->state != PML_RECEIVING;
    pml_rdma_release(request);
    transfers[request->id] = (struct transfer){.next_free = first_free};
    first_free = request->id;
    pml_data_finish(request);
}

void pml_transfers_each(pml_visit_fn *visit, const void *argument)
{
    for (uint32_t id = 0; id < transfer_capacity; id++)
        if (transfers[id].request)
            visit(transfers[id].request, argument);
}

void pml_transfers_drop(void)
{
    pml_staged_drop();
    pml_rdma_drop();
    free(transfers);
    transfers = NULL;
    transfer_capacity = first_free = 0;
}

/* ---- Offers ---- */

void pml_offer_make(struct pml_request *request, struct wire_message *offer)
{
    static uint32_t generation;
    const struct pml_peer *peer = request->peer;
    request->state = PML_OFFERED;
    pml_transfer_add(request);
    request->generation = 0;
    bool direct = peer->btl->get && convertor_is_direct(&request->data);
    bool needs_word = request->flags & PML_CANCELLABLE || (direct && request->data.size > SMALLEST_CHUNK);
    if (needs_word && peer->endpoint->own_words && request->id < BTL_SHARED_WORDS) {
        generation = generation % INT32_MAX + 1;
        request->generation = generation;
        atomic_store_explicit(&peer->endpoint->own_words[request->id], word_offered(generation),
                              memory_order_relaxed);
    }
    *offer = (struct wire_message){.type = WIRE_OFFER,
                                   .receipt = pml_receipt_of(request),
                                   .envelope = request->entry.key,
                                   .size = request->data.size,
                                   .address = direct ? (uintptr_t)request->data.base : 0,
                                   .send_id = request->id,
                                   .generation = request->generation};
    if (OPAL_UNLIKELY(peer->tagged))
        offer->address = pml_tagged_can_use(&request->data);
    pml_rendezvous_sends.value++;
    OPAL_EVENT_RAISE(pml_offered, peer->proc, request->entry.key.tag, (int64_t)request->data.size);
    pml_traffic_count(peer->traffic, PML_BY_RENDEZVOUS, request->data.size);
}

static _Atomic uint64_t *word_of_offer(const struct pml_peer *peer, const struct wire_message *offer)
{
    if (!peer->endpoint->peer_words || offer->send_id >= BTL_SHARED_WORDS)
        pml_protocol_error(peer, "an offer with a shared word that does not exist");
    if (OPAL_UNLIKELY(offer->send_id >= peer->endpoint->peer_word_count))
        peer->btl->reach_words(peer->endpoint);
    return &peer->endpoint->peer_words[offer->send_id];
}

bool pml_offer_stands(const struct pml_peer *peer, const struct wire_message *offer)
{
    return !offer->generation || atomic_load_explicit(word_of_offer(peer, offer), memory_order_relaxed) ==
                                     word_offered(offer->generation);
}

bool pml_offer_take(const struct pml_peer *peer, const struct wire_message *offer)
{
    return !offer->generation || word_settle(word_of_offer(peer, offer), offer->generation,
                                             word_offered(offer->generation) | word_matched);
}

static void finish_cancelled(struct pml_request *request)
{
    request->cancelled = true;
    pml_transfer_finish(request);
}

void pml_offer_cancel(struct pml_request *request)
{
    struct pml_peer *peer = request->peer;
    if (request->generation && !word_settle(&peer->endpoint->own_words[request->id], request->generation, 0))
        return;
    /* With a word, the receiver only needs this to free the header. */
    pml_send_control(peer, &(union wire_header){.message = {.type = WIRE_CANCEL,
                                                            .envelope = request->entry.key,
                                                            .send_id = request->id,
                                                            .generation = request->generation}});
    if (request->generation)
        finish_cancelled(request);
}

/* ---- Direct access ---- */

struct share {
    size_t size; /* claimed, whether or not it was moved */
    bool failed;
};

/* Claims and moves chunks until none is left. `from_end` is CLAIM_FRONT to get, or CLAIM_BACK to put. */
static struct share move_chunks(struct pml_request *request, _Atomic uint64_t *word, uint64_t from_end,
                                uint64_t remote, size_t size)
{
    const struct pml_peer *peer = request->peer;
    size_t chunk = opal_round_up(OPAL_MAX((size + MOST_CHUNKS - 1) / MOST_CHUNKS, SMALLEST_CHUNK), PAGE);
    size_t chunks = (size + chunk - 1) / chunk;
    struct share share = {0};
    for (;;) {
        uint64_t claims = atomic_fetch_add_explicit(word, from_end, memory_order_relaxed);
        size_t front = (uint16_t)(claims / CLAIM_FRONT), back = (uint16_t)claims;
        if (front + back >= chunks)
            return share;
        size_t offset = (from_end == CLAIM_FRONT ? front : chunks - 1 - back) * chunk;
        size_t length = OPAL_MIN(chunk, size - offset);
        char *local = request->data.base + offset;
        struct iovec block = {(void *)(remote + offset), length};
        share.size += length;
        share.failed =
            share.failed || !(from_end == CLAIM_FRONT ? peer->btl->get(peer->endpoint, local, &block, 1)
                                                      : peer->btl->put(peer->endpoint, local, &block, 1));
    }
}

static void tell_sender(const struct pml_request *request, enum wire_type type)
{
    pml_send_control(
        request->peer,
        &(union wire_header){
            .control = {.type = type,
                        .send_id = request->remote_id,
                        .recv_id = request->id,
                        .size = pml_accepted_size(request),
                        .address = convertor_is_direct(&request->data) ? (uintptr_t)request->data.base : 0}});
}

/* Accounts for one side's share of a receive. Once neither side is copying, a failure of either
 * starts the message afresh through the transport. */
static void add_share(struct pml_request *request, struct share share)
{
    request->moved += share.size;
    request->direct_failed |= share.failed;
    if (request->moved < pml_accepted_size(request))
        return;
    if (request->direct_failed) {
        request->peer->direct_refused = true;
        request->moved = 0;
        tell_sender(request, WIRE_PULL);
    } else {
        opal_mark_written(request->data.base, request->moved);
        tell_sender(request, WIRE_FINISH);
        pml_transfer_finish(request);
    }
}

static struct share counted(struct share share)
{
    pml_direct_bytes.value += share.failed ? 0 : share.size;
    return share;
}

static void receive_directly(struct pml_request *request, const struct wire_message *offer)
{
    const struct pml_peer *peer = request->peer;
    size_t size = pml_accepted_size(request);
    struct share share;
    if (offer->generation && size > SMALLEST_CHUNK) {
        tell_sender(request, WIRE_HELP);
        share = move_chunks(request, word_of_offer(peer, offer), CLAIM_FRONT, offer->address, size);
    } else {
        struct iovec whole = {(void *)offer->address, size};
        share = (struct share){size, !peer->btl->get(peer->endpoint, request->data.base, &whole, 1)};
    }
    add_share(request, counted(share));
}

static void help_receiver(struct pml_request *request, const struct wire_control *help)
{
    struct pml_peer *peer = request->peer;
    if (!request->generation || !convertor_is_direct(&request->data) || !peer->btl->put)
        return;
    struct share share = counted(
        move_chunks(request, &peer->endpoint->own_words[request->id], CLAIM_BACK, help->address, help->size));
    if (share.size)
        pml_send_control(peer, &(union wire_header){.control = {.type = WIRE_HELPED,
                                                                .recv_id = help->recv_id,
                                                                .failed = share.failed,
                                                                .size = share.size}});
}

/* ---- The protocols ---- */

static bool goes_directly(struct pml_request *request, const struct wire_message *offer)
{
    struct pml_peer *peer = request->peer;
    if (!offer->address || !peer->btl->get || peer->direct_refused || !convertor_is_direct(&request->data))
        return false;
    if (pml_large_protocol != LARGE_AUTO)
        return pml_large_protocol == LARGE_DIRECT;
    if (peer->proc == opal_job.rank || pml_accepted_size(request) < SMALLEST_DIRECT)
        return peer->proc == opal_job.rank;
    /* In an exchange each side's choice would spoil the other's timing, and warm lines make copying cheap. */
    if (peer->exchange_receives > 0 || peer->offered_sends > 0) {
        peer->exchange_receives -= peer->exchange_receives > 0;
        return false;
    }
    request->chosen = true;
    if (peer->chosen_receives++ == 0)
        peer->chosen_since = opal_now();
    return opal_choice_second(&peer->protocol_choice);
}

static void pull_through_mtl(struct pml_request *request, const struct wire_message *offer)
{
    pml_send_control(request->peer,
                     &(union wire_header){.control = {.type = WIRE_PULL,
                                                      .send_id = request->remote_id,
                                                      .recv_id = request->id,
                                                      .size = pml_accepted_size(request),
                                                      .address = pml_tagged_pull(request, offer)}});
}

bool pml_is_worth_rdma(size_t size)
{
    return pml_large_protocol != LARGE_COPY &&
           size >= (pml_large_protocol == LARGE_DIRECT ? 1 : pml_rdma_from);
}

void pml_offer_accept(struct pml_request *request, const struct wire_message *offer, const void *payload,
                      size_t payload_size)
{
    request->remote_id = offer->send_id;
    request->rdma = NULL;
    if (payload_size == sizeof(struct opal_cuda_share) && request->data.needs_staging &&
        pml_accepted_size(request) > 0 && pml_staged_import(request, payload))
        return;
    pml_transfer_add(request);
    request->direct_failed = false;
    if (pml_accepted_size(request) == 0)
        add_share(request, (struct share){0});
    else if (request->peer->tagged)
        pull_through_mtl(request, offer);
    else if (goes_directly(request, offer))
        receive_directly(request, offer);
    else if (payload_size != sizeof(struct wire_region) || !pml_rdma_accept(request, payload))
        tell_sender(request, WIRE_PULL);
}

static void send_pulled(struct pml_request *request, const struct wire_control *pull)
{
    struct pml_peer *peer = request->peer;
    if (pml_is_exchanging(peer))
        peer->exchange_receives = 2;
    pml_rdma_release(request);
    request->state = PML_SENDING;
    request->remote_id = pull->recv_id;
    request->message_size = pull->size;
    if (peer->tagged && pull->address) {
        pml_tagged_send_pulled(request, (uint32_t)pull->address & MTL_LARGEST_TICKET);
        return;
    }
    if (!peer->btl->send_in_place || !pull->address || !convertor_is_direct(&request->data) ||
        pull->size <= peer->btl->fragment_size[BTL_BULK]) {
        pml_send_stream(request);
        return;
    }
    struct wire_control data = {.type = WIRE_DATA, .recv_id = pull->recv_id};
    pml_in_place_bytes.value += pull->size;
    peer->btl->send_in_place(peer->endpoint, &data, sizeof data, request->data.base, pull->size, request);
}

void pml_transfer_sent(void *token)
{
    pml_transfer_finish(token);
}

static void deliver_to_sender(struct pml_request *request, const struct wire_control *header)
{
    if (header->size > request->data.size)
        pml_protocol_error(request->peer, "a request for more data than was offered");
    switch (header->type) {
    case WIRE_PULL:
        send_pulled(request, header);
        break;
    case WIRE_HELP:
        help_receiver(request, header);
        break;
    case WIRE_CANCELLED:
        finish_cancelled(request);
        break;
    default:
        pml_transfer_finish(request);
    }
}

/* The receive for which a DATA, a HELPED or a LOST accounts for `size` bytes. */
static struct pml_request *receive_of(const struct pml_peer *peer, const struct wire_control *header,
                                      size_t size)
{
    struct pml_request *request = transfer_find(peer, header->recv_id, PML_RECEIVING);
    if (request->rdma)
        pml_protocol_error(peer, "data that was not asked for");
    size_t accepted = pml_accepted_size(request);
    if (size > accepted - request->moved || header->address > accepted - size)
        pml_protocol_error(peer, "data beyond the end of its message");
    return request;
}

void *pml_transfer_place(opal_proc from, const void *header, size_t header_size, size_t payload_size)
{
    const struct pml_peer *peer = pml_peer(from);
    const struct wire_control *data = header;
    if (header_size != sizeof *data || data->type != WIRE_DATA)
        pml_protocol_error(peer, "a malformed header");
    const struct pml_request *request = receive_of(peer, data, payload_size);
    if (!convertor_is_direct(&request->data))
        pml_protocol_error(peer, "data in place for a buffer that is not one block");
    return request->data.base + data->address;
}

/* A message that the cache cannot hold goes past it: 64 MiB then takes 20% less time on an AMD EPYC. */
static void store_data(struct pml_request *request, size_t offset, size_t size, const void *payload)
{
    bool direct = convertor_is_direct(&request->data);
    if (direct && payload == request->data.base + offset)
        return;
    if (direct && request->message_size >= SMALLEST_UNCACHED)
        opal_copy_past_cache(request->data.base + offset, payload, size);
    else
        pml_store(request, offset, size, payload);
}

void pml_transfer_deliver(struct pml_peer *peer, const struct wire_control *header, const void *payload,
                          size_t payload_size)
{
    if ((header->type == WIRE_HELP || header->type == WIRE_HELPED) && !peer->btl->get)
        pml_protocol_error(peer, "a packet for direct access, which is not possible");
    if (header->type != WIRE_DATA && header->type != WIRE_HELPED && header->type != WIRE_LOST) {
        deliver_to_sender(transfer_find(peer, header->send_id, PML_OFFERED), header);
        return;
    }
    size_t size = header->type == WIRE_DATA ? payload_size : header->size;
    struct pml_request *request = receive_of(peer, header, size);
    if (header->type == WIRE_HELPED) {
        add_share(request, (struct share){size, header->failed});
        return;
    }
    if (OPAL_UNLIKELY(header->type == WIRE_LOST))
        request->fault = opal_cuda_remote_fault(header->failed);
    else
        store_data(request, header->address, size, payload);
    peer->paused_until = 0;
    request->moved += size;
    if (request->moved == pml_accepted_size(request))
        pml_transfer_finish(request);
}
