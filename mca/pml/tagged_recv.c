/* Receives, when there are two matchers: the MTL's and the PML's own.
 *
 * A receive is handed to the MTL if only the MTL can bring its message, and can store it as it is. Any other
 * that the MTL might serve is kept: it is posted here, and so are later ones in its context, which must not
 * pass it. A poller claims the messages that the MTL could not match, and each then arrives here as if from a
 * BTL. So a receive is in one matcher only, and a message reaches a kept receive only if no older one, in
 * the MTL, wanted it.
 *
 * The poller also claims now and then when nothing is kept. That completes sends whose receives are late or
 * which were cancelled, and relieves providers that stop reading behind a few unexpected messages. */
#include "mca/pml/tagged.h"
#include "opal/counter.h"

OPAL_COUNTER(pml_mtl_receives, "Receives that were handed to the MTL's matcher");
OPAL_COUNTER(pml_mtl_claims, "Messages that were taken from the MTL, to be matched by the PML");

/* A header that has come before its message. */
struct announcement {
    struct pml_entry entry; /* its tag is the ticket */
    struct opal_list link;
    struct pml_peer *peer;
    struct wire_message header;
    bool retracted;
};

const struct mtl *pml_mtl;
bool pml_tagged_wanted;

static struct opal_list announcements = OPAL_LIST_INIT(announcements);
/* Messages that have come before their headers: those that handed receives matched, and one that was claimed.
 * While there is such a one, nothing else is claimed or handed over. */
static struct opal_list undescribed_receives = OPAL_LIST_INIT(undescribed_receives);
static struct pml_parcel *undescribed_claim;

static struct pml_key key_of(const struct mtl_operation *operation)
{
    return (struct pml_key){operation->envelope.context, operation->envelope.source, operation->envelope.tag};
}

/* A context and a source name one sender, and its tickets are distinct. */
static struct pml_key ticket_key(struct pml_key envelope, uint32_t ticket)
{
    return (struct pml_key){envelope.context, envelope.source, (int32_t)ticket};
}

static struct announcement *announcement_find(struct pml_key envelope, uint32_t ticket)
{
    struct pml_entry *entry = match_find_announced(ticket_key(envelope, ticket));
    return entry ? OPAL_CONTAINER_OF(entry, struct announcement, entry) : NULL;
}

static void announcement_free(struct announcement *announcement)
{
    match_remove_announced(&announcement->entry);
    opal_list_remove(&announcement->link);
    free(announcement);
}

static void note_offer_taken(struct pml_peer *peer)
{
    if (++peer->offers_taken < PML_MOST_OFFERS_IN_MATCHER / 2)
        return;
    pml_send_control(peer,
                     &(union wire_header){.control = {.type = WIRE_CREDIT, .send_id = peer->offers_taken}});
    peer->offers_taken = 0;
}

/* Finds the sender and the header of a message, unless the header is yet to come. */
static bool describe(const struct mtl_operation *message, struct announcement *description)
{
    if (!message->ticket) {
        description->peer = pml_peer(message->from);
        description->header = (struct wire_message){
            .type = WIRE_EAGER, .envelope = key_of(message), .size = message->message_size};
        description->retracted = false;
        return true;
    }
    struct announcement *announcement = announcement_find(key_of(message), message->ticket);
    if (!announcement)
        return false;
    *description = *announcement;
    announcement_free(announcement);
    if (description->header.type == WIRE_OFFER)
        note_offer_taken(description->peer);
    return true;
}

/* ---- Handed receives ---- */

/* The data is in the request's buffer. */
static void finish_stored(struct pml_request *request)
{
    pml_owe_credit(request->peer, request->message_size);
    pml_request_finish(request);
}

static bool finish_handed(struct pml_parcel *parcel)
{
    struct pml_request *request = parcel->request;
    struct announcement message;
    if (!describe(&parcel->operation, &message))
        return false;
    pml_parcel_free(parcel);
    pml_recv_bind(request, message.peer, &message.header);
    if (message.header.type == WIRE_OFFER)
        pml_offer_accept(request, &message.header, NULL, 0);
    else
        finish_stored(request);
    return true;
}

static void on_received(struct mtl_operation *operation)
{
    struct pml_parcel *parcel = pml_parcel_of(operation);
    struct pml_request *request = parcel->request;
    parcel->cancellable = false;
    match_posted_count.value--;
    if (operation->cancelled) {
        pml_parcel_free(parcel);
        pml_finish_cancelled(request);
    } else if (!finish_handed(parcel)) {
        opal_list_append(&undescribed_receives, &request->entry.link);
    }
}

static bool hand_over(struct pml_request *request)
{
    struct pml_key key = request->entry.key;
    struct pml_parcel *parcel = pml_parcel_new(request, on_received);
    parcel->operation.envelope = (struct mtl_envelope){key.context, key.source, key.tag};
    if (!pml_parcel_aim(parcel, OPAL_MIN(request->data.size, pml_mtl->largest_message)) ||
        pml_mtl->receive(&parcel->operation) != MTL_POSTED) {
        pml_parcel_free(parcel);
        return false;
    }
    parcel->cancellable = true;
    request->parcel = parcel;
    request->state = PML_POSTED;
    request->posting = MATCH_HANDED;
    request->cancelled = false;
    request->fault = 0;
    pml_mtl_receives.value++;
    match_posted_count.value++;
    return true;
}

void pml_recv_start_beside_mtl(struct pml_request *request, opal_proc from, uint32_t context, int source,
                               int tag)
{
    request->entry.key = (struct pml_key){context, source, tag};
    if (!pml_tagged_fits(&request->entry.key) || (from != PML_ANY_PROC && !pml_peer(from)->tagged)) {
        pml_recv_start_apart(request, context, source, tag);
        return;
    }
    if (pml_recv_unexpected(request) ||
        (from != PML_ANY_PROC && !undescribed_claim && !match_keeps(context) && hand_over(request)))
        return;
    pml_recv_post(request);
    match_keep(request);
}

void pml_tagged_cancel(struct pml_request *request)
{
    if (request->parcel->cancellable)
        pml_mtl->cancel(&request->parcel->operation);
    request->parcel->cancellable = false;
}

/* ---- Claimed messages ---- */

static void on_fetched(struct mtl_operation *operation)
{
    struct pml_request *request = pml_parcel_of(operation)->request;
    struct pml_message *message = pml_parcel_of(operation)->message;
    pml_parcel_free(pml_parcel_of(operation));
    if (message)
        pml_message_fetched(message, request);
    else if (request)
        finish_stored(request);
}

/* Fetches straight into the oldest receive for the message, if that is possible. */
static bool fetch_in_place(struct pml_parcel *parcel, const struct announcement *message)
{
    struct pml_request *request = parcel->request = match_find_posted(&message->header.envelope);
    if (request && message->header.size <= request->data.size &&
        pml_parcel_aim(parcel, message->header.size) && pml_mtl->fetch(&parcel->operation) == MTL_POSTED) {
        match_remove_posted(request);
        pml_recv_bind(request, message->peer, &message->header);
        return true;
    }
    parcel->request = NULL;
    parcel->operation.on_device = false;
    return false;
}

static bool adopt(struct pml_parcel *parcel)
{
    struct mtl_operation *operation = &parcel->operation;
    struct announcement message;
    if (!describe(operation, &message))
        return false;
    struct pml_peer *peer = message.peer;
    bool is_offer = message.header.type == WIRE_OFFER;
    if (operation->message_size != (is_offer ? 0 : message.header.size) ||
        operation->message_size > peer->credit_window)
        pml_protocol_error(peer, "a message of an impossible size");
    if (message.retracted) {
        pml_send_control(peer, &(union wire_header){
                                   .control = {.type = WIRE_CANCELLED, .send_id = message.header.send_id}});
    } else if (is_offer) {
        pml_recv_envelope(peer, &message.header, NULL, 0);
    } else if (fetch_in_place(parcel, &message)) {
        return true;
    } else {
        parcel->message = pml_message_fetching(peer, &message.header, parcel);
        operation->base = parcel->message->data;
    }
    operation->size = operation->message_size;
    if (pml_mtl->fetch(operation) != MTL_POSTED)
        opal_fatal("a message from rank %d cannot be received: %s", peer->proc, opal_error_text());
    return true;
}

static bool claim_poll(void)
{
    /* A vain claim costs about as much as three polls. */
    enum { POLLS_PER_CLAIM = 256 };
    static unsigned polls;
    if (!pml_tagged_wanted && !match_kept_receives && opal_list_empty(&announcements) &&
        ++polls % POLLS_PER_CLAIM)
        return false;
    pml_tagged_wanted = false;
    bool busy = false;
    while (!undescribed_claim) {
        struct pml_parcel *parcel = pml_parcel_new(NULL, on_fetched);
        if (!pml_mtl->claim(&parcel->operation, &busy)) {
            pml_parcel_free(parcel);
            break;
        }
        pml_mtl_claims.value++;
        undescribed_claim = adopt(parcel) ? NULL : parcel;
        busy = true;
    }
    return busy;
}

static void want_claims(void)
{
    pml_tagged_wanted = true;
}

static struct opal_poller poller = {
    .poll = claim_poll, .before_sleep = want_claims, .at_rest = opal_always_at_rest, .costly = true};

/* ---- Headers ---- */

void pml_tagged_announce(struct pml_peer *peer, const struct wire_message *header)
{
    if (header->type == WIRE_SPOILED || !pml_ticket_of(header))
        pml_protocol_error(peer, "an impossible envelope");
    struct announcement *announcement = opal_alloc(sizeof *announcement);
    *announcement = (struct announcement){
        .entry.key = ticket_key(header->envelope, pml_ticket_of(header)), .peer = peer, .header = *header};
    match_add_announced(&announcement->entry);
    opal_list_append(&announcements, &announcement->link);

    if (undescribed_claim && adopt(undescribed_claim)) {
        undescribed_claim = NULL;
        pml_tagged_wanted = true;
        return;
    }
    OPAL_LIST_EACH (link, &undescribed_receives) {
        struct pml_parcel *parcel = OPAL_CONTAINER_OF(link, struct pml_request, entry.link)->parcel;
        if (announcement_find(key_of(&parcel->operation), parcel->operation.ticket)) {
            opal_list_remove(link);
            finish_handed(parcel);
            return;
        }
    }
}

void pml_tagged_retract(const struct wire_message *cancel)
{
    uint32_t ticket = pml_ticket_of(&(struct wire_message){.type = WIRE_OFFER, .send_id = cancel->send_id});
    struct announcement *announcement = announcement_find(cancel->envelope, ticket);
    if (announcement)
        announcement->retracted = true;
}

/* ---- The data of offers ---- */

static void on_bulk_received(struct mtl_operation *operation)
{
    struct pml_request *request = pml_parcel_of(operation)->request;
    size_t size = operation->message_size;
    pml_parcel_free(pml_parcel_of(operation));
    if (size == 0) /* DATA comes instead, and may have finished the request */
        return;
    if (size != pml_accepted_size(request))
        pml_protocol_error(request->peer, "less data than was pulled");
    pml_transfer_finish(request);
}

uint32_t pml_tagged_pull(struct pml_request *request, const struct wire_message *offer)
{
    static uint32_t ticket;
    struct pml_parcel *parcel = pml_parcel_new(request, on_bulk_received);
    parcel->operation.ticket = ticket = ticket % MTL_LARGEST_TICKET + 1;
    parcel->bulk = true;
    if (offer->address && pml_parcel_aim(parcel, pml_accepted_size(request)) &&
        pml_mtl->receive_bulk(&parcel->operation) == MTL_POSTED)
        return ticket;
    pml_parcel_free(parcel);
    return 0;
}

/* ---- Opening and closing ---- */

void pml_tagged_open(const struct mtl *mtl)
{
    pml_mtl = mtl;
    opal_poller_enable(&poller);
}

void pml_tagged_close(void)
{
    opal_poller_disable(&poller);
    OPAL_LIST_EACH (link, &announcements)
        free(OPAL_CONTAINER_OF(link, struct announcement, link));
    opal_list_init(&announcements);
    opal_list_init(&undescribed_receives);
    undescribed_claim = NULL;
    pml_parcels_drop();
    pml_mtl = NULL;
}
