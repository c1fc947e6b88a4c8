/* Messages that the provider matches.
 *
 * The usable bits of a tag, from the top:   0 | context | source | MPI's tag (31)
 * and of a bulk transfer:                   1 | 0                | ticket (31)
 * The 32 bits of CQ data:                   0 | the sender's rank in the job,  or  1 | ticket */
#include "mca/mtl/ofi/ofi.h"
#include "opal/param.h"

OPAL_PARAM_SIZE(mtl_ofi_eager_limit, 8 << 20, 0, 1 << 30,
                "Largest message that is given to the provider before it is matched, credit permitting");

enum { TAG_BITS = 31 };
static const uint32_t has_ticket = UINT32_C(1) << 31;

static unsigned context_shift;
static uint64_t bulk_bit;
/* Where the excess of a message goes, so that the provider never truncates: in 1.17, tcp and net close the
 * connection then, and in 2.x tcp reports neither the size nor the tag. NULL for EFA, which does it well. */
static char *sink;

/* What lies in `own` of an operation. */
struct __attribute__((may_alias)) transfer {
    struct ofi_work work;
    struct btl_region *region;
    size_t moved; /* by the earlier pieces of a bulk transfer */
};
static_assert(sizeof(struct transfer) <= sizeof((struct mtl_operation *)0)->own, "it fits");

static struct transfer *transfer_of(struct mtl_operation *operation)
{
    return (struct transfer *)operation->own;
}

static struct mtl_operation *operation_of(struct ofi_work *work)
{
    return OPAL_CONTAINER_OF(work, struct mtl_operation, own);
}

/* With 64 bits, the matcher serves 4,096 contexts and a million ranks. */
void ofi_tagged_open(void)
{
    unsigned bits = ofi_tag_bits(ofi.info), spare = bits - 1 - TAG_BITS, source_bits = spare * 5 / 8;
    bulk_bit = UINT64_C(1) << (bits - 1);
    context_shift = TAG_BITS + source_bits;
    ofi_mtl.contexts = UINT32_C(1) << (spare - source_bits);
    ofi_mtl.sources = INT32_C(1) << source_bits;
    /* Providers that claim no limit keep some lengths in 32 bits. */
    ofi.largest_piece = OPAL_MIN(ofi.info->ep_attr->max_msg_size, (size_t)1 << 30);
    ofi_mtl.largest_message = OPAL_MIN(ofi.largest_piece, mtl_ofi_eager_limit);
    ofi_mtl.largest_injected = OPAL_MIN(ofi.largest_piece, ofi.info->tx_attr->inject_size);
    if (!ofi_is_efa() && !ofi.registers_host && ofi.info->rx_attr->iov_limit > 1)
        sink = opal_alloc(ofi_mtl.largest_message + 1);
    ofi_mtl.takes_devices = ofi_mtl.takes_devices && ofi.info->caps & FI_HMEM;
}

void ofi_tagged_close(void)
{
    free(sink);
    sink = NULL;
}

static uint64_t tag_of(const struct mtl_envelope *envelope)
{
    return (uint64_t)envelope->context << context_shift | (uint64_t)envelope->source << TAG_BITS |
           (uint64_t)OPAL_MAX(envelope->tag, 0);
}

static uint32_t data_of(uint32_t ticket)
{
    return ticket ? has_ticket | ticket : (uint32_t)opal_job.rank;
}

static void describe(struct mtl_operation *operation, const struct fi_cq_err_entry *entry)
{
    uint32_t data = (uint32_t)entry->data;
    ofi.tally.received++;
    operation->envelope =
        (struct mtl_envelope){.context = (uint32_t)(entry->tag >> context_shift) & (ofi_mtl.contexts - 1),
                              .source = (int32_t)(entry->tag >> TAG_BITS) & (ofi_mtl.sources - 1),
                              .tag = (int32_t)(entry->tag & INT32_MAX)};
    operation->ticket = data & has_ticket ? data & ~has_ticket : 0;
    operation->from = data & has_ticket ? -1 : ofi_sender(opal_job.id, data);
    if (!operation->ticket) {
        struct ofi_peer *peer = ofi_peer(operation->from);
        peer->used = peer->was_reached = true;
    }
    /* After truncation, providers disagree on `len`. */
    operation->message_size = entry->err ? operation->size + entry->olen : entry->len;
}

/* ---- What all kinds share ---- */

static size_t piece_size(struct mtl_operation *operation)
{
    return OPAL_MIN(operation->size - transfer_of(operation)->moved, ofi.largest_piece);
}

/* Posts the next piece. The message's `data` is used only with FI_REMOTE_CQ_DATA. */
OPAL_INLINE ssize_t post_piece(struct ofi_work *work, uint64_t tag, uint64_t ignore, uint64_t flags)
{
    struct mtl_operation *operation = operation_of(work);
    const struct transfer *transfer = transfer_of(operation);
    struct iovec piece = {(void *)((uintptr_t)operation->base + transfer->moved), piece_size(operation)};
    void *descriptor = ofi_descriptor(transfer->region);
    struct fi_msg_tagged message = {.msg_iov = &piece,
                                    .desc = &descriptor,
                                    .iov_count = 1,
                                    .addr = work->peer ? work->peer->address : FI_ADDR_UNSPEC,
                                    .tag = tag,
                                    .ignore = ignore,
                                    .context = work,
                                    .data = data_of(operation->ticket)};
    return work->peer ? fi_tsendmsg(ofi.endpoint, &message, flags | FI_COMPLETION | FI_INJECT_COMPLETE)
                      : fi_trecvmsg(ofi.endpoint, &message, flags | FI_COMPLETION);
}

static void finish(struct ofi_work *work, const struct fi_cq_err_entry *entry)
{
    (void)entry;
    struct mtl_operation *operation = operation_of(work);
    ofi_region_release(transfer_of(operation)->region);
    operation->done(operation);
}

/* Leaves the context alone, which a claimed message needs. */
OPAL_INLINE enum btl_answer start(struct mtl_operation *operation, const struct ofi_kind *kind,
                                  struct ofi_peer *peer, bool may_stall)
{
    struct transfer *transfer = transfer_of(operation);
    if (!may_stall && !ofi.slots[kind->share])
        return BTL_RETRY;
    transfer->work.kind = kind;
    transfer->work.peer = peer;
    transfer->moved = 0;
    transfer->region = NULL;
    if (OPAL_UNLIKELY(operation->on_device || ofi.registers_host) &&
        ofi_region_acquire(operation->base, operation->size, peer ? BTL_SOURCE : BTL_TARGET,
                           operation->on_device ? operation->device : OFI_HOST,
                           &transfer->region) != MPI_SUCCESS)
        return BTL_REFUSED;
    if (may_stall) {
        ofi_post_or_stall(&transfer->work);
    } else if (!ofi_post(&transfer->work)) {
        ofi_region_release(transfer->region);
        return BTL_RETRY;
    }
    ofi_bytes->value += peer ? operation->size : 0;
    ofi_expect_transfer(piece_size(operation));
    return BTL_POSTED;
}

/* ---- Sends ---- */

static bool may_send(struct ofi_peer *peer)
{
    peer->used = true;
    return ofi_may_try(peer) && !peer->packet_waits;
}

bool ofi_inject(struct btl_endpoint *endpoint, const struct mtl_envelope *envelope, uint32_t ticket,
                const void *bytes, size_t size)
{
    struct ofi_peer *peer = ofi_peer_of(endpoint);
    if (!may_send(peer) || !ofi_accepted(fi_tinjectdata(ofi.endpoint, bytes, size, data_of(ticket),
                                                        peer->address, tag_of(envelope)),
                                         "a send to", peer))
        return false;
    ofi_bytes->value += size;
    ofi.tally.sent++;
    return true;
}

static ssize_t post_send(struct ofi_work *work)
{
    return post_piece(work, tag_of(&operation_of(work)->envelope), 0, FI_REMOTE_CQ_DATA);
}

enum btl_answer ofi_send(struct btl_endpoint *endpoint, struct mtl_operation *operation)
{
    static const struct ofi_kind kind = {"a send to", OFI_MESSAGES_OUT, post_send, finish, {0}};
    struct ofi_peer *peer = ofi_peer_of(endpoint);
    enum btl_answer answer = may_send(peer) ? start(operation, &kind, peer, false) : BTL_RETRY;
    ofi.tally.sent += answer == BTL_POSTED;
    return answer;
}

/* ---- Receives ---- */

static ssize_t post_receive(struct ofi_work *work)
{
    const struct mtl_operation *operation = operation_of(work);
    const struct mtl_envelope *pattern = &operation->envelope;
    uint64_t ignore = pattern->tag == MPI_ANY_TAG ? INT32_MAX : 0;
    size_t excess = ofi_mtl.largest_message - operation->size;
    if (!sink || !excess || operation->on_device)
        return post_piece(work, tag_of(pattern), ignore, 0);
    struct iovec parts[] = {{operation->base, operation->size}, {sink, excess}};
    size_t first = operation->size == 0;
    return fi_trecvv(ofi.endpoint, parts + first, (void *[]){NULL, NULL}, 2 - first, FI_ADDR_UNSPEC,
                     tag_of(pattern), ignore, work);
}

static void complete_receive(struct ofi_work *work, const struct fi_cq_err_entry *entry)
{
    struct mtl_operation *operation = operation_of(work);
    operation->cancelled = entry->err == FI_ECANCELED;
    if (!entry->err && !(entry->flags & FI_REMOTE_CQ_DATA))
        opal_fatal("libfabric's provider %s delivered a message without its CQ data",
                   ofi.info->fabric_attr->prov_name);
    if (!operation->cancelled)
        describe(operation, entry);
    finish(work, entry);
}

enum btl_answer ofi_receive(struct mtl_operation *operation)
{
    static const struct ofi_kind kind = {
        "a receive", OFI_MESSAGES_IN, post_receive, complete_receive, {FI_ECANCELED, FI_ETRUNC}};
    return start(operation, &kind, NULL, false);
}

/* Its result says nothing: EFA reports success when it finds no receive. */
void ofi_cancel(struct mtl_operation *operation)
{
    fi_cancel(&ofi.endpoint->fid, &transfer_of(operation)->work);
}

/* ---- Claims ---- */

static ssize_t post_peek(struct ofi_work *work)
{
    struct fi_msg_tagged message = {.addr = FI_ADDR_UNSPEC, .ignore = bulk_bit - 1, .context = work};
    return fi_trecvmsg(ofi.endpoint, &message, FI_PEEK | FI_CLAIM | FI_COMPLETION);
}

/* Every message has CQ data. In 1.17, efa and ofi_rxm give it to a peek without FI_REMOTE_CQ_DATA. */
static void complete_peek(struct ofi_work *work, const struct fi_cq_err_entry *entry)
{
    operation_of(work)->cancelled = entry->err;
    if (!entry->err)
        describe(operation_of(work), entry);
}

/* A peek's answer comes through the completion queue, but depends on no peer. Waiting for it here means
 * that no receive is ever posted while a message is neither the provider's nor the caller's. */
bool ofi_claim(struct mtl_operation *operation, bool *busy)
{
    static const struct ofi_kind kind = {"a probe", OFI_PEEKS, post_peek, complete_peek, {FI_ENOMSG}};
    struct ofi_work *work = &transfer_of(operation)->work;
    *work = (struct ofi_work){.kind = &kind};
    uint64_t earlier = ofi.completed;
    if (!ofi_post(work))
        return false;
    while (!ofi.slots[OFI_PEEKS])
        ofi_poll();
    *busy |= ofi.completed - earlier > 1;
    return !operation->cancelled;
}

static ssize_t post_fetch(struct ofi_work *work)
{
    return post_piece(work, tag_of(&operation_of(work)->envelope), 0, FI_CLAIM);
}

enum btl_answer ofi_fetch(struct mtl_operation *operation)
{
    static const struct ofi_kind kind = {"a receive", OFI_FETCHES, post_fetch, finish, {0}};
    return start(operation, &kind, NULL, true);
}

/* ---- Bulk transfers, in pieces that follow one another ---- */

static ssize_t post_bulk(struct ofi_work *work)
{
    return post_piece(work, bulk_bit | operation_of(work)->ticket, 0, 0);
}

static void complete_bulk(struct ofi_work *work, const struct fi_cq_err_entry *entry)
{
    struct mtl_operation *operation = operation_of(work);
    size_t expected = piece_size(operation), moved = work->peer ? expected : entry->len;
    operation->message_size = transfer_of(operation)->moved += moved;
    if (moved == expected && operation->message_size < operation->size)
        ofi_post_or_stall(work);
    else
        finish(work, entry);
}

enum btl_answer ofi_receive_bulk(struct mtl_operation *operation)
{
    static const struct ofi_kind kind = {"a receive", OFI_BULK_IN, post_bulk, complete_bulk, {0}};
    return start(operation, &kind, NULL, false);
}

enum btl_answer ofi_send_bulk(struct btl_endpoint *endpoint, struct mtl_operation *operation)
{
    static const struct ofi_kind kind = {"a send to", OFI_BULK_OUT, post_bulk, complete_bulk, {0}};
    return start(operation, &kind, ofi_peer_of(endpoint), true);
}
