/* Receiving and keeping notices. */
#include "ompi/coll/notice.h"

#include "mca/pml/pml.h"

struct kept_notice {
    struct opal_list link;
    struct coll_notice notice;
    struct pml_request transfer;
};

struct opal_list coll_notices = OPAL_LIST_INIT(coll_notices);

const struct coll_notice *coll_notice_find(uint32_t context_id, int tag)
{
    OPAL_LIST_EACH (link, &coll_notices) {
        const struct coll_notice *notice = &OPAL_CONTAINER_OF(link, struct kept_notice, link)->notice;
        if (notice->context_id == context_id && notice->tag == tag)
            return notice;
    }
    return NULL;
}

void coll_notices_drop(uint32_t context_id)
{
    OPAL_LIST_EACH (link, &coll_notices) {
        struct kept_notice *kept = OPAL_CONTAINER_OF(link, struct kept_notice, link);
        if (kept->notice.context_id == context_id) {
            opal_list_remove(link);
            free(kept);
        }
    }
}

/* Several members may find the same disagreement. The first notice is enough. */
static void on_received(struct pml_request *transfer)
{
    struct kept_notice *kept = OPAL_CONTAINER_OF(transfer, struct kept_notice, transfer);
    if (coll_notice_find(kept->notice.context_id, kept->notice.tag)) {
        free(kept);
        return;
    }
    opal_list_append(&coll_notices, &kept->link);
    sched_on_notice(&kept->notice);
    opal_wake_threads();
}

static bool claim_notices(OPAL_UNUSED struct opal_poller *self)
{
    struct pml_envelope pattern = {PML_NOTICE_CONTEXT, MPI_ANY_SOURCE, MPI_ANY_TAG};
    for (struct pml_message *message; (message = pml_claim(pattern, &(struct pml_probe){0}));) {
        struct kept_notice *kept = opal_alloc_zeroed(1, sizeof *kept);
        kept->transfer.data = convertor_of_bytes(&kept->notice, sizeof kept->notice);
        kept->transfer.on_done = on_received;
        pml_recv_claimed(&kept->transfer, message);
    }
    opal_poller_disable(pml_notice_poller);
    return true;
}

__attribute__((constructor)) static void listen_for_notices(void)
{
    static struct opal_poller poller = {.poll = claim_notices};
    pml_notice_poller = &poller;
}
