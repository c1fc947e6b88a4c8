/* The shared-memory inbox at its real size, with many senders and the receiver in one thread. */
#include "mca/btl/sm/inbox.h"
#include "test/mca/random.h"
#include "test/support/check_unit.h"

#include <limits.h>

enum { HEADER = 16, SENDERS = 5 };

static struct sm_inbox inbox;
static bool held[SM_UNITS];
static uint32_t pushed, collected;

/* Returns the first unit, or -1. */
static int reserve(size_t size, unsigned *turn)
{
    int first = sm_inbox_take(&inbox, size, turn), end = first + (int)sm_units_for(size);
    if (first < 0)
        return first;
    if (end > SM_UNITS || (size_t)(end - first) * SM_UNIT < size)
        ck_abort_msg("%zu bytes do not fit at unit %d", size, first);
    for (int unit = first; unit < end; unit++) {
        if (held[unit])
            ck_abort_msg("unit %d was handed out twice", unit);
        held[unit] = true;
    }
    return first;
}

static void commit(int unit, size_t size)
{
    sm_inbox_push(&inbox, &inbox.slots[unit], (struct sm_packet){0, HEADER, (uint16_t)size, 0, pushed++});
}

static void drain(void)
{
    static uint16_t units[SM_UNITS];
    for (unsigned left = sm_inbox_collect(&inbox, units); left > 0; left--) {
        unsigned unit = units[left - 1];
        struct sm_packet packet = sm_slot_peek(&inbox.slots[unit]);
        if (packet.number != collected++ || packet.header_size != HEADER)
            ck_abort_msg("packet %u is damaged or out of order", collected - 1);
        memset(&held[unit], 0, sm_units_for(packet.payload_size));
        sm_inbox_give(&inbox, unit, packet.payload_size);
    }
    ck_assert_uint_eq(collected, pushed);
}

/* Returns how many packets fitted. */
static unsigned fill(size_t size, unsigned turn)
{
    unsigned count = 0;
    for (int unit; (unit = reserve(size, &turn)) >= 0; count++)
        commit(unit, size);
    return count;
}

START_TEST(free_runs_are_those_that_a_search_finds)
{
    random_seed(0);
    for (int round = 0; round < 500; round++) {
        uint64_t taken = 0;
        for (size_t bits = below(12); bits > 0; bits--)
            taken |= UINT64_C(1) << below(SM_GROUP_UNITS);
        for (unsigned count = 1; count <= SM_GROUP_UNITS; count++) {
            uint64_t runs = 0;
            for (unsigned unit = 0; unit + count <= SM_GROUP_UNITS; unit++)
                runs |= (uint64_t) !(taken & sm_run_bits(unit, count)) << unit;
            if (sm_free_runs(taken, count) != runs)
                ck_abort_msg("runs of %u in %#lx", count, taken);
        }
    }
}
END_TEST

START_TEST(packets_share_no_unit_and_come_in_the_order_of_their_commits)
{
    struct {
        unsigned turn;
        int unit; /* between reserve and commit */
        size_t size;
    } senders[SENDERS];
    for (unsigned i = 0; i < SENDERS; i++)
        senders[i] = (__typeof__(*senders)){UINT_MAX - 1000 * i, -1, 0};
    random_seed(1);
    unsigned refusals = 0;
    while (pushed < 100000) {
        __typeof__(*senders) *sender = &senders[below(SENDERS)];
        if (sender->unit >= 0)
            commit(sender->unit, sender->size);
        sender->size = below((SM_LARGEST_PAYLOAD >> below(10)) + 1);
        sender->unit = reserve(sender->size, &sender->turn);
        refusals += sender->unit < 0;
        if (below(300) == 0)
            drain();
    }
    ck_assert_uint_gt(refusals, 0);
}
END_TEST

START_TEST(data_cannot_keep_out_control_packets)
{
    ck_assert(sm_inbox_has_room(&inbox, (size_t)SM_FIRST_SMALL_GROUP * SM_LARGEST_PAYLOAD, 3));
    ck_assert_uint_eq(fill(SM_LARGEST_PAYLOAD, 3), SM_FIRST_SMALL_GROUP);
    ck_assert(!sm_inbox_has_room(&inbox, 1, 3));
    ck_assert_uint_eq(fill(SM_UNIT + 1, 3), 0);
    ck_assert_uint_eq(fill(0, 3), SM_UNITS - SM_FIRST_SMALL_GROUP * SM_GROUP_UNITS);
    drain();
    ck_assert_uint_eq(fill(SM_UNIT, 3), SM_UNITS);
    drain();
}
END_TEST

START_TEST(a_stalled_sender_keeps_only_its_own_units)
{
    int stalled = reserve(SM_LARGEST_PAYLOAD, &(unsigned){0});
    for (unsigned lap = 0; lap < 20; lap++) {
        ck_assert_uint_eq(fill(SM_LARGEST_PAYLOAD, lap), SM_FIRST_SMALL_GROUP - 1);
        drain();
        ck_assert_uint_eq(fill(8, lap), SM_UNITS - SM_GROUP_UNITS);
        drain();
    }
    commit(stalled, SM_LARGEST_PAYLOAD);
    drain();
    ck_assert_uint_eq(fill(8, 0), SM_UNITS);
}
END_TEST

UNIT_MAIN(free_runs_are_those_that_a_search_finds,
          packets_share_no_unit_and_come_in_the_order_of_their_commits, data_cannot_keep_out_control_packets,
          a_stalled_sender_keeps_only_its_own_units)
