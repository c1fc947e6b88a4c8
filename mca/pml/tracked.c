/* Sends whose arrival is reported. The header of such a message asks for a receipt, which is a FIN for a
 * second entry of the sender's table of transfers. */
#include "mca/pml/shard.h"

/* ---- The sender ---- */

static void report_arrival(struct pml_tracked *tracked)
{
    if (--tracked->unfinished == 0)
        tracked->on_arrived(tracked);
}

static void on_receipt(struct pml_request *receipt)
{
    report_arrival(OPAL_CONTAINER_OF(receipt, struct pml_tracked, receipt));
}

static void on_sent(struct pml_request *send)
{
    struct pml_tracked *tracked = OPAL_CONTAINER_OF(send, struct pml_tracked, send);
    tracked->on_reusable(tracked);
    if (send->cancelled)
        pml_transfer_finish(&tracked->receipt);
    report_arrival(tracked);
}

void pml_track(struct pml_tracked *tracked, opal_proc to, struct pml_envelope envelope, bool until_matched)
{
    tracked->receipt = (struct pml_request){.data = tracked->send.data,
                                            .on_done = on_receipt,
                                            .entry.envelope = envelope,
                                            .state = PML_OFFERED,
                                            .peer = pml_peer(pml_shard_of(envelope.context), to)};
    pml_transfer_add(&tracked->receipt);
    if (tracked->receipt.id >= WIRE_MOST_RECEIPTS)
        opal_fatal("more than %d sends and receives are under way at once", WIRE_MOST_RECEIPTS);
    tracked->send.receipt = wire_receipt(tracked->receipt.id, until_matched);
    tracked->send.on_done = on_sent;
    tracked->unfinished = 2;
}

/* ---- The receiver ---- */

static void on_received(struct pml_request *receive)
{
    pml_send_end(receive->peer, WIRE_FIN, wire_receipt_id(receive->receipt));
    receive->on_done = receive->own_on_done;
    if (receive->on_done)
        receive->on_done(receive);
}

void pml_receipt_owe(struct pml_request *receive, uint32_t receipt)
{
    receive->receipt = receipt;
    receive->own_on_done = receive->on_done;
    receive->on_done = on_received;
}
