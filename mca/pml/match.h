/* The two queues of matching: posted receives and unexpected messages.
 *
 * Most programs match the oldest entry, so each queue is a list whose head is tried first, and
 * entries are hashed only once a search has had to pass them. Either way an entry is handled a
 * bounded number of times, so the cost of a match does not depend on the length of the queues. */
#pragma once

#include "mca/pml/inspect.h"
#include "mca/pml/wire.h"

/* A pattern's class says which wildcards it has. */
enum { MATCH_ANY_SOURCE = 1, MATCH_ANY_TAG = 2, MATCH_CLASSES = 4 };

/* Bits that say where a posted receive is, if it is not simply in the list. */
enum match_posting {
    MATCH_HASHED = 1,
    MATCH_KEPT = 2,   /* an MTL could bring its message */
    MATCH_HANDED = 4, /* it is in the MTL's matcher instead */
};

struct pml_message {
    struct opal_list link;                   /* in order of arrival */
    struct pml_entry indexed[MATCH_CLASSES]; /* under the pattern of each class that matches it */
    unsigned indexed_classes;                /* one bit for each */
    struct pml_peer *peer;
    struct wire_message header; /* of type EAGER, OFFER or SPOILED */
    size_t arrived;             /* bytes of an eager message, or of an offer's payload */
    struct pml_parcel *parcel;  /* while an MTL is fetching the data, else NULL */
    char data[];
};

/* Receives that have not been hashed. They are newer than all `match_hashed_receives` others. */
OPAL_INTERNAL extern struct opal_list match_posted;
OPAL_INTERNAL extern size_t match_hashed_receives;
OPAL_INTERNAL extern struct opal_list match_unexpected;
OPAL_INTERNAL extern struct opal_counter match_posted_count;

static inline bool match_accepts(const struct pml_key *pattern, const struct pml_key *envelope)
{
    return pattern->context == envelope->context &&
           (pattern->source == envelope->source || pattern->source == MPI_ANY_SOURCE) &&
           (pattern->tag == envelope->tag || pattern->tag == MPI_ANY_TAG);
}

static inline void match_post(struct pml_request *request)
{
    request->posting = 0;
    match_posted_count.value++;
    opal_list_append(&match_posted, &request->entry.link);
}

struct pml_request *match_search_posted(const struct pml_key *envelope);
void match_remove_unusual(struct pml_request *request);

/* Marks a receive that has just been posted, and counts it until it is removed. */
void match_keep(struct pml_request *request);
OPAL_INTERNAL extern size_t match_kept_receives;
/* Whether the context may have such a receive. */
bool match_keeps(uint32_t context);

/* The oldest receive that accepts the envelope, or NULL. It stays posted. */
static inline struct pml_request *match_find_posted(const struct pml_key *envelope)
{
    if (OPAL_LIKELY(!match_hashed_receives)) {
        if (opal_list_empty(&match_posted))
            return NULL;
        struct pml_request *oldest = OPAL_CONTAINER_OF(match_posted.next, struct pml_request, entry.link);
        if (OPAL_LIKELY(match_accepts(&oldest->entry.key, envelope)))
            return oldest;
    }
    return match_search_posted(envelope);
}

static inline void match_remove_posted(struct pml_request *request)
{
    match_posted_count.value--;
    if (OPAL_UNLIKELY(request->posting))
        match_remove_unusual(request);
    else
        opal_list_remove(&request->entry.link);
}

void match_each_posted(pml_visit_fn *visit, const void *argument);

void match_add_unexpected(struct pml_message *message);
/* The oldest message that the pattern accepts, or NULL. It stays queued. */
struct pml_message *match_find_unexpected(const struct pml_key *pattern);
/* The queued offer that a CANCEL names, or NULL. */
struct pml_message *match_find_offer(const struct pml_peer *peer, const struct wire_message *cancel);
void match_remove_unexpected(struct pml_message *message);

/* A table of headers whose messages an MTL has yet to match. */
void match_add_announced(struct pml_entry *entry);
struct pml_entry *match_find_announced(struct pml_key key);
void match_remove_announced(struct pml_entry *entry);

/* Forgets all posted receives and frees the tables. No unexpected message may be queued. */
void match_reset(void);
