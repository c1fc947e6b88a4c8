/* The PML's state for each peer, and what its files share. A peer that has not been used costs one
 * null pointer. */
#pragma once

#include "mca/pml/inspect.h"
#include "mca/pml/wire.h"
#include "opal/choice.h"

struct pml_peer {
    const struct btl *btl;
    struct btl_endpoint *endpoint;
    size_t immediate_bound; /* pml_send_now writes a packet for messages below this */
    /* Flow control: what this process may still send eagerly, what it has to give back, and the whole. */
    size_t credit, credit_owed, credit_window;
    struct pml_traffic *traffic; /* of its transport */

    /* What waits for room in the transport, each in order. While any of these is not empty, the
     * peer is on the list of those with a backlog. */
    struct opal_list sends;    /* requests whose envelope or eager data has not all left */
    struct opal_list controls; /* packets with no payload */
    struct opal_list streams;  /* requests whose data the peer has pulled */
    struct opal_list backlog_link;

    /* Where MORE packets go. At most one is set. */
    struct pml_request *filling_request;
    struct pml_message *filling_message;

    /* How payloads are written into shared memory: through the cache, or past it. */
    struct opal_choice store_choice;
    /* How large messages from the peer move: by copy, or directly. It changes only while none of
     * them is under way, and the time charged to it is the time that any was. */
    struct opal_choice protocol_choice;
    size_t chosen_receives, chosen_bytes;
    size_t pulled_receives;     /* matched offers from the peer whose data is under way */
    size_t offered_sends;       /* offers to the peer whose sends are not done */
    unsigned exchange_receives; /* how many of the next are taken to be halves of exchanges */
    uint64_t chosen_since;
    uint64_t paused_until; /* 0, unless a stream has waited since the last DATA from the peer */

    char *route_text; /* if pml_explaining: the transport, and why not the others */
    opal_proc proc;
    bool direct_refused;
    bool tagged;         /* the route is the MTL, and its matcher is used */
    size_t tagged_limit; /* the largest tagged message that is sent before it is matched */
    size_t handed_sends; /* that the MTL has yet to finish */
    /* Tagged offers that the peer's MTL may still hold, and the peer's that left this one's unreported. */
    uint32_t offers_in_matcher, offers_taken;
    struct pml_parcel *parcel; /* of the oldest queued send, if the MTL had no room for it */
};

/* What an unexpected message costs in memory beside its data, and so in credit. */
enum { PML_MESSAGE_OVERHEAD = 320 };
/* Below this, writing past the cache never pays: its fence alone takes 0.3 us. */
enum { PML_SMALLEST_STREAMED = 2048 };
enum { PML_LARGEST_EAGER = 1 << 30 };

enum { PML_ROUTE_TEXT = 768 };

OPAL_INTERNAL extern bool pml_explaining;
OPAL_INTERNAL extern struct pml_peer **pml_peers;
OPAL_INTERNAL extern size_t pml_eager_max;
OPAL_INTERNAL extern size_t pml_warm_max; /* the largest message that stays in the L2 cache with its copy */

struct pml_peer *pml_peer_connect(opal_proc proc);

static inline struct pml_peer *pml_peer(opal_proc proc)
{
    return OPAL_LIKELY(pml_peers[proc]) ? pml_peers[proc] : pml_peer_connect(proc);
}

/* Ends the job, for a packet that no correct peer would send. */
_Noreturn OPAL_COLD void pml_protocol_error(const struct pml_peer *peer, const char *what);

static inline void pml_request_finish(struct pml_request *request)
{
    request->state = PML_DONE;
    opal_wake_threads();
    if (request->on_done)
        request->on_done(request);
}

static inline void pml_finish_cancelled(struct pml_request *request)
{
    request->cancelled = true;
    request->message_size = 0;
    pml_request_finish(request);
}

/* The part of a matched receive's message that fits its buffer. */
static inline size_t pml_accepted_size(const struct pml_request *request)
{
    return OPAL_MIN(request->message_size, request->data.size);
}

/* ---- staged.c, for requests that need staging ---- */

/* An eager message cannot fail once it has begun to leave, so all of it must be staged at once. */
bool pml_staged_may_be_eager(const struct pml_request *request);
/* These two return false if the send must try again later, or has a fault. The first gives the data
 * from `moved` on; the second the payload of an offer, if there is to be one. */
bool pml_staged_read(struct pml_request *request, struct convertor *window);
bool pml_staged_share(struct pml_request *request, struct opal_cuda_share *share, size_t *share_size);
/* Whether the application's earlier work on the buffer has finished. False too after a fault. */
bool pml_staged_settled(struct pml_request *request);
/* Frees the pipeline, if there is one. */
void pml_staged_close(struct pml_request *request);

void pml_staged_write(struct pml_request *request, size_t offset, size_t size, const void *bytes);
/* Finishes a receive once its copies have. */
void pml_staged_finish(struct pml_request *request);
/* Carries out a matched receive from an offer's payload, unless that is refused. */
bool pml_staged_import(struct pml_request *request, const void *payload);
void pml_staged_drop(void);

static inline void pml_store(struct pml_request *receive, size_t offset, size_t size, const void *bytes)
{
    if (OPAL_UNLIKELY(receive->data.needs_staging))
        pml_staged_write(receive, offset, size, bytes);
    else
        convertor_unpack(&receive->data, offset, size, bytes);
}

/* Finishes a request whose data has all passed through the transport. */
static inline void pml_data_finish(struct pml_request *request)
{
    if (OPAL_UNLIKELY(request->pipeline))
        pml_staged_finish(request);
    else
        pml_request_finish(request);
}

/* ---- rdma.c ---- */

/* Gives the payload of an offer, if the buffer can be registered. False as for pml_staged_share. */
bool pml_rdma_expose(struct pml_request *request, struct wire_region *region, size_t *region_size);
/* Carries out a matched receive from an offer's payload, unless its buffer cannot be registered. */
bool pml_rdma_accept(struct pml_request *request, const void *payload);
void pml_rdma_release(struct pml_request *request);
void pml_rdma_drop(void);

/* ---- tracked.c ---- */

static inline uint32_t pml_receipt_of(const struct pml_request *send)
{
    return OPAL_UNLIKELY(send->flags & PML_TRACKED) ? send->receipt : 0;
}

void pml_receipt_send(struct pml_peer *peer, uint32_t receipt);
/* Sends it when a matched receive is done. */
void pml_receipt_owe(struct pml_request *receive, uint32_t receipt);

/* ---- send.c ---- */

static inline bool pml_has_credit(const struct pml_peer *peer, size_t size)
{
    return size + PML_MESSAGE_OVERHEAD <= peer->credit;
}

/* Whether this process is likely to be reading while it writes to the peer. */
bool pml_is_exchanging(const struct pml_peer *peer);
void pml_spend_credit(struct pml_peer *peer, size_t size);

/* Sends a packet with no payload, now or when there is room. */
void pml_send_control(struct pml_peer *peer, const union wire_header *header);
/* Sends the first `message_size` bytes of a request as DATA, and then finishes it. */
void pml_send_stream(struct pml_request *request);
void pml_send_drop_backlog(struct pml_peer *peer);

/* ---- recv.c ---- */

btl_deliver_fn pml_deliver;
void pml_recv_drop_unexpected(void);

/* The two halves of starting a receive whose pattern is set. The first is false if it finds no message. */
bool pml_recv_unexpected(struct pml_request *request);
void pml_recv_post(struct pml_request *request);
/* Matches a message that has arrived, or holds it. */
void pml_recv_envelope(struct pml_peer *peer, const struct wire_message *header, const void *payload,
                       size_t size);
/* Notes that a receive has been matched. */
void pml_recv_bind(struct pml_request *request, struct pml_peer *peer, const struct wire_message *header);
void pml_owe_credit(struct pml_peer *peer, size_t size);
/* Matches or holds an eager message whose data the parcel is about to fetch. A receive that takes it becomes
 * the parcel's request, and waits for pml_message_fetched. */
struct pml_message *pml_message_fetching(struct pml_peer *peer, const struct wire_message *header,
                                         struct pml_parcel *parcel);
void pml_message_fetched(struct pml_message *message, struct pml_request *request);
void pml_message_free(struct pml_message *message);

/* ---- rendezvous.c ---- */

/* Enters a send in the table of transfers, and writes its OFFER. */
void pml_offer_make(struct pml_request *request, struct wire_message *offer);
/* Whether the sender has not cancelled the offer; and the same, but making sure that it never will. */
bool pml_offer_stands(const struct pml_peer *peer, const struct wire_message *offer);
bool pml_offer_take(const struct pml_peer *peer, const struct wire_message *offer);
/* Moves the data of a taken offer into a matched receive. */
void pml_offer_accept(struct pml_request *request, const struct wire_message *offer, const void *payload,
                      size_t payload_size);
bool pml_is_worth_rdma(size_t size);
void pml_offer_cancel(struct pml_request *request);
/* Handles PULL, DATA, HELP, HELPED, LOST, FINISH and CANCELLED. */
void pml_transfer_deliver(struct pml_peer *peer, const struct wire_control *header, const void *payload,
                          size_t payload_size);
/* As `place` and `sent` of struct btl_host. */
void *pml_transfer_place(opal_proc from, const void *header, size_t header_size, size_t payload_size);
void pml_transfer_sent(void *token);
void pml_transfer_add(struct pml_request *request);
/* Takes a request out of the table, and finishes it. */
void pml_transfer_finish(struct pml_request *request);
void pml_transfers_each(pml_visit_fn *visit, const void *argument);
void pml_transfers_drop(void);
