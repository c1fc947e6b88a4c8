/* A BTL (byte transfer layer) moves packets between processes. It knows no tag or communicator.
 *
 * A packet is a header and a payload, both opaque. Delivery is reliable. No operation waits for a
 * peer: one that cannot go on says so, and the caller keeps the queue and tries again. All calls,
 * in both directions, are made with the library's lock held.
 *
 * A committed packet may complete a send, so it must reach the peer even if this process makes no
 * further call. A transport that cannot promise that yet has no room. One that loses a peer, or finds
 * its own framing garbled, calls opal_fatal; once opal_job.finishing is set, a peer may simply have closed.
 *
 * A transport does its receiving in an opal_poller of its own. Either the receiver's doorbell is rung
 * for each packet, or that poller is `silent`.
 *
 * A transport may be built in, or be a plug-in (see OPAL_PLUGIN). A plug-in can call the functions that
 * the installed headers mark OPAL_EXPORT. */
#pragma once

#include "mca/btl/rdma.h"
#include "opal/component.h"
#include "opal/error.h"
#include "opal/progress.h"
#include "opal/rte.h"

#include <sys/uio.h>

/* Changes whenever a plug-in would have to be rebuilt, for this header or those of opal/. */
#define BTL_VERSION 2

/* Headers are a multiple of 8 bytes, from 8 to this, and aligned to 8. */
enum { BTL_MAX_HEADER = 56 };

enum btl_lane {
    BTL_ORDERED, /* arrives after all earlier packets of this lane to the same peer */
    BTL_BULK,    /* in no order; a transport may give these more room, or other rails */
    BTL_LANES
};

/* A transport's state for one peer. Each transport defines its own, with this as the first member. */
struct btl_endpoint {
    /* Optional, for peers that share memory with this process: the peer's doorbell, and an array of
     * BTL_SHARED_WORDS of each process that both can update atomically. The words start as zero,
     * and the transport never touches them. Only `peer_word_count` of the peer's are within reach, until
     * `reach_words` is called. Payloads of more than a cache line start on one. */
    opal_doorbell *doorbell;
    _Atomic uint64_t *own_words, *peer_words;
    size_t peer_word_count;
    /* Optional, for the same peers: a warm payload lies in lines that this process was the last to read. The
     * caller sets the first to decline that, and a reserve of more than a cache line sets the second. */
    bool declines_warm, reserved_warm;
    /* Negative while this process has sent so many more warm payloads than it has had back that it had better
     * let the peer catch up. It is never negative on both sides, once all packets have arrived. */
    int warm_credit;
};

enum { BTL_SHARED_WORDS = 1 << 20 };

/* Where to write a packet. `header` is NULL if there is no room yet. */
struct btl_space {
    void *header, *payload;
};

/* Receives one packet, whose memory is valid until the call returns. It always consumes the packet.
 * It may connect, reserve, commit, get and put, but it never polls or drops the lock. */
typedef void btl_deliver_fn(opal_proc from, const void *header, size_t header_size, const void *payload,
                            size_t payload_size);

/* The calls that a transport makes upwards. */
struct btl_host {
    /* These two check what is in the header. The transport vouches for `from` and for the two sizes. */
    btl_deliver_fn *deliver;
    /* Where the payload of a packet that was sent in place belongs. The transport receives it there,
     * and then delivers the packet with that address. */
    void *(*place)(opal_proc from, const void *header, size_t header_size, size_t payload_size);
    /* The transport has finished with the payload of a send_in_place. */
    void (*sent)(void *token);
};

/* The processes that a transport expects to reach. A transport is opened only if better ones leave out
 * some process of the job. */
enum btl_reach {
    BTL_REACHES_NETWORK, /* others, on any node; `connect` may refuse some, so worse transports open too */
    BTL_REACHES_NODE,    /* all others on this node */
    BTL_REACHES_SELF,
};

struct btl {
    struct opal_component component;
    enum btl_reach reach;
    /* The largest payload of each lane, the same in all processes, and so the grain at which messages are
     * pipelined. */
    size_t fragment_size[BTL_LANES];

    /* Starts the transport and publishes its address; a fence follows. A failure says why, and
     * `close` follows it. MPI_ERR_ARG, for a bad parameter, ends the job; other failures pass the
     * transport over unless the user named it. */
    int (*open)(const struct btl_host *host);
    /* Frees everything, endpoints included. Packets still in flight are dropped. */
    void (*close)(void);
    /* Called once for a peer, on first use, which may be while one of its packets is being delivered.
     * Fails, with the reason, if this transport cannot reach it. */
    int (*connect)(opal_proc peer, struct btl_endpoint **endpoint);

    /* Every successful reserve is followed by a commit, before any other call to the transport. */
    struct btl_space (*reserve)(struct btl_endpoint *endpoint, enum btl_lane lane, size_t header_size,
                                size_t payload_size);
    void (*commit)(struct btl_endpoint *endpoint);

    /* Optional: sends a bulk packet of any size from the caller's memory, queueing it if need be.
     * The header is copied. `sent` follows, perhaps before this returns. It is called only for a peer
     * to which a packet has been committed. */
    void (*send_in_place)(struct btl_endpoint *endpoint, const void *header, size_t header_size,
                          const void *payload, size_t payload_size, void *token);

    /* Optional: copy between a block of local memory and up to IOV_MAX blocks in the peer, without the peer's
     * help. They finish before they return, and may change `remote`. False means that the system refused,
     * perhaps after a part. */
    bool (*get)(struct btl_endpoint *endpoint, void *local, struct iovec *remote, size_t count);
    bool (*put)(struct btl_endpoint *endpoint, const void *local, struct iovec *remote, size_t count);

    /* With shared words: brings all of the peer's within reach, which may move them. */
    void (*reach_words)(struct btl_endpoint *endpoint);

    const struct btl_rdma *rdma; /* optional */

    /* Optional: a transport without it is never asked to reach an outsider. It puts its address on this
     * process's card, and is called once, before any outsider is known. If the job itself has no need of
     * the transport, `open` is put off until just before, and no fence follows. An outsider may close its
     * end at any time. */
    void (*admit_outsiders)(void);
};
