/* The hashed parts of the matching queues. */
#include "mca/pml/match.h"

/* Entries with equal keys stay in the order of insertion, so the first one found is the oldest. */
struct table {
    struct opal_list *buckets;
    unsigned bits; /* of a bucket's index; 0 before the first insertion */
    size_t count;
};

struct opal_list match_posted = OPAL_LIST_INIT(match_posted);
struct opal_list match_unexpected = OPAL_LIST_INIT(match_unexpected);
size_t match_hashed_receives, match_kept_receives;
struct opal_counter match_posted_count = {
    .name = "pml_posted_receives", .help = "Receives that wait for their messages", .is_level = true};

__attribute__((constructor)) static void declare_count(void)
{
    opal_counter_declare(&match_posted_count);
}

static struct table posted_tables[MATCH_CLASSES], unexpected_tables[MATCH_CLASSES], announced;
/* Contexts that share a count only keep more receives than they need to. */
static uint32_t kept_by_context[256];
static uint64_t next_sequence;

OPAL_INLINE unsigned class_of(struct pml_key pattern)
{
    return (pattern.source == MPI_ANY_SOURCE ? MATCH_ANY_SOURCE : 0) |
           (pattern.tag == MPI_ANY_TAG ? MATCH_ANY_TAG : 0);
}

OPAL_INLINE struct pml_key pattern_of(struct pml_key envelope, unsigned wildcards)
{
    return (struct pml_key){envelope.context, wildcards & MATCH_ANY_SOURCE ? MPI_ANY_SOURCE : envelope.source,
                            wildcards & MATCH_ANY_TAG ? MPI_ANY_TAG : envelope.tag};
}

OPAL_INLINE bool same_key(struct pml_key a, struct pml_key b)
{
    return a.tag == b.tag && a.source == b.source && a.context == b.context;
}

/* Multiplicative hashing, with a different odd constant for each field. The tag's low bits are only added, so
 * consecutive tags fill consecutive buckets, and neither collide nor miss the cache. */
OPAL_INLINE struct opal_list *bucket_of(const struct table *table, struct pml_key key)
{
    uint64_t hash = ((uint64_t)(uint32_t)key.tag >> table->bits) * UINT64_C(0x9e3779b97f4a7c15) +
                    (uint32_t)key.source * UINT64_C(0x6a09e667f3bcc909) +
                    key.context * UINT64_C(0xbb67ae8584caa73b);
    return &table->buckets[((hash >> (64 - table->bits)) + (uint32_t)key.tag) &
                           (((size_t)1 << table->bits) - 1)];
}

static OPAL_COLD void table_grow(struct table *table)
{
    struct table old = *table;
    table->bits = old.bits ? old.bits + 1 : 4;
    table->buckets = opal_alloc(sizeof *table->buckets << table->bits);
    for (size_t i = 0; i < (size_t)1 << table->bits; i++)
        opal_list_init(&table->buckets[i]);
    for (size_t i = 0; old.bits && i < (size_t)1 << old.bits; i++)
        OPAL_LIST_EACH (link, &old.buckets[i])
            opal_list_append(bucket_of(table, OPAL_CONTAINER_OF(link, struct pml_entry, link)->key), link);
    free(old.buckets);
}

OPAL_INLINE void table_insert(struct table *table, struct pml_entry *entry)
{
    if (OPAL_UNLIKELY(++table->count >= (size_t)1 << table->bits))
        table_grow(table);
    opal_list_append(bucket_of(table, entry->key), &entry->link);
}

static void table_remove(struct table *table, struct pml_entry *entry)
{
    opal_list_remove(&entry->link);
    table->count--;
}

/* The first entry with this key that follows `after`, or the very first if that is NULL. */
OPAL_INLINE struct pml_entry *table_find(const struct table *table, struct pml_key key,
                                         const struct pml_entry *after)
{
    if (!table->count)
        return NULL;
    const struct opal_list *bucket = bucket_of(table, key);
    for (struct opal_list *link = after ? after->link.next : bucket->next; link != bucket;
         link = link->next) {
        struct pml_entry *entry = OPAL_CONTAINER_OF(link, struct pml_entry, link);
        if (same_key(entry->key, key))
            return entry;
    }
    return NULL;
}

/* ---- Posted receives: each is in the list, or in the table of its class ---- */

static OPAL_NOINLINE struct pml_request *oldest_of_all_classes(const struct pml_key *envelope)
{
    struct pml_request *oldest = NULL;
    for (unsigned wildcards = 0; wildcards < MATCH_CLASSES; wildcards++) {
        struct pml_entry *entry =
            table_find(&posted_tables[wildcards], pattern_of(*envelope, wildcards), NULL);
        if (!entry)
            continue;
        struct pml_request *request = OPAL_CONTAINER_OF(entry, struct pml_request, entry);
        if (!oldest || request->sequence < oldest->sequence)
            oldest = request;
    }
    return oldest;
}

OPAL_INLINE struct pml_request *oldest_hashed(const struct pml_key *envelope)
{
    if (posted_tables[0].count == match_hashed_receives) {
        struct pml_entry *entry = table_find(&posted_tables[0], *envelope, NULL);
        return entry ? OPAL_CONTAINER_OF(entry, struct pml_request, entry) : NULL;
    }
    return oldest_of_all_classes(envelope);
}

/* Searches the list, and hashes the receives that it passes. */
static OPAL_NOINLINE struct pml_request *oldest_listed(const struct pml_key *envelope)
{
    OPAL_LIST_EACH (link, &match_posted) {
        struct pml_request *request = OPAL_CONTAINER_OF(link, struct pml_request, entry.link);
        if (match_accepts(&request->entry.key, envelope))
            return request;
        opal_list_remove(link);
        request->posting |= MATCH_HASHED;
        request->sequence = next_sequence++;
        table_insert(&posted_tables[class_of(request->entry.key)], &request->entry);
        match_hashed_receives++;
    }
    return NULL;
}

struct pml_request *match_search_posted(const struct pml_key *envelope)
{
    struct pml_request *found = oldest_hashed(envelope);
    return found ? found : oldest_listed(envelope);
}

static uint32_t *kept_count(uint32_t context)
{
    return &kept_by_context[context % OPAL_COUNT_OF(kept_by_context)];
}

void match_keep(struct pml_request *request)
{
    request->posting |= MATCH_KEPT;
    match_kept_receives++;
    ++*kept_count(request->entry.key.context);
}

bool match_keeps(uint32_t context)
{
    return *kept_count(context);
}

void match_remove_unusual(struct pml_request *request)
{
    opal_list_remove(&request->entry.link);
    if (request->posting & MATCH_HASHED) {
        posted_tables[class_of(request->entry.key)].count--;
        match_hashed_receives--;
    }
    if (OPAL_UNLIKELY(request->posting & MATCH_KEPT)) {
        match_kept_receives--;
        --*kept_count(request->entry.key.context);
    }
}

static void visit_list(const struct opal_list *list, pml_visit_fn *visit, const void *argument)
{
    OPAL_LIST_EACH (link, list)
        visit(OPAL_CONTAINER_OF(link, struct pml_request, entry.link), argument);
}

void match_each_posted(pml_visit_fn *visit, const void *argument)
{
    for (const struct table *table = posted_tables; table < posted_tables + MATCH_CLASSES; table++)
        for (size_t i = 0; table->count && i < (size_t)1 << table->bits; i++)
            visit_list(&table->buckets[i], visit, argument);
    visit_list(&match_posted, visit, argument);
}

/* ---- Unexpected messages: all are in the list, and the oldest ones in each table as well ---- */

static struct pml_message *message_at(struct opal_list *link)
{
    return OPAL_CONTAINER_OF(link, struct pml_message, link);
}

static struct pml_message *message_of(struct pml_entry *entry, unsigned wildcards)
{
    return entry ? OPAL_CONTAINER_OF(entry - wildcards, struct pml_message, indexed) : NULL;
}

static const struct table *complete_table(unsigned wildcards)
{
    struct opal_list *link = &match_unexpected;
    while (link->previous != &match_unexpected &&
           !(message_at(link->previous)->indexed_classes & 1U << wildcards))
        link = link->previous;
    for (; link != &match_unexpected; link = link->next) {
        struct pml_message *message = message_at(link);
        message->indexed[wildcards].key = pattern_of(message->header.envelope, wildcards);
        message->indexed_classes |= 1U << wildcards;
        table_insert(&unexpected_tables[wildcards], &message->indexed[wildcards]);
    }
    return &unexpected_tables[wildcards];
}

void match_add_unexpected(struct pml_message *message)
{
    message->indexed_classes = 0;
    opal_list_append(&match_unexpected, &message->link);
}

struct pml_message *match_find_unexpected(const struct pml_key *pattern)
{
    if (opal_list_empty(&match_unexpected))
        return NULL;
    struct pml_message *oldest = message_at(match_unexpected.next);
    if (match_accepts(pattern, &oldest->header.envelope))
        return oldest;
    unsigned wildcards = class_of(*pattern);
    return message_of(table_find(complete_table(wildcards), *pattern, NULL), wildcards);
}

struct pml_message *match_find_offer(const struct pml_peer *peer, const struct wire_message *cancel)
{
    const struct table *table = complete_table(0);
    for (struct pml_entry *entry = NULL; (entry = table_find(table, cancel->envelope, entry));) {
        struct pml_message *message = message_of(entry, 0);
        if (message->peer == peer && message->header.type == WIRE_OFFER &&
            message->header.send_id == cancel->send_id && message->header.generation == cancel->generation)
            return message;
    }
    return NULL;
}

void match_remove_unexpected(struct pml_message *message)
{
    opal_list_remove(&message->link);
    for (unsigned wildcards = 0; message->indexed_classes >> wildcards; wildcards++)
        if (message->indexed_classes & 1U << wildcards)
            table_remove(&unexpected_tables[wildcards], &message->indexed[wildcards]);
}

/* ---- Announced messages ---- */

void match_add_announced(struct pml_entry *entry)
{
    table_insert(&announced, entry);
}

struct pml_entry *match_find_announced(struct pml_key key)
{
    return table_find(&announced, key, NULL);
}

void match_remove_announced(struct pml_entry *entry)
{
    table_remove(&announced, entry);
}

void match_reset(void)
{
    assert(opal_list_empty(&match_unexpected));
    for (unsigned wildcards = 0; wildcards < MATCH_CLASSES; wildcards++) {
        free(posted_tables[wildcards].buckets);
        free(unexpected_tables[wildcards].buckets);
        posted_tables[wildcards] = unexpected_tables[wildcards] = (struct table){0};
    }
    free(announced.buckets);
    announced = (struct table){0};
    memset(kept_by_context, 0, sizeof kept_by_context);
    opal_list_init(&match_posted);
    match_hashed_receives = match_kept_receives = 0;
    match_posted_count.value = 0;
}
