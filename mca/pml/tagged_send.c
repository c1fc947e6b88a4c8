/* Tagged sends. Every one passes through the MTL's matcher, which keeps MPI's order.
 *
 * With credit:          message =>                                        later  <- CREDIT
 * The same, tracked:    message =>   EAGER ->
 * Otherwise:            OFFER ->     empty message =>    <- PULL    bulk transfer =>, or DATA ->
 *
 * => is the matcher and -> the channel. A message that comes with a header carries a ticket for it. Credit
 * pays for all of a message, since some providers keep an unexpected one whole, whatever its size. */
#include "mca/pml/tagged.h"
#include "opal/pool.h"

static struct opal_pool pool = OPAL_POOL_INIT(struct pml_parcel);
static struct opal_list parcels = OPAL_LIST_INIT(parcels);

/* ---- Parcels ---- */

struct pml_parcel *pml_parcel_new(struct pml_request *request, void done(struct mtl_operation *))
{
    struct pml_parcel *parcel = opal_pool_take(&pool);
    struct mtl_operation *operation = &parcel->operation;
    operation->done = done;
    operation->base = NULL;
    operation->size = 0;
    operation->on_device = false;
    operation->ticket = 0;
    parcel->request = request;
    parcel->message = NULL;
    parcel->copy = NULL;
    parcel->cancellable = parcel->bulk = false;
    opal_list_append(&parcels, &parcel->link);
    return parcel;
}

void pml_parcel_free(struct pml_parcel *parcel)
{
    opal_list_remove(&parcel->link);
    free(parcel->copy);
    opal_pool_give(&pool, parcel);
}

void pml_parcels_drop(void)
{
    OPAL_LIST_EACH (link, &parcels) {
        struct pml_parcel *parcel = OPAL_CONTAINER_OF(link, struct pml_parcel, link);
        if (parcel->message && parcel->request) /* otherwise it was in the queue */
            pml_message_free(parcel->message);
        pml_parcel_free(parcel);
    }
}

void pml_tagged_each(pml_visit_fn *visit, const void *argument)
{
    OPAL_LIST_EACH (link, &parcels) {
        const struct pml_parcel *parcel = OPAL_CONTAINER_OF(link, struct pml_parcel, link);
        if (parcel->request && !parcel->bulk)
            visit(parcel->request, argument);
    }
}

bool pml_tagged_can_use(const struct convertor *data)
{
    return !data->type &&
           (!data->needs_staging || (pml_mtl->takes_devices && !opal_cuda_place_fault(data->place)));
}

/* The network is not ordered with the application's default stream. */
static bool device_settles(opal_cuda_place place)
{
    struct opal_cuda_job *job = opal_cuda_job_new(place, OPAL_CUDA_OUT, 0);
    opal_cuda_job_submit(job);
    return !opal_cuda_job_end(job);
}

bool pml_parcel_aim(struct pml_parcel *parcel, size_t size)
{
    const struct convertor *data = &parcel->request->data;
    if (!pml_tagged_can_use(data) || (OPAL_UNLIKELY(data->needs_staging) && !device_settles(data->place)))
        return false;
    parcel->operation.base = data->base;
    parcel->operation.size = size;
    parcel->operation.on_device = data->needs_staging;
    if (data->needs_staging)
        parcel->operation.device = opal_cuda_ordinal(data->place);
    return true;
}

/* ---- Sends ---- */

static struct mtl_envelope envelope_of(const struct pml_request *request)
{
    struct pml_key key = request->entry.key;
    return (struct mtl_envelope){key.context, key.source, key.tag};
}

bool pml_tagged_send_now(struct pml_peer *peer, uint32_t context, int source, int tag, const void *bytes,
                         size_t size)
{
    if (size > pml_mtl->largest_injected || size > peer->tagged_limit || !pml_has_credit(peer, size) ||
        !pml_tagged_fits(&(struct pml_key){context, source, tag}) || !opal_list_empty(&peer->sends) ||
        !pml_mtl->inject(peer->endpoint, &(struct mtl_envelope){context, source, tag}, 0, bytes, size))
        return false;
    pml_spend_credit(peer, size);
    return true;
}

static void on_sent(struct mtl_operation *operation)
{
    struct pml_request *request = pml_parcel_of(operation)->request;
    pml_parcel_free(pml_parcel_of(operation));
    request->peer->handed_sends--;
    pml_request_finish(request);
}

/* Packs a message that is not worth a round trip. */
static bool pack(struct pml_parcel *parcel)
{
    struct pml_request *request = parcel->request;
    if (request->data.size > pml_eager_max)
        return false;
    parcel->operation.size = request->data.size;
    parcel->operation.base = parcel->copy = opal_alloc(request->data.size + 1);
    parcel->operation.on_device = false;
    request->fault = convertor_pack(&request->data, 0, request->data.size, parcel->copy);
    return !request->fault;
}

/* Sets the request's state if the message has left. */
OPAL_INLINE enum mtl_answer send_parcel(struct pml_parcel *parcel)
{
    struct pml_request *request = parcel->request;
    struct mtl_operation *operation = &parcel->operation;
    struct btl_endpoint *endpoint = request->peer->endpoint;
    if (operation->size <= pml_mtl->largest_injected && !operation->on_device) {
        if (!pml_mtl->inject(endpoint, &operation->envelope, operation->ticket, operation->base,
                             operation->size))
            return MTL_RETRY;
        request->state = PML_SENDING;
        return MTL_POSTED;
    }
    enum mtl_answer answer = pml_mtl->send(endpoint, operation);
    if (answer == MTL_POSTED) {
        request->state = PML_HANDED;
        request->peer->handed_sends++;
    }
    return answer;
}

static enum mtl_answer send_whole(struct pml_request *request)
{
    struct pml_peer *peer = request->peer;
    struct wire_message header = {.type = WIRE_EAGER,
                                  .receipt = pml_receipt_of(request),
                                  .envelope = request->entry.key,
                                  .size = request->data.size};
    struct pml_parcel *parcel = peer->parcel ?: pml_parcel_new(request, on_sent);
    parcel->operation.envelope = envelope_of(request);
    parcel->operation.ticket = pml_ticket_of(&header);
    enum mtl_answer answer =
        peer->parcel || pml_parcel_aim(parcel, header.size) ? send_parcel(parcel) : MTL_REFUSED;
    if (answer == MTL_REFUSED && !parcel->copy && pack(parcel))
        answer = send_parcel(parcel);
    peer->parcel = answer == MTL_RETRY ? parcel : NULL;
    if (answer == MTL_REFUSED || request->state == PML_SENDING)
        pml_parcel_free(parcel);
    if (answer == MTL_POSTED) {
        pml_spend_credit(peer, header.size);
        if (header.receipt)
            pml_send_control(peer, &(union wire_header){.message = header});
    }
    return answer;
}

bool pml_tagged_push(struct pml_request *request)
{
    struct pml_peer *peer = request->peer;
    size_t size = request->data.size;
    /* The receiver can claim nothing more while it has a ticket without its header. */
    if (!opal_list_empty(&peer->controls))
        return false;
    if (request->state == PML_QUEUED) {
        bool may_be_eager = !(request->flags & PML_SYNCHRONOUS) && size <= peer->tagged_limit;
        /* While earlier sends are still leaving, waiting for their credit costs less than an offer. */
        if (may_be_eager && !pml_has_credit(peer, size) && peer->handed_sends)
            return false;
        if (may_be_eager && pml_has_credit(peer, size)) {
            enum mtl_answer answer = send_whole(request);
            if (answer != MTL_REFUSED)
                return answer == MTL_POSTED;
        }
        if (peer->offers_in_matcher == PML_MOST_OFFERS_IN_MATCHER)
            return false;
        peer->offers_in_matcher++;
        union wire_header offer;
        pml_offer_make(request, &offer.message);
        pml_send_control(peer, &offer);
    }
    struct mtl_envelope envelope = envelope_of(request);
    uint32_t ticket = pml_ticket_of(&(struct wire_message){.type = WIRE_OFFER, .send_id = request->id});
    return opal_list_empty(&peer->controls) && pml_mtl->inject(peer->endpoint, &envelope, ticket, NULL, 0);
}

void pml_tagged_withdraw(struct pml_peer *peer)
{
    if (peer->parcel)
        pml_parcel_free(peer->parcel);
    peer->parcel = NULL;
}

static void on_bulk_sent(struct mtl_operation *operation)
{
    struct pml_request *request = pml_parcel_of(operation)->request;
    pml_parcel_free(pml_parcel_of(operation));
    if (request)
        pml_transfer_finish(request);
}

void pml_tagged_send_pulled(struct pml_request *request, uint32_t ticket)
{
    struct btl_endpoint *endpoint = request->peer->endpoint;
    struct pml_parcel *parcel = pml_parcel_new(request, on_bulk_sent);
    parcel->operation.ticket = ticket;
    parcel->bulk = true;
    if (!request->fault && pml_parcel_aim(parcel, request->message_size) &&
        pml_mtl->send_bulk(endpoint, &parcel->operation) == MTL_POSTED)
        return;
    /* An empty transfer uses up the receive that waits. */
    parcel->request = NULL;
    parcel->operation.size = 0;
    parcel->operation.on_device = false;
    pml_mtl->send_bulk(endpoint, &parcel->operation);
    pml_send_stream(request);
}
