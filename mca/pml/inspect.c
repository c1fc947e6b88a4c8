/* The PML's state, for reports. */
#include "mca/pml/tagged.h"

opal_describe_fn *pml_describer;
const char *const pml_protocol_names[PML_PROTOCOLS] = {"eager", "rendezvous"};
struct pml_traffic *pml_traffics;

void pml_describe(const void *request)
{
    pml_describer(request);
}

void pml_each_pending(pml_visit_fn *visit, const void *argument)
{
    match_each_posted(&pml_shard.match, visit, argument);
    pml_transfers_each(&pml_shard, visit, argument);
    pml_tagged_each(&pml_shard, visit, argument);
}

static void check_unmatched(const struct pml_request *request, const void *at_rest)
{
    *(bool *)at_rest &= request->state == PML_OFFERED;
}

bool pml_at_rest(void)
{
    bool at_rest = true;
    pml_transfers_each(&pml_shard, check_unmatched, &at_rest);
    return at_rest;
}

bool pml_lacks_budget(const struct pml_request *send)
{
    return send->state == PML_OFFERED && send->flags & PML_BUFFERABLE;
}

opal_proc pml_request_proc(const struct pml_request *request)
{
    return request->peer->proc;
}

void pml_each_unexpected(void visit(opal_proc from, struct pml_envelope envelope, void *argument),
                         void *argument)
{
    OPAL_LIST_EACH (link, &pml_shard.match.unexpected) {
        const struct pml_message *message = OPAL_CONTAINER_OF(link, struct pml_message, link);
        visit(message->peer->proc, message->arrival.envelope, argument);
    }
}

static void declare(struct opal_counter *counter, const char *transport, enum pml_protocol protocol,
                    const char *unit)
{
    counter->name = opal_format("pml_%s_%s_%s", transport, pml_protocol_names[protocol], unit);
    counter->help = opal_format("Total %s that this process sent over %s by the %s protocol", unit, transport,
                                pml_protocol_names[protocol]);
    opal_counter_declare(counter);
}

struct pml_traffic *pml_traffic_of(const char *transport)
{
    struct pml_traffic **place = &pml_traffics;
    while (*place && strcmp((*place)->transport, transport) != 0)
        place = &(*place)->next;
    if (*place)
        return *place;
    struct pml_traffic *traffic = *place = opal_alloc_zeroed(1, sizeof *traffic);
    traffic->transport = opal_strdup(transport);
    for (enum pml_protocol protocol = 0; protocol < PML_PROTOCOLS; protocol++) {
        declare(&traffic->by[protocol].messages, transport, protocol, "messages");
        declare(&traffic->by[protocol].bytes, transport, protocol, "bytes");
    }
    return traffic;
}
