/* Opening the transports, and choosing the route to each peer. */
#include "mca/pml/peer.h"

#include "opal/param.h"

#include <stdio.h>

OPAL_PARAM_TEXT(btl, "", "Transports to use, as in self,sm, or to avoid, as in ^sm; all if empty");
OPAL_PARAM_SIZE(pml_eager_limit, 64 << 10, 0, PML_LARGEST_EAGER,
                "Largest message that is sent before it is matched");
OPAL_PARAM_SIZE(pml_unexpected_budget, 64 << 20, 0, INT64_C(1) << 40,
                "Memory that a process may spend on the data of messages that arrive before their receives");

struct pml_peer **pml_peers;
size_t pml_eager_max, pml_credit_window;

/* Every BTL, best first. */
static struct transport {
    const struct btl *btl;
    char *unused_because; /* NULL if it is open */
} * transports;
static size_t transport_count;

/* Whether the open transports leave out any process that this one could reach. */
static bool is_needed(const struct btl *module)
{
    if (module->reach == BTL_REACHES_SELF)
        return true;
    bool other_nodes = opal_job.local_size != opal_job.size, neighbours = opal_job.local_size != 1;
    for (const struct transport *better = transports; better->btl != module; better++)
        if (!better->unused_because && better->btl->reach == BTL_REACHES_NODE)
            neighbours = false;
    return neighbours || (other_nodes && module->reach == BTL_REACHES_NETWORK);
}

static int open_transport(const struct btl *module, struct transport *transport)
{
    *transport = (struct transport){.btl = module};
    enum opal_selection selection = opal_component_selection(&module->component, btl);
    if (selection == OPAL_EXCLUDED) {
        transport->unused_because = opal_strdup("excluded by parameter btl");
        return MPI_SUCCESS;
    }
    if (!is_needed(module)) {
        transport->unused_because = opal_strdup("not needed in this job");
        return MPI_SUCCESS;
    }
    static const struct btl_host host = {pml_deliver, pml_transfer_place, pml_transfer_sent};
    int error = module->open(&host);
    if (error == MPI_SUCCESS)
        return MPI_SUCCESS;
    transport->unused_because = opal_strdup(opal_error_text());
    module->close();
    if (selection == OPAL_REQUIRED || error == MPI_ERR_ARG)
        return OPAL_ERROR(error, "transport %s cannot start: %s", module->component.name,
                          transport->unused_because);
    return MPI_SUCCESS;
}

int pml_init(void)
{
    pml_eager_max = pml_eager_limit;
    pml_credit_window = pml_unexpected_budget / (size_t)opal_job.size;
    pml_peers = opal_alloc_zeroed((size_t)opal_job.size, sizeof(struct pml_peer *));
    OPAL_TRY(opal_component_check_list("btl", btl));
    for (struct opal_component *each = opal_components(); each; each = each->next) {
        if (strcmp(each->framework, "btl") != 0)
            continue;
        transports = opal_resize(transports, transport_count + 1, sizeof *transports);
        OPAL_TRY(
            open_transport(OPAL_CONTAINER_OF(each, struct btl, component), &transports[transport_count++]));
    }
    return MPI_SUCCESS;
}

void pml_finalize(void)
{
    pml_recv_drop_unexpected();
    pml_transfers_drop();
    for (opal_proc proc = 0; proc < opal_job.size; proc++) {
        if (pml_peers[proc])
            pml_send_drop_backlog(pml_peers[proc]);
        free(pml_peers[proc]);
    }
    /* Backwards, because a transport's thread may ring a doorbell that lies in an earlier one's memory. */
    for (size_t i = transport_count; i-- > 0;) {
        if (!transports[i].unused_because)
            transports[i].btl->close();
        free(transports[i].unused_because);
    }
    free(pml_peers);
    free(transports);
    pml_peers = NULL;
    transports = NULL;
    transport_count = 0;
}

static const struct btl *choose_route(opal_proc proc, struct btl_endpoint **endpoint)
{
    char refusals[768] = "";
    for (size_t i = 0; i < transport_count; i++) {
        const struct transport *transport = &transports[i];
        if (!transport->unused_because && transport->btl->connect(proc, endpoint) == MPI_SUCCESS)
            return transport->btl;
        size_t used = strlen(refusals);
        snprintf(refusals + used, sizeof refusals - used, "%s%s: %s", used ? "; " : "",
                 transport->btl->component.name,
                 transport->unused_because ? transport->unused_because : opal_error_text());
    }
    opal_fatal("no transport reaches rank %d on %s (%s)", proc, opal_proc_host(proc), refusals);
}

struct pml_peer *pml_peer_connect(opal_proc proc)
{
    struct pml_peer *peer = opal_alloc(sizeof *peer);
    *peer = (struct pml_peer){
        .proc = proc,
        .credit = pml_credit_window,
        .sends = OPAL_LIST_INIT(peer->sends),
        .controls = OPAL_LIST_INIT(peer->controls),
        .streams = OPAL_LIST_INIT(peer->streams),
        .backlog_link = OPAL_LIST_INIT(peer->backlog_link),
    };
    peer->btl = choose_route(proc, &peer->endpoint);
    size_t plain_limit =
        peer->endpoint->doorbell ? PML_SMALLEST_STREAMED : peer->btl->fragment_size[BTL_ORDERED];
    peer->immediate_limit = OPAL_MIN(pml_eager_max, plain_limit);
    pml_peers[proc] = peer;
    return peer;
}

opal_doorbell *pml_peer_doorbell(opal_proc proc)
{
    return pml_peer(proc)->endpoint->doorbell;
}

void pml_protocol_error(const struct pml_peer *peer, const char *what)
{
    opal_fatal("rank %d sent %s over %s", peer->proc, what, peer->btl->component.name);
}
