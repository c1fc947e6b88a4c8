/* The PML (point-to-point messaging layer): matching, the eager and rendezvous protocols and flow
 * control, over whichever transport reaches each peer. It knows contexts, but no communicators.
 *
 * Messages from one process to another are matched in the order in which they were started. No call
 * here waits, polls or drops the lock. A peer that cannot be reached ends the job. */
#pragma once

#include "datatype/convertor.h"
#include "opal/progress.h"
#include "opal/rte.h"

/* A message's envelope or, with MPI_ANY_SOURCE or MPI_ANY_TAG, a pattern of envelopes. */
struct pml_key {
    uint32_t context; /* the receiver's */
    int32_t source;   /* the sender's rank in the communicator */
    int32_t tag;
};

/* No communicator may have these contexts, and the PML matches them itself on every route. */
#define PML_OWN_CONTEXT UINT32_MAX
/* For messages that nobody posts a receive for: each arrival enables pml_service_poller, which claims it. */
#define PML_SERVICE_CONTEXT (UINT32_MAX - 1)
OPAL_INTERNAL extern struct opal_poller *pml_service_poller;
/* The same, for the notices that stop a collective. */
#define PML_NOTICE_CONTEXT (UINT32_MAX - 2)
OPAL_INTERNAL extern struct opal_poller *pml_notice_poller;

struct pml_entry {
    struct opal_list link;
    struct pml_key key;
};

enum pml_send_flags {
    PML_SYNCHRONOUS = 1, /* completes only once it is matched */
    PML_CANCELLABLE = 2, /* pml_cancel may be called */
    PML_TRACKED = 4,     /* pml_track has prepared it */
};

enum pml_state {
    PML_DONE,
    PML_POSTED,    /* a receive that is not matched */
    PML_QUEUED,    /* a send of which nothing has left */
    PML_OFFERED,   /* a send whose envelope has left, and whose data has not */
    PML_SENDING,   /* past cancelling */
    PML_RECEIVING, /* past cancelling */
    PML_HANDED,    /* a send that the MTL has yet to finish; past cancelling */
};

/* A send or a receive. Its memory is the caller's, and must stay in place until it is done. */
struct pml_request {
    /* Set by the caller. `on_done` may be NULL. It may free the request, but must not call the PML;
     * it can run before the call that starts the request returns. */
    struct convertor data;
    void (*on_done)(struct pml_request *request);

    /* Results. A receive's `entry.key` becomes the envelope that it matched, and `message_size`
     * exceeds `data.size` if the message was truncated. */
    struct pml_entry entry;
    size_t message_size;
    enum pml_state state;
    bool cancelled;
    opal_cuda_fault fault; /* why the data did not all move; a receive also learns its sender's */

    /* The PML's own. */
    uint8_t posting; /* while it is posted: see enum match_posting */
    bool direct_failed, chosen, imported;
    uint8_t flags;
    struct pml_peer *peer;
    union {
        uint64_t sequence;         /* while it is posted */
        struct pml_parcel *parcel; /* while it is posted in the MTL */
        size_t moved;              /* afterwards: the bytes that are dealt with */
    };
    uint32_t id, remote_id;    /* of a rendezvous, here and at the peer */
    uint32_t generation;       /* of a rendezvous's shared word, or 0 if it has none */
    struct pipeline *pipeline; /* of a buffer that needs staging, while its data moves */
    struct pml_rdma *rdma;     /* of a rendezvous, while its buffer is registered */
    /* Only if the message is tracked: what its header asks for, and a receive's real `on_done`. */
    uint32_t receipt;
    void (*own_on_done)(struct pml_request *request);
};

/* A message that has arrived and that no receive has taken. */
struct pml_message;

/* Opens the transports. A fence must follow before any message is sent. */
int pml_init(void);
/* For a job on one node, after that fence. If some rank could not open the node's transport, this opens a
 * network in the others too, and fences again. All processes call it. */
int pml_agree_on_network(void);
/* If the parameter `explain` is set, has rank 0 print the routes. All processes call it, after that fence. */
void pml_explain(void);
/* Opens the transports that only other jobs need, and completes this process's card. */
int pml_admit_outsiders(void);
/* Makes room for the outsiders that have become known, before any of them can send. */
void pml_add_peers(void);
/* Drops whatever is unmatched. No peer may be using this process any more. */
void pml_finalize(void);

/* The keys of these two are passed apart, because GCC passes a 12-byte structure through the stack
 * and stalls on reading it back. Use the two inline functions that follow. */
bool pml_send_now_apart(opal_proc to, uint32_t context, int source, int tag, const void *bytes, size_t size);
void pml_recv_start_apart(struct pml_request *request, uint32_t context, int source, int tag);

/* Sends a block of host memory if that can be done at once, so that no request is needed. */
OPAL_INLINE bool pml_send_now(opal_proc to, struct pml_key envelope, const void *bytes, size_t size)
{
    return pml_send_now_apart(to, envelope.context, envelope.source, envelope.tag, bytes, size);
}

/* The MTL that is open, or NULL. */
OPAL_INTERNAL extern const struct mtl *pml_mtl;
enum { PML_ANY_PROC = -1 };
/* Starts a receive if there is an MTL. `from` is the pattern's source, or PML_ANY_PROC, which is always
 * right, but keeps the receive from the MTL's matcher. */
void pml_recv_start_beside_mtl(struct pml_request *request, opal_proc from, uint32_t context, int source,
                               int tag);

OPAL_INLINE void pml_recv_start(struct pml_request *request, struct pml_key pattern)
{
    if (OPAL_UNLIKELY(pml_mtl))
        pml_recv_start_beside_mtl(request, PML_ANY_PROC, pattern.context, pattern.source, pattern.tag);
    else
        pml_recv_start_apart(request, pattern.context, pattern.source, pattern.tag);
}

/* Whether only a lack of credit would keep this message from being eager. */
bool pml_lacks_credit(opal_proc to, size_t size);
void pml_send_start(struct pml_request *request, opal_proc to, struct pml_key envelope, unsigned flags);
/* Afterwards the request will be done without a matching call by the peer, cancelled or not. */
void pml_cancel(struct pml_request *request);

/* A send whose arrival is reported too. Its memory stays in place until `on_arrived`. */
struct pml_tracked {
    /* Set by the caller, as is `send.data`. They run in this order, and as `on_done` may. If the send was
     * cancelled, the second follows at once. */
    void (*on_reusable)(struct pml_tracked *tracked);
    void (*on_arrived)(struct pml_tracked *tracked);
    struct pml_request send;

    /* The PML's own. */
    struct pml_request receipt;
    int unfinished;
};

/* Prepares `send`, which is then started with PML_TRACKED. It has arrived once all of it is in the
 * receiver's memory and, if `until_matched`, its receive is done. */
void pml_track(struct pml_tracked *tracked, opal_proc to, struct pml_key envelope, bool until_matched);

struct pml_probe {
    struct pml_key envelope;
    size_t size;
};

/* Describes the message that a receive would match now, if there is one. */
bool pml_probe(struct pml_key pattern, struct pml_probe *found);
/* The same, but takes the message out of matching. NULL if there is none. */
struct pml_message *pml_claim(struct pml_key pattern, struct pml_probe *found);
void pml_recv_claimed(struct pml_request *request, struct pml_message *message);

bool pml_context_has_messages(uint32_t context);
struct btl;
struct btl_endpoint;
/* The transport that reaches a peer. */
const struct btl *pml_route(opal_proc proc, struct btl_endpoint **endpoint);
/* The best open transport that has RDMA, or NULL. */
const struct btl *pml_rdma_transport(void);
/* The doorbell of a peer whose route is shared memory, else NULL. */
opal_doorbell *pml_peer_doorbell(opal_proc proc);

/* Calls pml_describer. Loading that pointer instead would cost every wait an instruction. */
OPAL_INTERNAL opal_describe_fn pml_describe;

static inline void pml_wait(const struct pml_request *request)
{
    for (struct opal_wait wait = {0}; request->state != PML_DONE;)
        opal_wait_step_for(&wait, pml_describe, request);
}
