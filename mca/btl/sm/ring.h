/* The ring that carries packets through shared memory to one receiver.
 *
 * A packet takes one slot, which is a cache line: a descriptor, the header, and the payload if it
 * fits. A longer payload goes to the ring's data area, in whole lines and in the same order as the
 * slots, so both sides work out its place. The descriptor is stored last and holds the lap number.
 * Nothing else is ever stored there, so stale bytes cannot pass for a packet and the receiver need not
 * clear a slot.
 *
 *     sender:    position = next; fill slot and data; release-store descriptor
 *     receiver:  acquire-load descriptor; consume; now and then release-store `consumed`
 *
 * With one sender, the next position is private. With many, they take positions by compare-and-swap. */
#pragma once

#include "mca/btl/btl.h"

struct sm_slot {
    _Atomic uint64_t descriptor; /* written by the sender */
    char bytes[BTL_MAX_HEADER];
};
static_assert(sizeof(struct sm_slot) == OPAL_CACHE_LINE, "a small packet is one cache line");

/* Counts of slots and of data bytes since the start. Both wrap. */
struct sm_position {
    _Alignas(8) uint32_t slot;
    uint32_t byte;
};
static_assert(sizeof(struct sm_position) == 8, "a position is updated atomically");

/* One process's view of a ring. Both capacities are powers of two. */
struct sm_ring {
    struct sm_slot *slots;
    char *data;
    uint32_t slot_count, data_size;
    _Atomic struct sm_position *consumed; /* written by the receiver */
    struct sm_position next;              /* to read, or to write if there is one sender */
    struct sm_position returned;          /* `consumed` as last written or read */
};

enum {
    SM_MIN_SLOTS = 256,
    /* Space is returned an eighth at a time, and no payload exceeds a quarter. So a ring that has been
     * drained has room for any packet, even one that must skip the end of the data area. */
    SM_RETURN_FRACTION = 8,
    SM_PAYLOAD_FRACTION = 4,
};

/* Differs from the value of the lap before, and on the first lap from zero. */
static inline uint8_t sm_lap(uint32_t slot)
{
    return (uint8_t)(slot / SM_MIN_SLOTS + 1);
}

enum { SM_IN_CELL = 1 << 15 };

/* From the low end: a mark (8 bits), header size (7), SM_IN_CELL, payload size (16), a number (32). In a ring
 * the mark is the lap, and in one with many senders the number says which. */
static inline uint64_t sm_descriptor(uint8_t mark, size_t header_size, size_t payload_size, uint32_t number)
{
    return mark | header_size << 8 | payload_size << 16 | (uint64_t)number << 32;
}

static inline struct sm_slot *sm_ring_slot(const struct sm_ring *ring, struct sm_position position)
{
    return &ring->slots[position.slot & (ring->slot_count - 1)];
}

/* The place of the payload of the packet in `slot`. Moves `position` past it if it is in the data area. */
OPAL_INLINE char *sm_ring_payload(const struct sm_ring *ring, struct sm_slot *slot,
                                  struct sm_position *position, size_t header_size, size_t payload_size)
{
    if (OPAL_LIKELY(header_size + payload_size <= sizeof slot->bytes))
        return slot->bytes + header_size;
    uint32_t size = (uint32_t)opal_round_up(payload_size, OPAL_CACHE_LINE);
    uint32_t offset = position->byte & (ring->data_size - 1);
    if (offset + size > ring->data_size) {
        position->byte += ring->data_size - offset;
        offset = 0;
    }
    position->byte += size;
    return ring->data + offset;
}

static inline bool sm_ring_fits(const struct sm_ring *ring, struct sm_position end)
{
    return end.slot - ring->returned.slot <= ring->slot_count &&
           end.byte - ring->returned.byte <= ring->data_size;
}

/* Partner: the store in sm_ring_consume. The receiver has finished reading what it returned. */
static inline void sm_ring_refresh(struct sm_ring *ring)
{
    ring->returned = atomic_load_explicit(ring->consumed, memory_order_acquire);
}

/* Whether a sender may write everything before `end`. */
static inline bool sm_ring_has_room(struct sm_ring *ring, struct sm_position end)
{
    if (OPAL_LIKELY(sm_ring_fits(ring, end)))
        return true;
    sm_ring_refresh(ring);
    return sm_ring_fits(ring, end);
}

/* The descriptor of the next packet, or 0 if none has arrived. */
static inline uint64_t sm_ring_peek(const struct sm_ring *ring)
{
    /* Partner: the sender's store of the descriptor, which follows all its writes to the packet. */
    uint64_t descriptor =
        atomic_load_explicit(&sm_ring_slot(ring, ring->next)->descriptor, memory_order_acquire);
    return (uint8_t)descriptor == sm_lap(ring->next.slot) ? descriptor : 0;
}

/* The receiver has finished with everything before `end`. */
static inline void sm_ring_consume(struct sm_ring *ring, struct sm_position end)
{
    ring->next = end;
    if (end.slot - ring->returned.slot >= ring->slot_count / SM_RETURN_FRACTION ||
        end.byte - ring->returned.byte >= ring->data_size / SM_RETURN_FRACTION) {
        ring->returned = end;
        atomic_store_explicit(ring->consumed, end, memory_order_release);
    }
}
