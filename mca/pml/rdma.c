/* The rendezvous by RDMA: the sender registers its buffer and offers the key, and the receiver reads straight
 * into its own. If either side cannot register, the message is pulled through the transport's packets. */
#include "datatype/pipeline.h"
#include "mca/pml/tagged.h"
#include "opal/counter.h"

OPAL_COUNTER(pml_rdma_bytes, "Bytes that this process read from a sender's buffer by RDMA");

/* A request's registered buffer. */
struct pml_rdma {
    struct opal_list link;
    struct pml_request *request;
    struct wire_region offered; /* by this process, or to it */
    struct btl_operation read;  /* a send uses only its `region` */
    bool finished;
};

/* Receives are `due` when their read is still to start, or has ended. */
static struct opal_list due = OPAL_LIST_INIT(due), others = OPAL_LIST_INIT(others);
static bool due_poll(void);
static struct opal_poller poller = {.poll = due_poll, .silent = true};

static void move_to(struct opal_list *list, struct pml_rdma *rdma)
{
    opal_list_remove(&rdma->link);
    opal_list_append(list, &rdma->link);
    if (list == &due)
        opal_poller_enable(&poller);
}

static bool is_eligible(const struct pml_request *request)
{
    const struct convertor *data = &request->data;
    bool on_device = data->copy == convertor_device_copy && !opal_cuda_place_fault(data->place);
    /* Messages over an MTL promise to register nothing. */
    bool over_mtl = pml_mtl && request->peer->btl == &pml_mtl->channel;
    return request->peer->btl->rdma && !over_mtl && !data->type && (!data->needs_staging || on_device) &&
           !request->fault;
}

static bool acquire(struct pml_request *request, size_t size, enum btl_access access)
{
    struct pml_rdma made = {.request = request, .offered.address = (uintptr_t)request->data.base};
    if (!is_eligible(request) ||
        request->peer->btl->rdma->acquire(request->data.base, size, access, request->data.needs_staging,
                                          &made.read.region, &made.offered.key) != MPI_SUCCESS)
        return false;
    request->rdma = memcpy(opal_alloc(sizeof made), &made, sizeof made);
    opal_list_append(&others, &request->rdma->link);
    return true;
}

void pml_rdma_release(struct pml_request *request)
{
    struct pml_rdma *rdma = request->rdma;
    if (!rdma)
        return;
    request->peer->btl->rdma->release(rdma->read.region);
    opal_list_remove(&rdma->link);
    free(rdma);
    request->rdma = NULL;
}

/* The adapter must not touch device memory before the application's earlier work on it has finished. */
static bool is_settled(struct pml_request *request)
{
    return !request->data.needs_staging || pml_staged_settled(request);
}

/* ---- Sends ---- */

bool pml_rdma_expose(struct pml_request *request, struct wire_region *region, size_t *region_size)
{
    if (!request->rdma && !request->direct_failed)
        request->direct_failed = !pml_is_worth_rdma(request->data.size) ||
                                 request->peer->btl->fragment_size[BTL_ORDERED] < sizeof *region ||
                                 !acquire(request, request->data.size, BTL_SOURCE);
    if (!request->rdma)
        return true;
    if (!is_settled(request)) {
        if (request->fault)
            pml_rdma_release(request);
        return false;
    }
    *region = request->rdma->offered;
    *region_size = sizeof *region;
    return true;
}

/* ---- Receives ---- */

/* The answer waits for the poller, because this may not call the transport. */
static void read_done(struct btl_operation *read)
{
    struct pml_rdma *rdma = OPAL_CONTAINER_OF(read, struct pml_rdma, read);
    rdma->finished = true;
    opal_mark_written(read->local, read->size);
    pml_rdma_bytes.value += read->size;
    move_to(&due, rdma);
}

/* Takes a due receive one step further, if it can. */
static bool advance(struct pml_rdma *rdma)
{
    struct pml_request *request = rdma->request;
    const struct pml_peer *peer = request->peer;
    if (!rdma->finished && is_settled(request)) {
        pml_staged_close(request);
        move_to(&others, rdma);
        if (!request->fault && peer->btl->rdma->read(peer->endpoint, &rdma->read))
            return true;
        move_to(&due, rdma);
    }
    if (!rdma->finished && !request->fault)
        return false;
    pml_send_control(request->peer,
                     &(union wire_header){.control = {.type = WIRE_FINISH, .send_id = request->remote_id}});
    pml_transfer_finish(request);
    return true;
}

static bool due_poll(void)
{
    bool busy = false;
    /* Each is visited once, though it may come back to the list. */
    struct opal_list turn;
    opal_list_append(&due, &turn);
    while (due.next != &turn) {
        struct pml_rdma *rdma = OPAL_CONTAINER_OF(due.next, struct pml_rdma, link);
        move_to(&due, rdma);
        busy |= advance(rdma);
    }
    opal_list_remove(&turn);
    if (opal_list_empty(&due))
        opal_poller_disable(&poller);
    return busy;
}

bool pml_rdma_accept(struct pml_request *request, const void *payload)
{
    struct wire_region offered;
    memcpy(&offered, payload, sizeof offered);
    if (!request->peer->btl->rdma || offered.address + request->message_size < offered.address)
        pml_protocol_error(request->peer, "an offer of registered memory that cannot exist");
    if (!acquire(request, pml_accepted_size(request), BTL_TARGET))
        return false;
    struct pml_rdma *rdma = request->rdma;
    rdma->offered = offered;
    rdma->read.done = read_done;
    rdma->read.local = request->data.base;
    rdma->read.remote = offered.address;
    rdma->read.key = &rdma->offered.key;
    rdma->read.size = pml_accepted_size(request);
    move_to(&due, rdma);
    advance(rdma);
    return true;
}

/* The regions end with their transport. */
void pml_rdma_drop(void)
{
    OPAL_LIST_EACH (link, &due)
        move_to(&others, OPAL_CONTAINER_OF(link, struct pml_rdma, link));
    OPAL_LIST_EACH (link, &others)
        free(OPAL_CONTAINER_OF(link, struct pml_rdma, link));
    opal_list_init(&others);
    opal_poller_disable(&poller);
}
