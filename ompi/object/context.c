/* The allocator of context ids. An id below `never_used` is in use, free, or parked: released, but
 * with messages that nobody received, which a new communicator must not see. */
#include "ompi/object/context.h"

#include "mca/pml/pml.h"
#include "ompi/object/comm.h"

struct ids {
    uint32_t *at;
    size_t count, capacity;
};

static uint32_t never_used;
static struct ids free_ids; /* a heap, with the lowest first */
static struct ids parked;

static void append(struct ids *ids, uint32_t id)
{
    if (ids->count == ids->capacity) {
        ids->capacity = OPAL_MAX(2 * ids->capacity, 16);
        ids->at = opal_resize(ids->at, ids->capacity, sizeof id);
    }
    ids->at[ids->count++] = id;
}

void ompi_context_release(uint32_t id)
{
    size_t hole = free_ids.count;
    append(&free_ids, id);
    for (; hole > 0 && free_ids.at[(hole - 1) / 2] > id; hole = (hole - 1) / 2)
        free_ids.at[hole] = free_ids.at[(hole - 1) / 2];
    free_ids.at[hole] = id;
}

static uint32_t take_lowest(void)
{
    uint32_t *heap = free_ids.at;
    uint32_t lowest = heap[0], last = heap[--free_ids.count];
    size_t hole = 0;
    for (size_t child = 1; child < free_ids.count; hole = child, child = 2 * child + 1) {
        child += child + 1 < free_ids.count && heap[child + 1] < heap[child];
        if (heap[child] > last)
            break;
        heap[hole] = heap[child];
    }
    heap[hole] = last;
    return lowest;
}

static bool has_messages(uint32_t id)
{
    for (enum ompi_channel channel = 0; channel < OMPI_CHANNELS; channel++)
        if (pml_context_has_messages(ompi_context_of(id, channel)))
            return true;
    return false;
}

/* A parked id drains if the senders cancel. Looking at one per reservation keeps the cost constant. */
static void revisit_parked(void)
{
    static size_t turn;
    if (parked.count == 0)
        return;
    uint32_t *id = &parked.at[turn++ % parked.count];
    if (!has_messages(*id)) {
        ompi_context_release(*id);
        *id = parked.at[--parked.count];
    }
}

uint32_t ompi_context_reserve(void)
{
    revisit_parked();
    while (free_ids.count > 0) {
        uint32_t id = take_lowest();
        if (!has_messages(id))
            return id;
        append(&parked, id);
    }
    if (never_used == UINT32_MAX / OMPI_CHANNELS)
        opal_fatal("this process has %" PRIu32 " communicators, which is the limit", never_used);
    return never_used++;
}
