/* The PML's side of an MTL. A message is tagged if the MTL is its route, and its context and source fit the
 * MTL's matcher. All others go over the MTL's channel as over any BTL. */
#pragma once

#include "mca/mtl/mtl.h"
#include "mca/pml/match.h"
#include "mca/pml/peer.h"

/* A provider spends a whole buffer on each message that it holds, so offers need a bound of their own. */
enum { PML_MOST_OFFERS_IN_MATCHER = 128 };

/* A wildcard fits. */
static inline bool pml_tagged_fits(const struct pml_key *key)
{
    return key->context < pml_mtl->contexts && key->source < pml_mtl->sources;
}

static inline bool pml_is_tagged(const struct pml_peer *peer, const struct pml_key *key)
{
    return OPAL_UNLIKELY(peer->tagged) && pml_tagged_fits(key);
}

/* ---- tagged_send.c ---- */

/* An operation of the MTL, and what it is for. */
struct pml_parcel {
    struct mtl_operation operation;
    struct opal_list link;
    struct pml_request *request; /* or NULL */
    struct pml_message *message; /* that is being fetched, or NULL */
    void *copy;                  /* of a send's data, or NULL */
    bool cancellable;
    bool bulk; /* its request is in the table of transfers, or gone */
};

struct pml_parcel *pml_parcel_new(struct pml_request *request, void done(struct mtl_operation *));
void pml_parcel_free(struct pml_parcel *parcel);
/* Visits their requests, but for those in the table of transfers. */
void pml_tagged_each(pml_visit_fn *visit, const void *argument);
/* Frees them all, once the MTL is closed. */
void pml_parcels_drop(void);

static inline struct pml_parcel *pml_parcel_of(struct mtl_operation *operation)
{
    return OPAL_CONTAINER_OF(operation, struct pml_parcel, operation);
}

/* Whether the MTL can use the buffer as it is. */
bool pml_tagged_can_use(const struct convertor *data);
/* Gives the parcel the first `size` bytes of its request's buffer, if the MTL can use them. */
bool pml_parcel_aim(struct pml_parcel *parcel, size_t size);

/* What pairs a tagged message with the header that describes it. */
static inline uint32_t pml_ticket_of(const struct wire_message *header)
{
    return header->type == WIRE_OFFER ? 2 * header->send_id + 1 : 2 * (uint32_t)header->receipt;
}

bool pml_tagged_send_now(struct pml_peer *peer, uint32_t context, int source, int tag, const void *bytes,
                         size_t size);
/* Sends what there is room for of the oldest queued send, and says whether that was all. */
bool pml_tagged_push(struct pml_request *request);
/* That send is being cancelled. */
void pml_tagged_withdraw(struct pml_peer *peer);
/* Answers a PULL that names a bulk transfer. */
void pml_tagged_send_pulled(struct pml_request *request, uint32_t ticket);

/* ---- tagged_recv.c ---- */

void pml_tagged_open(const struct mtl *mtl);
/* Once the MTL is closed. */
void pml_tagged_close(void);
/* Has the next poll claim all that the MTL holds. */
OPAL_INTERNAL extern bool pml_tagged_wanted;

/* Take the EAGER or OFFER of a tagged message, and its CANCEL. The second ignores an offer that has already
 * met its message. */
void pml_tagged_announce(struct pml_peer *peer, const struct wire_message *header);
void pml_tagged_retract(const struct wire_message *cancel);
/* Posts a bulk receive for a taken offer, and returns its ticket, or 0 if the data must come as DATA. */
uint32_t pml_tagged_pull(struct pml_request *request, const struct wire_message *offer);
void pml_tagged_cancel(struct pml_request *request);
