/* Arrivals and receives: matching envelopes, placing eager data, and holding unexpected messages.
 *
 * Every packet is consumed when it arrives, so a full transport never blocks a message that a
 * program is waiting for. Memory is bounded by credit instead: a sender spends it on each eager
 * message, gets it back once that message is matched, and without it sends only an offer. */
#include "mca/pml/tagged.h"
#include "opal/copy.h"
#include "opal/counter.h"
#include "opal/event.h"

OPAL_EVENT(pml_unexpected, "A message arrived before its receive", "process", "tag", "bytes");
OPAL_LEVEL(pml_unexpected_messages, "Messages that have arrived and wait for their receives");
OPAL_LEVEL(pml_unexpected_bytes, "Memory now held by messages that arrived before their receives");

struct opal_poller *pml_service_poller, *pml_notice_poller;

static_assert(sizeof(struct pml_message) + MATCH_CLASSES * sizeof(struct opal_list) <= PML_MESSAGE_OVERHEAD,
              "credit pays for a message and its buckets");

static OPAL_NOINLINE void return_credit(struct pml_peer *peer)
{
    pml_send_control(peer, &(union wire_header){.control = {.type = WIRE_CREDIT, .size = peer->credit_owed}});
    peer->credit_owed = 0;
}

void pml_owe_credit(struct pml_peer *peer, size_t size)
{
    peer->credit_owed += size + PML_MESSAGE_OVERHEAD;
    if (OPAL_UNLIKELY(peer->credit_owed > peer->credit_window / 4))
        return_credit(peer);
}

/* ---- Matched receives ---- */

void pml_recv_bind(struct pml_request *request, struct pml_peer *peer, const struct wire_message *header)
{
    request->entry.key = header->envelope;
    request->message_size = header->size;
    request->state = PML_RECEIVING;
    request->peer = peer;
    request->moved = 0;
    request->pipeline = NULL;
    if (OPAL_UNLIKELY(header->receipt))
        pml_receipt_owe(request, header->receipt);
}

/* Places the next piece of an eager message. What lies beyond the buffer is dropped. */
static void fill_request(struct pml_request *request, const void *bytes, size_t size)
{
    if (request->moved < request->data.size)
        pml_store(request, request->moved, OPAL_MIN(size, request->data.size - request->moved), bytes);
    request->moved += size;
    if (request->moved < request->message_size) {
        request->peer->filling_request = request;
    } else {
        if (request->peer->filling_request == request)
            request->peer->filling_request = NULL;
        pml_data_finish(request);
    }
}

/* `bytes` is as much of an eager message as has arrived, or an offer's payload. */
static void receive(struct pml_request *request, struct pml_peer *peer, const struct wire_message *header,
                    const void *bytes, size_t size)
{
    pml_recv_bind(request, peer, header);
    if (header->type == WIRE_OFFER) {
        pml_offer_accept(request, header, bytes, size);
    } else if (OPAL_UNLIKELY(header->type == WIRE_SPOILED)) {
        request->fault = opal_cuda_remote_fault(header->send_id);
        pml_request_finish(request);
    } else {
        fill_request(request, bytes, size);
        pml_owe_credit(peer, header->size);
    }
}

/* ---- Unexpected messages ---- */

static size_t footprint(const struct wire_message *header, size_t arrived)
{
    return sizeof(struct pml_message) + (header->type == WIRE_EAGER ? header->size : arrived);
}

/* All of an eager message is here, and no receive has it. */
static void note_delivery(struct pml_message *message)
{
    if (OPAL_UNLIKELY(message->header.receipt) && !(message->header.receipt & WIRE_UNTIL_MATCHED)) {
        pml_receipt_send(message->peer, message->header.receipt);
        message->header.receipt = 0;
    }
}

static void fill_message(struct pml_message *message, const void *bytes, size_t size)
{
    opal_copy(message->data + message->arrived, bytes, size);
    message->arrived += size;
    message->peer->filling_message = message->arrived < message->header.size ? message : NULL;
    if (!message->peer->filling_message)
        note_delivery(message);
}

static struct pml_message *message_new(struct pml_peer *peer, const struct wire_message *header, size_t size)
{
    struct pml_message *message = opal_alloc(footprint(header, size));
    pml_unexpected_bytes.value += footprint(header, size);
    pml_unexpected_messages.value++;
    message->peer = peer;
    message->header = *header;
    message->arrived = 0;
    message->parcel = NULL;
    return message;
}

static void enqueue(struct pml_message *message)
{
    const struct wire_message *header = &message->header;
    OPAL_EVENT_RAISE(pml_unexpected, message->peer->proc, header->envelope.tag, (int64_t)header->size);
    match_add_unexpected(message);
    if (header->envelope.context == PML_SERVICE_CONTEXT && pml_service_poller)
        opal_poller_enable(pml_service_poller);
    if (header->envelope.context == PML_NOTICE_CONTEXT && pml_notice_poller)
        opal_poller_enable(pml_notice_poller);
    opal_wake_threads();
}

static void hold(struct pml_peer *peer, const struct wire_message *header, const void *bytes, size_t size)
{
    struct pml_message *message = message_new(peer, header, size);
    if (header->type == WIRE_EAGER) {
        fill_message(message, bytes, size);
    } else {
        opal_copy(message->data, bytes, size);
        message->arrived = size;
    }
    enqueue(message);
}

void pml_message_free(struct pml_message *message)
{
    pml_unexpected_bytes.value -= footprint(&message->header, message->arrived);
    pml_unexpected_messages.value--;
    free(message);
}

static void discard(struct pml_message *message)
{
    match_remove_unexpected(message);
    pml_message_free(message);
}

/* The oldest match that `confirm` accepts. Those that it rejects were cancelled, and are dropped. */
static struct pml_message *find_live(const struct pml_key *pattern,
                                     bool confirm(const struct pml_peer *, const struct wire_message *))
{
    struct pml_message *message;
    while ((message = match_find_unexpected(pattern)) && message->header.type == WIRE_OFFER &&
           !confirm(message->peer, &message->header))
        discard(message);
    return message;
}

static bool describe(const struct pml_message *message, struct pml_probe *found)
{
    if (message)
        *found = (struct pml_probe){message->header.envelope, message->header.size};
    else
        pml_tagged_wanted = true; /* it may be in the MTL */
    return message;
}

bool pml_probe(struct pml_key pattern, struct pml_probe *found)
{
    const struct pml_message *message = find_live(&pattern, pml_offer_stands);
    return describe(message, found);
}

static struct pml_message *claim(const struct pml_key *pattern)
{
    struct pml_message *message = find_live(pattern, pml_offer_take);
    if (message)
        match_remove_unexpected(message);
    return message;
}

struct pml_message *pml_claim(struct pml_key pattern, struct pml_probe *found)
{
    struct pml_message *message = claim(&pattern);
    return describe(message, found) ? message : NULL;
}

static void await_fetch(struct pml_request *request, const struct pml_message *message)
{
    request->entry.key = message->header.envelope;
    request->state = PML_RECEIVING;
    request->peer = message->peer;
    message->parcel->request = request;
}

void pml_recv_claimed(struct pml_request *request, struct pml_message *message)
{
    request->cancelled = false;
    request->fault = 0;
    if (OPAL_UNLIKELY(message->parcel)) {
        await_fetch(request, message);
        return;
    }
    if (message->peer->filling_message == message)
        message->peer->filling_message = NULL; /* the rest goes straight to the request */
    receive(request, message->peer, &message->header, message->data, message->arrived);
    pml_message_free(message);
}

struct pml_message *pml_message_fetching(struct pml_peer *peer, const struct wire_message *header,
                                         struct pml_parcel *parcel)
{
    struct pml_message *message = message_new(peer, header, 0);
    message->parcel = parcel;
    struct pml_request *request = match_find_posted(&header->envelope);
    if (request) {
        match_remove_posted(request);
        await_fetch(request, message);
    } else {
        enqueue(message);
    }
    return message;
}

void pml_message_fetched(struct pml_message *message, struct pml_request *request)
{
    message->parcel = NULL;
    message->arrived = message->header.size;
    if (request)
        pml_recv_claimed(request, message);
    else
        note_delivery(message);
}

void pml_recv_post(struct pml_request *request)
{
    request->state = PML_POSTED;
    request->cancelled = false;
    request->fault = 0;
    match_post(request);
}

bool pml_recv_unexpected(struct pml_request *request)
{
    struct pml_message *message = claim(&request->entry.key);
    if (message)
        pml_recv_claimed(request, message);
    return message;
}

static OPAL_NOINLINE void receive_or_post(struct pml_request *request)
{
    if (!pml_recv_unexpected(request))
        pml_recv_post(request);
}

void pml_recv_start_apart(struct pml_request *request, uint32_t context, int source, int tag)
{
    request->entry.key = (struct pml_key){context, source, tag};
    if (opal_list_empty(&match_unexpected))
        pml_recv_post(request);
    else
        receive_or_post(request);
}

bool pml_context_has_messages(uint32_t context)
{
    return pml_probe((struct pml_key){context, MPI_ANY_SOURCE, MPI_ANY_TAG}, &(struct pml_probe){0});
}

void pml_recv_drop_unexpected(void)
{
    OPAL_LIST_EACH (link, &match_unexpected)
        discard(OPAL_CONTAINER_OF(link, struct pml_message, link));
    match_reset();
}

/* ---- Arrivals ---- */

void pml_recv_envelope(struct pml_peer *peer, const struct wire_message *header, const void *payload,
                       size_t size)
{
    if (peer->filling_request || peer->filling_message)
        pml_protocol_error(peer, "a message inside another");
    bool fits = header->type == WIRE_EAGER ? size <= header->size && header->size <= PML_LARGEST_EAGER
                                           : size == 0 || size == sizeof(struct opal_cuda_share) ||
                                                 size == sizeof(struct wire_region);
    if (header->envelope.source < 0 || header->envelope.tag < 0 || !fits)
        pml_protocol_error(peer, "an impossible envelope");
    struct pml_request *request = match_find_posted(&header->envelope);
    if (!request) {
        hold(peer, header, payload, size);
    } else if (header->type != WIRE_OFFER || pml_offer_take(peer, header)) {
        match_remove_posted(request);
        receive(request, peer, header, payload, size);
    }
}

static void on_more(struct pml_peer *peer, const void *payload, size_t size)
{
    struct pml_request *request = peer->filling_request;
    struct pml_message *message = peer->filling_message;
    if (request && size <= request->message_size - request->moved)
        fill_request(request, payload, size);
    else if (message && size <= message->header.size - message->arrived)
        fill_message(message, payload, size);
    else
        pml_protocol_error(peer, "more data than its message holds");
}

static void on_cancel(struct pml_peer *peer, const struct wire_message *cancel)
{
    struct pml_message *message = match_find_offer(peer, cancel);
    if (!message) {
        pml_tagged_retract(cancel);
        return;
    }
    discard(message);
    if (!cancel->generation)
        pml_send_control(
            peer, &(union wire_header){.control = {.type = WIRE_CANCELLED, .send_id = cancel->send_id}});
}

static OPAL_NOINLINE void dispatch(opal_proc from, const union wire_header *header, size_t header_size,
                                   const void *payload, size_t size)
{
    struct pml_peer *peer = pml_peer(from);
    if (header->type >= WIRE_TYPES || header_size != wire_header_size(header->type))
        pml_protocol_error(peer, "a malformed header");
    switch (header->type) {
    case WIRE_WHOLE:
        pml_recv_envelope(
            peer,
            &(struct wire_message){.type = WIRE_EAGER, .envelope = header->whole.envelope, .size = size},
            payload, size);
        break;
    case WIRE_EAGER:
    case WIRE_OFFER:
    case WIRE_SPOILED:
        if (pml_is_tagged(peer, &header->message.envelope))
            pml_tagged_announce(peer, &header->message);
        else
            pml_recv_envelope(peer, &header->message, payload, size);
        break;
    case WIRE_MORE:
        on_more(peer, payload, size);
        break;
    case WIRE_CANCEL:
        on_cancel(peer, &header->message);
        break;
    case WIRE_CREDIT:
        if (header->control.size > peer->credit_window - peer->credit ||
            header->control.send_id > peer->offers_in_matcher)
            pml_protocol_error(peer, "more credit than it was owed");
        peer->credit += header->control.size;
        peer->offers_in_matcher -= header->control.send_id;
        break;
    default:
        pml_transfer_deliver(peer, &header->control, payload, size);
    }
}

/* A whole message that fits a posted block of host memory is handled here, and all else by dispatch. */
void pml_deliver(opal_proc from, const void *header, size_t header_size, const void *payload,
                 size_t payload_size)
{
    const struct wire_whole *whole = header;
    struct pml_peer *peer = pml_peers[from];
    if (OPAL_LIKELY(whole->type == WIRE_WHOLE && header_size == sizeof *whole && peer &&
                    (whole->envelope.source | whole->envelope.tag) >= 0)) {
        struct pml_request *request = match_find_posted(&whole->envelope);
        if (OPAL_LIKELY(request && convertor_is_direct(&request->data) &&
                        payload_size <= request->data.size)) {
            opal_copy(request->data.base, payload, payload_size);
            match_remove_posted(request);
            request->entry.key = whole->envelope;
            request->message_size = payload_size;
            pml_request_finish(request);
            pml_owe_credit(peer, payload_size);
            return;
        }
    }
    dispatch(from, header, header_size, payload, payload_size);
}
