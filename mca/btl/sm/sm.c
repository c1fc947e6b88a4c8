/* The shared-memory transport.
 *
 * Each process owns one segment, through which it receives. The segment holds an inbox that any
 * peer may write to, and a few private rings. A peer that has sent enough packets takes a ring,
 * says so with a marker in the inbox, and sends its ordered packets through the ring from then on.
 * Bulk packets use the inbox, whose data area is large. So memory and polling time do not
 * grow with the number of peers.
 *
 * Two processes with rings to each other also share a baton: one slot that they write in turn. The
 * one that read it last holds it, and sends its next packet there instead of in its ring. Reading
 * has already brought the line over, so on an AMD EPYC an answer between distant cores takes 0.26 us
 * instead of 0.36. A baton's descriptor has its writer's side as the mark, and as the number the
 * count of ring slots that precede it.
 *
 * Cells do the same for payloads. The pair shares a few; a packet of either lane takes one of its sender's
 * along, through the ring, and leaves it to the receiver. So where data goes both ways each line crosses
 * once, not twice: 64 KiB each way takes 5 us instead of 15 between distant cores. A sender without cells
 * does without.
 *
 * In the inbox a descriptor's number says who sent the packet. An outsider's rank would not do, so it
 * draws a number from the receiver's segment, and its first packet is a marker that gives its name. Its last
 * is a marker too, on which the receiver lets go of its segment and offers its ring to others. */
#include "mca/btl/sm/cross_copy.h"
#include "mca/btl/sm/ring.h"
#include "opal/counter.h"
#include "opal/param.h"
#include "opal/segment.h"

#include <errno.h>
#include <sys/mman.h>

enum {
    MAX_RINGS = 128,
    RING_SLOTS = SM_MIN_SLOTS,
    /* The private rings share this, each within the two bounds. Writing to lines that have left the
     * receiver's L2 cache is cheaper: on an AMD EPYC, 64 KiB takes 3.3 us through 1 MiB, 5.3 through 128 KiB.
     */
    ALL_RINGS_DATA = 1536 << 10,
    SMALLEST_RING_DATA = 128 << 10,
    LARGEST_RING_DATA = 1 << 20,
    INBOX_SLOTS = 1024,
    INBOX_DATA = 1 << 20,
    FRAGMENT = 32 << 10,
    CELL = FRAGMENT, /* a pair's cells take as much room as a ring's data */
    CELLS_AHEAD = 4, /* so few stay in the L2 cache */
    LONG_PAYLOAD = 4 << 10,
    PACKETS_BEFORE_RING = 32,
    /* Taking a line from another core lasts as long as about this many small sends. */
    SLOTS_OWNED_AHEAD = 16,
    /* Processors fetch lines in pairs, so words with different writers are kept two lines apart. */
    APART = 2 * OPAL_CACHE_LINE,
    PAGE = 4096,
    /* Few processes ever have more offers outstanding, so a peer maps only these words at first. Their size
     * is a multiple of any page size. */
    FIRST_WORDS = 8192,
};
static_assert(FRAGMENT <= SMALLEST_RING_DATA / SM_PAYLOAD_FRACTION && FRAGMENT <= UINT16_MAX,
              "every packet fits a drained ring and its descriptor");
static_assert(LARGEST_RING_DATA / CELL <= 64, "a word has a bit for each cell");

OPAL_PARAM_INT(btl_sm_rings, 12, 0, MAX_RINGS, "Peers that get a private ring to this process");
OPAL_COUNTER(btl_sm_bytes, "Payload bytes that this process sent, got or put through shared memory");
OPAL_COUNTER(btl_sm_baton_packets, "Packets sent in the slot that two ranks write in turn");
OPAL_COUNTER(btl_sm_cell_packets, "Packets whose payload was written where an earlier one had been read");
OPAL_LEVEL(btl_sm_rings_used, "Peers to which this process sends through a private ring");

static const char address_key[] = "tern.btl.sm.4"; /* the number is the version of the layout */

/* Only the pages that are touched take memory. */
struct segment {
    _Alignas(APART) opal_doorbell doorbell;
    uint32_t ring_data_size, ring_count;
    struct sm_process process;
    _Alignas(APART) atomic_bool ring_taken[MAX_RINGS]; /* set by senders, and cleared by the owner */
    _Atomic uint32_t next_number;                      /* counted up by outsiders, from the size of the job */
    _Alignas(APART) _Atomic struct sm_position inbox_reserved; /* moved by senders */
    _Alignas(APART) _Atomic struct sm_position inbox_consumed;
    struct {
        _Alignas(APART) _Atomic struct sm_position consumed;
        _Alignas(APART) struct sm_slot baton; /* used if the ring's sender has the higher rank */
    } ring_state[MAX_RINGS];
    _Alignas(PAGE) struct sm_slot inbox_slots[INBOX_SLOTS];
    char inbox_data[INBOX_DATA];
    /* The slots of each, then its data. After all of them come the cells that go with each baton, and last
     * the shared words. */
    char rings[];
};

enum { LOWER_RANK = 1, HIGHER_RANK = 2 };

struct endpoint {
    struct btl_endpoint base;
    struct sm_slot *reserved; /* between reserve and commit */
    uint64_t descriptor;
    struct sm_ring ring;   /* its `slots` is NULL until this process has taken one */
    struct sm_slot *baton; /* NULL until the higher rank has taken a ring */
    char *cells;           /* likewise */
    uint64_t own_cells;    /* a bit for each that this process may write */
    int cell_count;
    bool holds_baton;
    bool peer_has_ring; /* without one it cannot pass cells back */
    uint8_t side;       /* this process's mark: LOWER_RANK or HIGHER_RANK */
    bool introduced;    /* the peer knows whose number this is */
    uint32_t number;    /* of this process, in the peer's inbox */
    opal_proc proc;
    struct sm_ring inbox;
    int packets_until_ring;  /* negative once a ring has been asked for */
    struct segment *segment; /* NULL once the peer has departed */
    struct sm_cross_copier copier;
    struct opal_list link; /* among `endpoints`, or `departed` */
};

static btl_deliver_fn *deliver;
static struct segment *own;
static struct opal_segment_name own_name;
static struct opal_list endpoints = OPAL_LIST_INIT(endpoints);
/* The PML keeps its pointer to an endpoint, and may still owe the peer credit. Such packets are dropped. */
static struct opal_list departed = OPAL_LIST_INIT(departed);
static opal_proc *outsiders; /* by their number, less the size of the job */
static size_t outsider_capacity;

/* The inbox, then the private rings whose markers have arrived. */
static struct source {
    struct sm_ring ring;
    struct endpoint *sender; /* NULL for the inbox */
    bool busy;               /* the last look found a packet */
} incoming[1 + MAX_RINGS];
static unsigned incoming_count;

static struct sm_ring inbox_of(struct segment *segment)
{
    return (struct sm_ring){.slots = segment->inbox_slots,
                            .data = segment->inbox_data,
                            .slot_count = INBOX_SLOTS,
                            .data_size = INBOX_DATA,
                            .consumed = &segment->inbox_consumed};
}

static size_t ring_footprint(uint32_t data_size)
{
    return RING_SLOTS * sizeof(struct sm_slot) + data_size;
}

static struct sm_ring ring_of(struct segment *segment, int index)
{
    struct sm_slot *slots =
        (struct sm_slot *)(segment->rings + (size_t)index * ring_footprint(segment->ring_data_size));
    return (struct sm_ring){.slots = slots,
                            .data = (char *)(slots + RING_SLOTS),
                            .slot_count = RING_SLOTS,
                            .data_size = segment->ring_data_size,
                            .consumed = &segment->ring_state[index].consumed};
}

static char *cells_of(struct segment *segment, int index)
{
    return segment->rings + segment->ring_count * ring_footprint(segment->ring_data_size) +
           (size_t)index * segment->ring_data_size;
}

static size_t words_offset(uint32_t ring_count, uint32_t data_size)
{
    return opal_round_up(sizeof(struct segment) + ring_count * (ring_footprint(data_size) + data_size),
                         FIRST_WORDS * sizeof(uint64_t));
}

static _Atomic uint64_t *words_of(struct segment *segment)
{
    return (_Atomic uint64_t *)((char *)segment + words_offset(segment->ring_count, segment->ring_data_size));
}

/* It stays 0 until cells can go both ways. */
static void count_warm_credit(struct endpoint *endpoint)
{
    int half = endpoint->cell_count / 2, lent = half - __builtin_popcountll(endpoint->own_cells);
    if (endpoint->cells && endpoint->peer_has_ring)
        endpoint->base.warm_credit = OPAL_MIN(half, CELLS_AHEAD) - 1 - lent;
}

/* `segment` is the lower rank's, and `index` the ring that the higher took. Each starts with every other
 * cell. */
static void share_baton_and_cells(struct endpoint *endpoint, struct segment *segment, int index)
{
    endpoint->baton = &segment->ring_state[index].baton;
    endpoint->holds_baton = endpoint->side == HIGHER_RANK;
    endpoint->cells = cells_of(segment, index);
    endpoint->cell_count = (int)(segment->ring_data_size / CELL);
    endpoint->own_cells = (UINT64_MAX >> (64 - endpoint->cell_count)) / 3 * endpoint->side;
    count_warm_credit(endpoint);
}

/* ---- Sending ---- */

OPAL_INLINE struct btl_space hand_out(struct endpoint *endpoint, struct sm_slot *slot, uint8_t mark,
                                      uint32_t number, size_t header_size, char *payload, size_t payload_size)
{
    endpoint->reserved = slot;
    endpoint->descriptor = sm_descriptor(mark, header_size, payload_size, number);
    btl_sm_bytes.value += header_size ? payload_size : 0;
    return (struct btl_space){slot->bytes, payload};
}

static struct btl_space reserve_in_inbox(struct endpoint *endpoint, size_t header_size, size_t payload_size)
{
    struct sm_ring *inbox = &endpoint->inbox;
    _Atomic struct sm_position *reserved = &endpoint->segment->inbox_reserved;
    struct sm_position start = atomic_load_explicit(reserved, memory_order_relaxed), end;
    /* Other senders may have gone all the way round the counters since this one last looked. */
    sm_ring_refresh(inbox);
    char *payload;
    do {
        end = (struct sm_position){start.slot + 1, start.byte};
        payload = sm_ring_payload(inbox, sm_ring_slot(inbox, start), &end, header_size, payload_size);
        if (!sm_ring_has_room(inbox, end))
            return (struct btl_space){0};
        /* Relaxed: this only divides the space. The descriptor and `consumed` order its contents. */
    } while (!atomic_compare_exchange_weak_explicit(reserved, &start, end, memory_order_relaxed,
                                                    memory_order_relaxed));
    return hand_out(endpoint, sm_ring_slot(inbox, start), sm_lap(start.slot), endpoint->number, header_size,
                    payload, payload_size);
}

static void sm_commit(struct btl_endpoint *base)
{
    struct endpoint *endpoint = (struct endpoint *)base;
    /* Partner: sm_ring_peek. */
    atomic_store_explicit(&endpoint->reserved->descriptor, endpoint->descriptor, memory_order_release);
    opal_doorbell_ring(base->doorbell);
}

/* A marker is a packet with no header. This one holds the sender's name. */
static OPAL_COLD bool introduce(struct endpoint *endpoint)
{
    struct opal_name name = opal_proc_name(opal_job.rank);
    struct btl_space marker = reserve_in_inbox(endpoint, 0, sizeof name);
    if (!marker.header)
        return false;
    memcpy(marker.payload, &name, sizeof name);
    sm_commit(&endpoint->base);
    endpoint->introduced = true;
    return true;
}

/* Negative if none is free. */
static int take_ring(struct segment *segment)
{
    /* Partner: the store in reclaim_ring, which follows the clearing of the ring. */
    for (uint32_t index = 0; index < segment->ring_count; index++)
        if (!atomic_exchange_explicit(&segment->ring_taken[index], true, memory_order_acquire))
            return (int)index;
    return -1;
}

/* This marker holds a ring's index, which is negative if none was left. */
static void ask_for_ring(struct endpoint *endpoint)
{
    struct btl_space marker = reserve_in_inbox(endpoint, 0, sizeof(int));
    if (!marker.header)
        return;
    int index = take_ring(endpoint->segment);
    memcpy(marker.payload, &index, sizeof index);
    sm_commit(&endpoint->base);
    endpoint->packets_until_ring = -1;
    if (index < 0)
        return;
    endpoint->ring = ring_of(endpoint->segment, index);
    btl_sm_rings_used.value++;
    if (endpoint->side == HIGHER_RANK)
        share_baton_and_cells(endpoint, endpoint->segment, index);
}

/* `stored_size` is the payload's, or 0 if that lies in a cell. */
OPAL_INLINE struct btl_space reserve_in_ring(struct endpoint *endpoint, size_t header_size,
                                             size_t payload_size, size_t stored_size)
{
    struct sm_ring *ring = &endpoint->ring;
    bool baton = endpoint->holds_baton;
    struct sm_position start = ring->next, end = {start.slot + !baton, start.byte};
    struct sm_slot *slot = baton ? endpoint->baton : sm_ring_slot(ring, start);
    char *payload = sm_ring_payload(ring, slot, &end, header_size, stored_size);
    if (OPAL_UNLIKELY(!sm_ring_has_room(ring, end)))
        return (struct btl_space){0};
    ring->next = end;
    if (baton) {
        endpoint->holds_baton = false;
        btl_sm_baton_packets.value++;
        return hand_out(endpoint, slot, endpoint->side, start.slot, header_size, payload, payload_size);
    }
    __builtin_prefetch(sm_ring_slot(ring, (struct sm_position){start.slot + SLOTS_OWNED_AHEAD, 0}), 1);
    return hand_out(endpoint, slot, sm_lap(start.slot), 0, header_size, payload, payload_size);
}

/* The cell's number follows the header. Both sides take their lowest, so the same few stay in the cache. */
static struct btl_space reserve_in_cell(struct endpoint *endpoint, size_t header_size, size_t payload_size)
{
    char *header = reserve_in_ring(endpoint, header_size, payload_size, 0).header;
    if (!header)
        return (struct btl_space){0};
    int cell = __builtin_ctzll(endpoint->own_cells);
    endpoint->own_cells &= endpoint->own_cells - 1;
    endpoint->base.warm_credit -= endpoint->peer_has_ring;
    endpoint->descriptor |= SM_IN_CELL;
    header[header_size] = (char)cell;
    btl_sm_cell_packets.value++;
    return (struct btl_space){header, endpoint->cells + (size_t)cell * CELL};
}

static OPAL_NOINLINE struct btl_space reserve_anywhere(struct endpoint *endpoint, enum btl_lane lane,
                                                       size_t header_size, size_t payload_size)
{
    if (OPAL_UNLIKELY(!endpoint->segment)) {
        static struct sm_slot slot;
        static _Alignas(OPAL_CACHE_LINE) char payload[FRAGMENT];
        return hand_out(endpoint, &slot, 0, 0, header_size, payload, 0);
    }
    if (OPAL_UNLIKELY(!endpoint->introduced) && !introduce(endpoint))
        return (struct btl_space){0};
    if (OPAL_UNLIKELY(endpoint->packets_until_ring == 0) && lane == BTL_ORDERED)
        ask_for_ring(endpoint);
    endpoint->base.reserved_warm = endpoint->own_cells && endpoint->ring.slots &&
                                   !endpoint->base.declines_warm && header_size < BTL_MAX_HEADER &&
                                   header_size + payload_size > BTL_MAX_HEADER;
    if (endpoint->base.reserved_warm)
        return reserve_in_cell(endpoint, header_size, payload_size);
    if (lane == BTL_ORDERED && endpoint->ring.slots)
        return reserve_in_ring(endpoint, header_size, payload_size, payload_size);
    struct btl_space space = reserve_in_inbox(endpoint, header_size, payload_size);
    if (lane == BTL_ORDERED && space.header && endpoint->packets_until_ring > 0)
        endpoint->packets_until_ring--;
    return space;
}

static struct btl_space sm_reserve(struct btl_endpoint *base, enum btl_lane lane, size_t header_size,
                                   size_t payload_size)
{
    struct endpoint *endpoint = (struct endpoint *)base;
    if (OPAL_UNLIKELY(lane != BTL_ORDERED || !endpoint->ring.slots ||
                      header_size + payload_size > BTL_MAX_HEADER))
        return reserve_anywhere(endpoint, lane, header_size, payload_size);
    return reserve_in_ring(endpoint, header_size, payload_size, payload_size);
}

/* ---- Receiving ---- */

static opal_proc sender_numbered(uint32_t number)
{
    return OPAL_LIKELY(number < (uint32_t)opal_job.size) ? (opal_proc)number
                                                         : outsiders[number - (uint32_t)opal_job.size];
}

static void accept_introduction(uint32_t number, const void *payload)
{
    struct opal_name name;
    memcpy(&name, payload, sizeof name);
    size_t index = number - (uint32_t)opal_job.size;
    if (index >= outsider_capacity) {
        outsider_capacity = 2 * index + 1;
        outsiders = opal_resize(outsiders, outsider_capacity, sizeof *outsiders);
    }
    outsiders[index] = opal_proc_find(name.job, name.rank);
    if (outsiders[index] < 0)
        opal_fatal("rank %d of an unknown job sends through shared memory", name.rank);
}

/* NULL if this process has not connected to it. */
static struct endpoint *endpoint_to(opal_proc proc)
{
    OPAL_LIST_EACH (link, &endpoints)
        if (OPAL_CONTAINER_OF(link, struct endpoint, link)->proc == proc)
            return OPAL_CONTAINER_OF(link, struct endpoint, link);
    return NULL;
}

static void accept_departure(struct endpoint *sender);

static OPAL_COLD void accept_marker(uint32_t number, const void *payload, size_t size)
{
    if (size == sizeof(struct opal_name)) {
        accept_introduction(number, payload);
        return;
    }
    opal_proc from = sender_numbered(number);
    struct endpoint *sender = endpoint_to(from);
    if (size == 0) {
        if (sender)
            accept_departure(sender);
        return;
    }
    int index;
    memcpy(&index, payload, sizeof index);
    if (index < 0)
        return;
    /* The sender's earlier packets made the PML connect to it, and a pair uses one transport. */
    if (!sender)
        opal_fatal("rank %d sends through shared memory, but this rank cannot reach it that way", from);
    incoming[incoming_count++] = (struct source){.ring = ring_of(own, index), .sender = sender};
    sender->peer_has_ring = true;
    if (sender->side == LOWER_RANK)
        share_baton_and_cells(sender, own, index);
    else
        count_warm_credit(sender);
}

/* The descriptor of the source's next packet, or 0; and whether that packet is in the baton. */
OPAL_INLINE uint64_t peek(const struct source *source, bool *in_baton)
{
    uint64_t descriptor = sm_ring_peek(&source->ring);
    const struct endpoint *sender = source->sender;
    *in_baton = false;
    if (!sender || sender->holds_baton || !sender->baton)
        return descriptor;
    /* Partner: sm_commit. This load follows the ring's, so it sees a baton that was sent before that slot. */
    uint64_t baton = atomic_load_explicit(&sender->baton->descriptor, memory_order_acquire);
    *in_baton = (uint8_t)baton == (sender->side ^ (LOWER_RANK | HIGHER_RANK)) &&
                baton >> 32 == source->ring.next.slot;
    return *in_baton ? baton : descriptor;
}

OPAL_INLINE void take(struct source *source, uint64_t descriptor, bool in_baton, bool in_stream)
{
    struct sm_ring *ring = &source->ring;
    size_t header_size = (uint8_t)((descriptor & ~SM_IN_CELL) >> 8),
           payload_size = (uint16_t)(descriptor >> 16);
    struct sm_slot *slot = in_baton ? source->sender->baton : sm_ring_slot(ring, ring->next);
    uint32_t number = (uint32_t)(descriptor >> 32);
    struct sm_position end = {ring->next.slot + !in_baton, ring->next.byte};
    int cell = OPAL_UNLIKELY(descriptor & SM_IN_CELL) ? slot->bytes[header_size] : -1;
    const char *payload = cell >= 0 ? source->sender->cells + (size_t)cell * CELL
                                    : sm_ring_payload(ring, slot, &end, header_size, payload_size);
    __builtin_prefetch(slot, 1);
    __builtin_prefetch(payload);
    if (OPAL_LIKELY(header_size))
        deliver(source->sender ? source->sender->proc : sender_numbered(number), slot->bytes, header_size,
                payload, payload_size);
    else
        accept_marker(number, payload, payload_size);
    /* A sender can fetch a slot ahead only if it has no copy left, and on Zen 4 no prefetch takes that away.
     * This halves the time of a stream between distant cores, but would hold up a reply. */
    if (in_stream && !in_baton)
        atomic_store_explicit(&slot->descriptor, descriptor, memory_order_relaxed);
    sm_ring_consume(ring, end);
    /* Only now: delivery may send. */
    if (in_baton)
        source->sender->holds_baton = true;
    if (cell >= 0) {
        source->sender->own_cells |= UINT64_C(1) << cell;
        source->sender->base.warm_credit++;
    }
}

/* The first packet after a lull is taken alone: it is usually the awaited one, and looking at the
 * next slot would put a cache miss before the reply. Otherwise this takes up to a lap and a baton,
 * which is all that had arrived, yet a bounded amount if the sender keeps going. A wait stops after a long
 * one too: the next may be for a receive that is about to be posted, and would be copied twice. */
static OPAL_NOINLINE void drain(struct source *source, uint64_t descriptor, bool in_baton)
{
    bool in_stream = source->busy;
    uint32_t left = in_stream ? source->ring.slot_count + 1 : 1;
    source->busy = true;
    do
        take(source, descriptor, in_baton, in_stream);
    while (--left && (opal_polls_thoroughly || (uint16_t)(descriptor >> 16) < LONG_PAYLOAD) &&
           (descriptor = peek(source, &in_baton)));
}

static bool sm_poll(void)
{
    bool busy = false;
    for (unsigned i = 0; i < incoming_count; i++) {
        bool in_baton;
        uint64_t descriptor = peek(&incoming[i], &in_baton);
        if (descriptor) {
            drain(&incoming[i], descriptor, in_baton);
            busy = true;
        } else {
            incoming[i].busy = false;
        }
    }
    return busy;
}

static struct opal_poller poller = {.poll = sm_poll, .at_rest = opal_always_at_rest};

/* ---- Outsiders that depart ---- */

static void detach(struct endpoint *endpoint)
{
    struct segment *segment = endpoint->segment;
    opal_segment_detach(endpoint->base.peer_words, endpoint->base.peer_word_count * sizeof(uint64_t));
    opal_segment_detach(segment, words_offset(segment->ring_count, segment->ring_data_size));
    opal_list_remove(&endpoint->link);
}

/* Takes what is left in a ring whose sender has gone, and makes the ring as new. */
static void reclaim_ring(struct source *source)
{
    bool in_baton;
    for (uint64_t descriptor; (descriptor = peek(source, &in_baton));)
        drain(source, descriptor, in_baton);
    size_t index = (size_t)((char *)source->ring.slots - own->rings) / ring_footprint(own->ring_data_size);
    memset(source->ring.slots, 0, RING_SLOTS * sizeof(struct sm_slot));
    memset(&own->ring_state[index], 0, sizeof own->ring_state[index]);
    /* Partner: the exchange in take_ring. */
    atomic_store_explicit(&own->ring_taken[index], false, memory_order_release);
    *source = incoming[--incoming_count];
}

static void accept_departure(struct endpoint *sender)
{
    static opal_doorbell nobody;
    for (unsigned i = 1; i < incoming_count; i++)
        if (incoming[i].sender == sender)
            reclaim_ring(&incoming[i]);
    btl_sm_rings_used.value -= sender->ring.slots != NULL;
    detach(sender);
    *sender = (struct endpoint){.base = {.doorbell = &nobody, .own_words = sender->base.own_words}};
    opal_list_append(&departed, &sender->link);
}

/* This marker is empty. If the inbox is full, the peer just keeps its mapping. */
static void announce_departure(struct endpoint *endpoint)
{
    if ((endpoint->introduced || introduce(endpoint)) && reserve_in_inbox(endpoint, 0, 0).header)
        sm_commit(&endpoint->base);
}

/* ---- The peer's memory ---- */

static bool cross_copy(struct btl_endpoint *base, bool writing, void *local, struct iovec *remote,
                       size_t count)
{
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += remote[i].iov_len;
    if (!sm_cross_copy(&((struct endpoint *)base)->copier, writing, local, size, remote, count))
        return false;
    btl_sm_bytes.value += size;
    return true;
}

static bool sm_get(struct btl_endpoint *base, void *local, struct iovec *remote, size_t count)
{
    return cross_copy(base, false, local, remote, count);
}

static bool sm_put(struct btl_endpoint *base, const void *local, struct iovec *remote, size_t count)
{
    return cross_copy(base, true, (void *)local, remote, count);
}

static void sm_reach_words(struct btl_endpoint *base)
{
    void *words = mremap(base->peer_words, base->peer_word_count * sizeof(uint64_t),
                         BTL_SHARED_WORDS * sizeof(uint64_t), MREMAP_MAYMOVE);
    if (words == MAP_FAILED)
        opal_fatal("cannot map more of a peer's shared memory: %s", strerror(errno));
    base->peer_words = words;
    base->peer_word_count = BTL_SHARED_WORDS;
}

/* ---- Setting up ---- */

static int sm_open(const struct btl_host *host)
{
    /* A process that is alone on its node opens this transport only for outsiders, however many. */
    int rings = opal_job.local_size > 1 ? OPAL_MIN(btl_sm_rings, opal_job.local_size - 1) : btl_sm_rings;
    uint32_t data_size = LARGEST_RING_DATA;
    while (data_size > SMALLEST_RING_DATA && (size_t)rings * data_size > ALL_RINGS_DATA)
        data_size /= 2;
    void *base;
    size_t size = words_offset((uint32_t)rings, data_size) + BTL_SHARED_WORDS * sizeof(uint64_t);
    OPAL_TRY(opal_segment_create("tern-sm", size, &own_name, &base));
    own = base;
    own->ring_data_size = data_size;
    own->ring_count = (uint32_t)rings;
    atomic_init(&own->next_number, (uint32_t)opal_job.size);
    OPAL_TRY(sm_cross_copy_offer(&own->process));
    deliver = host->deliver;
    incoming[incoming_count++] = (struct source){.ring = inbox_of(own)};
    opal_doorbell_move(&own->doorbell);
    opal_poller_enable(&poller);
    return opal_rte_publish(address_key, &own_name, sizeof own_name);
}

static void sm_admit_outsiders(void)
{
    opal_card_add(address_key, &own_name, sizeof own_name);
}

static void sm_close(void)
{
    OPAL_LIST_EACH (link, &endpoints) {
        struct endpoint *endpoint = OPAL_CONTAINER_OF(link, struct endpoint, link);
        if (opal_proc_is_outsider(endpoint->proc))
            announce_departure(endpoint);
        detach(endpoint);
        free(endpoint);
    }
    while (!opal_list_empty(&departed))
        free(OPAL_CONTAINER_OF(opal_list_take_first(&departed), struct endpoint, link));
    if (!own)
        return;
    opal_poller_disable(&poller);
    opal_doorbell_move(NULL);
    /* Outsiders may live on, and keep the mapping. Of all this, they still read only batons and cells. */
    if (outsiders)
        madvise(own->inbox_slots, (size_t)(cells_of(own, 0) - (char *)own->inbox_slots), MADV_REMOVE);
    free(outsiders);
    outsiders = NULL;
    outsider_capacity = 0;
    opal_segment_destroy(&own_name, own);
    own = NULL;
    incoming_count = 0;
}

static int sm_connect(opal_proc peer, struct btl_endpoint **result)
{
    if (peer == opal_job.rank || !opal_proc_is_local(peer))
        return OPAL_ERROR(MPI_ERR_OTHER, "reaches only other processes on the same node");
    struct opal_segment_name name;
    void *base;
    OPAL_TRY(opal_rte_fetch(peer, address_key, sizeof name, &name));
    OPAL_TRY(opal_segment_attach(&name, &base));
    struct segment *segment = base;
    opal_segment_detach(words_of(segment) + FIRST_WORDS, (BTL_SHARED_WORDS - FIRST_WORDS) * sizeof(uint64_t));
    bool outsider = opal_proc_is_outsider(peer);
    struct endpoint *endpoint = opal_alloc(sizeof *endpoint);
    *endpoint = (struct endpoint){
        .base = {.doorbell = &segment->doorbell,
                 .own_words = words_of(own),
                 .peer_words = words_of(segment),
                 .peer_word_count = FIRST_WORDS},
        .side = opal_name_precedes(opal_proc_name(opal_job.rank), opal_proc_name(peer)) ? LOWER_RANK
                                                                                        : HIGHER_RANK,
        .introduced = !outsider,
        .number = outsider ? atomic_fetch_add(&segment->next_number, 1) : (uint32_t)opal_job.rank,
        .proc = peer,
        .inbox = inbox_of(segment),
        .packets_until_ring = PACKETS_BEFORE_RING,
        .segment = segment,
        .copier = {.process = segment->process},
    };
    opal_list_append(&endpoints, &endpoint->link);
    *result = &endpoint->base;
    return MPI_SUCCESS;
}

static struct btl sm = {
    .component = {.framework = "btl",
                  .name = "sm",
                  .help = "Shared memory between processes on one node",
                  .priority = 90},
    .reach = BTL_REACHES_NODE,
    .fragment_size = {FRAGMENT, FRAGMENT},
    .open = sm_open,
    .close = sm_close,
    .connect = sm_connect,
    .reserve = sm_reserve,
    .commit = sm_commit,
    .get = sm_get,
    .put = sm_put,
    .reach_words = sm_reach_words,
    .admit_outsiders = sm_admit_outsiders,
};
OPAL_COMPONENT(sm.component);
