/* Receiving and keeping stop messages. */
#include "ompi/coll/stop.h"

#include "mca/pml/pml.h"

struct kept_stop {
    struct opal_list link;
    struct coll_stop stop;
    struct pml_request transfer;
};

struct opal_list coll_stops = OPAL_LIST_INIT(coll_stops);

const struct coll_stop *coll_stop_find(uint32_t context_id, int tag)
{
    OPAL_LIST_EACH (link, &coll_stops) {
        const struct coll_stop *stop = &OPAL_CONTAINER_OF(link, struct kept_stop, link)->stop;
        if (stop->context_id == context_id && stop->tag == tag)
            return stop;
    }
    return NULL;
}

void coll_stops_drop(uint32_t context_id)
{
    OPAL_LIST_EACH (link, &coll_stops) {
        struct kept_stop *kept = OPAL_CONTAINER_OF(link, struct kept_stop, link);
        if (kept->stop.context_id == context_id) {
            opal_list_remove(link);
            free(kept);
        }
    }
}

/* Several members may find the same disagreement. The first stop message is enough. */
static void on_received(struct pml_request *transfer)
{
    struct kept_stop *kept = OPAL_CONTAINER_OF(transfer, struct kept_stop, transfer);
    if (coll_stop_find(kept->stop.context_id, kept->stop.tag)) {
        free(kept);
        return;
    }
    opal_list_append(&coll_stops, &kept->link);
    sched_on_stop_message(&kept->stop);
    opal_wake_threads();
}

static bool claim_stops(OPAL_UNUSED struct opal_poller *self)
{
    struct pml_envelope pattern = {PML_STOP_CONTEXT, MPI_ANY_SOURCE, MPI_ANY_TAG};
    for (struct pml_message *message; (message = pml_claim(pattern, &(struct pml_probe){0}));) {
        struct kept_stop *kept = opal_alloc_zeroed(1, sizeof *kept);
        kept->transfer.data = convertor_of_bytes(&kept->stop, sizeof kept->stop);
        kept->transfer.on_done = on_received;
        pml_recv_claimed(&kept->transfer, message);
    }
    opal_poller_disable(pml_stop_poller);
    return true;
}

__attribute__((constructor)) static void listen_for_stops(void)
{
    static struct opal_poller poller = {.poll = claim_stops};
    pml_stop_poller = &poller;
}
