/* The shared-memory ring, with a sender's and a receiver's view of the same memory in one thread. */
#include "mca/btl/sm/ring.h"
#include "test/support/check_unit.h"

enum { DATA = 4096, HEADER = 16, LARGEST = DATA / SM_PAYLOAD_FRACTION };

static struct sm_slot slots[SM_MIN_SLOTS];
static _Alignas(OPAL_CACHE_LINE) char data[DATA];
static _Atomic struct sm_position consumed;
static struct sm_ring sender, receiver;

/* Makes an empty ring that looks as if it had reached `start`. */
static void start_at(struct sm_position start)
{
    for (uint32_t back = 1; start.slot && back <= SM_MIN_SLOTS; back++)
        slots[(start.slot - back) % SM_MIN_SLOTS].descriptor =
            sm_descriptor(sm_lap(start.slot - back), HEADER, 0, 0);
    consumed = start;
    sender = receiver = (struct sm_ring){slots, data, SM_MIN_SLOTS, DATA, &consumed, start, start};
}

static bool try_send(size_t size, uint32_t serial)
{
    struct sm_slot *slot = sm_ring_slot(&sender, sender.next);
    struct sm_position end = {sender.next.slot + 1, sender.next.byte};
    char *payload = sm_ring_payload(&sender, slot, &end, HEADER, size);
    if (!sm_ring_has_room(&sender, end))
        return false;
    memset(payload, (char)serial, size);
    slot->descriptor = sm_descriptor(sm_lap(sender.next.slot), HEADER, size, serial);
    sender.next = end;
    return true;
}

static bool try_receive(uint32_t serial)
{
    uint64_t descriptor = sm_ring_peek(&receiver);
    if (!descriptor)
        return false;
    size_t size = (uint16_t)(descriptor >> 16);
    struct sm_position end = {receiver.next.slot + 1, receiver.next.byte};
    const char *payload =
        sm_ring_payload(&receiver, sm_ring_slot(&receiver, receiver.next), &end, HEADER, size);
    bool intact = descriptor >> 32 == serial;
    for (size_t i = 0; i < size; i++)
        intact &= payload[i] == (char)serial;
    if (!intact)
        ck_abort_msg("packet %u is damaged or out of order", serial);
    sm_ring_consume(&receiver, end);
    return true;
}

static void run_traffic(void)
{
    unsigned seed = 5;
    uint32_t sent = 0, received = 0, refusals = 0;
    while (received < 100000) {
        size_t limit = rand_r(&seed) % 2 ? 40 : LARGEST;
        for (int burst = rand_r(&seed) % 400; burst > 0; burst--) {
            bool drained = sent == received, accepted = try_send((size_t)rand_r(&seed) % (limit + 1), sent);
            if (drained && !accepted)
                ck_abort_msg("a drained ring refused packet %u", sent);
            sent += accepted;
            refusals += !accepted;
        }
        for (int burst = rand_r(&seed) % 400; burst > 0; burst--) {
            if (try_receive(received) != (received < sent))
                ck_abort_msg("packet %u is lost, or appeared before it was sent", received);
            received += received < sent;
        }
    }
    ck_assert_uint_gt(refusals, 0);
}

START_TEST(packets_arrive_whole_and_in_order)
{
    start_at((struct sm_position){0, 0});
    run_traffic();
}
END_TEST

START_TEST(the_counters_wrap)
{
    start_at((struct sm_position){UINT32_MAX - 1000, UINT32_MAX - 100 * OPAL_CACHE_LINE + 1});
    run_traffic();
}
END_TEST

UNIT_MAIN(packets_arrive_whole_and_in_order, the_counters_wrap)
