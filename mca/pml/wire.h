/* The headers of the PML's packets. All but DATA travel in the ordered lane.
 *
 * Eager, if the sender has credit:   EAGER ->  MORE ->  MORE ->         later  <- CREDIT
 * Rendezvous by copy:                OFFER ->  <- PULL   DATA ->  DATA ->
 * Rendezvous by direct access:       OFFER ->  <- HELP   (get and put)  HELPED ->  <- FINISH
 * Rendezvous between devices:        OFFER ->            (copy)                   <- FINISH
 * Rendezvous by RDMA:                OFFER ->            (read)                   <- FINISH
 * Cancelling an offer:               CANCEL ->           and, if it has no shared word,  <- CANCELLED
 * A receipt, if the header asks:     ...                                          <- FINISH
 *
 * HELP is sent only for messages worth sharing, and HELPED only if the sender took a share. If the
 * system refuses a get or a put, PULL takes the place of FINISH. An OFFER of device memory has a struct
 * opal_cuda_share as its payload, and one of registered memory a struct wire_region. A receiver that cannot
 * use the payload answers PULL.
 *
 * A sender that cannot read its buffer says so: SPOILED takes the place of a whole message, and LOST
 * that of the remaining DATA. */
#pragma once

#include "mca/btl/btl.h"
#include "mca/pml/pml.h"

enum wire_type {
    WIRE_WHOLE, /* an EAGER that is the whole message; its size is the payload's */
    WIRE_EAGER,
    WIRE_MORE,
    WIRE_OFFER,
    WIRE_CANCEL,
    WIRE_CREDIT,
    WIRE_PULL,
    WIRE_DATA,
    WIRE_HELP,
    WIRE_HELPED,
    WIRE_FINISH,
    WIRE_CANCELLED,
    WIRE_SPOILED,
    WIRE_LOST,
    WIRE_TYPES
};

struct wire_whole {
    uint32_t type;
    struct pml_key envelope;
};

/* EAGER, OFFER, CANCEL and SPOILED. */
struct wire_message {
    uint32_t type : 8;
    uint32_t receipt : 24; /* 0, or a wire_receipt */
    struct pml_key envelope;
    uint64_t size;
    uint64_t address;    /* of the data, or 0 if it cannot be accessed directly */
    uint32_t send_id;    /* SPOILED: the fault */
    uint32_t generation; /* of the sender's shared word `send_id`, or 0 */
};

/* All the others. */
struct wire_control {
    uint32_t type : 8, : 24;
    uint32_t send_id; /* CREDIT: how many offers have left the MTL's matcher */
    uint32_t recv_id;
    uint32_t failed; /* HELPED: a put was refused; LOST: the fault */
    uint64_t size;   /* CREDIT: returned; PULL and HELP: wanted; HELPED: the sender's share; LOST: not sent */
    uint64_t address; /* HELP and PULL: of the receive buffer, or 0 if it is not one block; DATA: the
                         payload's offset */
};

struct wire_region {
    uint64_t address;
    struct btl_key key;
};

/* Its size tells which it is. */
union wire_offer_payload {
    struct opal_cuda_share share;
    struct wire_region region;
};

static_assert(sizeof(struct wire_region) == 40 && sizeof(struct wire_whole) == 16 &&
                  sizeof(struct wire_message) == 40 && sizeof(struct wire_control) == 32,
              "the wire format is fixed");

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the type is the first byte of every header");

union wire_header {
    uint32_t type : 8;
    struct wire_whole whole;
    struct wire_message message;
    struct wire_control control;
};

enum { WIRE_MOST_RECEIPTS = (1 << 23) - 1, WIRE_UNTIL_MATCHED = 1 };

/* Asks for a FINISH with this `send_id`, once the message has arrived. */
static inline uint32_t wire_receipt(uint32_t id, bool until_matched)
{
    return 2 * (id + 1) + (until_matched ? WIRE_UNTIL_MATCHED : 0);
}

static inline uint32_t wire_receipt_id(uint32_t receipt)
{
    return receipt / 2 - 1;
}

static inline size_t wire_header_size(uint32_t type)
{
    if (type == WIRE_WHOLE)
        return sizeof(struct wire_whole);
    bool has_envelope =
        type == WIRE_EAGER || type == WIRE_OFFER || type == WIRE_CANCEL || type == WIRE_SPOILED;
    return has_envelope ? sizeof(struct wire_message) : sizeof(struct wire_control);
}
