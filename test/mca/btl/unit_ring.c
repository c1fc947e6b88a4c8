/* The shared-memory ring, with a sender's and a receiver's view of the same memory in one thread. */
#include "mca/btl/sm/ring.h"
#include "test/support/check_unit.h"

enum { HEADER = 16, LARGEST = SM_RING_PAYLOAD };

static struct sm_ring ring;
static struct sm_cursor sender, receiver;

/* Makes an empty ring that looks as if it had reached `start`. */
static void start_at(struct sm_position start)
{
    for (uint32_t back = 1; start.slot && back <= SM_RING_SLOTS; back++)
        ring.slots[(start.slot - back) % SM_RING_SLOTS].descriptor =
            sm_descriptor_of((struct sm_packet){.mark = sm_lap(start.slot - back), .header_size = HEADER});
    ring.consumed = start;
    sender = receiver = sm_cursor_of(&ring);
}

/* Where the next packet's payload lies. `end` is set to the position after the packet. */
static char *payload_at(const struct sm_cursor *cursor, size_t size, struct sm_position *end)
{
    *end = (struct sm_position){cursor->next.slot + 1, cursor->next.byte};
    if (sm_fits_slot(HEADER, size))
        return sm_ring_slot(cursor, cursor->next.slot)->bytes + HEADER;
    char *payload = sm_ring_payload(cursor, end, size);
    if (payload < ring.data || payload + size > ring.data + SM_RING_DATA)
        ck_abort_msg("a payload of %zu bytes lies outside the data area", size);
    return payload;
}

static bool try_send(size_t size, uint32_t serial)
{
    struct sm_position end;
    char *payload = payload_at(&sender, size, &end);
    if (!sm_ring_has_room(&sender, end))
        return false;
    memset(payload, (char)serial, size);
    struct sm_packet packet = {sm_lap(sender.next.slot), HEADER, (uint16_t)size, 0, serial};
    sm_slot_publish(sm_ring_slot(&sender, sender.next.slot), sm_descriptor_of(packet));
    sender.next = end;
    return true;
}

static bool try_receive(uint32_t serial)
{
    struct sm_packet packet;
    if (!sm_ring_peek(&receiver, &packet))
        return false;
    struct sm_position end;
    const char *payload = payload_at(&receiver, packet.payload_size, &end);
    bool intact = packet.number == serial && packet.header_size == HEADER && packet.unit == 0;
    for (size_t i = 0; i < packet.payload_size; i++)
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
        if (received == sent && rand_r(&seed) % 4 == 0) { /* the ring changes hands */
            sm_ring_return(&receiver);
            sender = receiver = sm_cursor_of(&ring);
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
