/* Credit and rings go to the peers that are busy now. The senders take turns, and there is not enough of
 * either for all. Between its turns a sender waits inside MPI. */
// run: -n 10 --mca pml_unexpected_budget 768K --mca btl_sm_rings 2
// run: -n 10 --mca pml_unexpected_budget 768K --mca btl self,tcp -x TERN_TEST_TRANSPORT=tcp
#include "test/ompi/p2p/suite.h"

/* A message of BYTES is above a sender's even share of the credit, and six grants use up the rest. */
enum { BUDGET = 768 << 10, BYTES = 24000, BURST = 50, PATIENCE_S = 30 };
/* Nearly all that the pool has left when every grant is out. */
enum { BACKLOG = BUDGET * 9 / 20 / BYTES };

static void take_turns(void (*turn)(int sender))
{
    for (int sender = 0; sender < receiver; sender++) {
        if (receiving)
            MPI_Send(NULL, 0, MPI_BYTE, sender, 0, control);
        if (rank == sender)
            MPI_Recv(NULL, 0, MPI_BYTE, receiver, 0, control, MPI_STATUS_IGNORE);
        if (receiving || rank == sender)
            turn(sender);
    }
    for (int sender = 0; receiving && sender < receiver; sender++)
        MPI_Send(NULL, 0, MPI_BYTE, sender, 0, control);
    if (!receiving)
        MPI_Recv(NULL, 0, MPI_BYTE, receiver, 0, control, MPI_STATUS_IGNORE);
}

/* Both return the sender's word. */
static bool agree(int sender, bool word, double since)
{
    int other = receiving ? sender : receiver;
    bool theirs;
    MPI_Sendrecv(&word, 1, MPI_C_BOOL, other, 1, &theirs, 1, MPI_C_BOOL, other, 1, control,
                 MPI_STATUS_IGNORE);
    if (MPI_Wtime() - since > PATIENCE_S)
        FAIL("rank %d is busy in vain", sender);
    return receiving ? theirs : word;
}

static void send_until_eager(int sender)
{
    bool eager = false;
    for (double start = MPI_Wtime(); !agree(sender, eager, start);) {
        uint64_t before = test_counter("pml_rendezvous_sends");
        if (receiving)
            CHECK_RECV(BYTES, sender, 1, WORLD);
        else
            MPI_Send(pattern(1), BYTES, MPI_BYTE, receiver, 1, WORLD);
        eager = test_counter("pml_rendezvous_sends") == before;
        CHECK(test_counter("pml_granted_bytes") <= BUDGET / 4);
    }
}

/* All these sends finish before any of their receives is posted. */
static void send_first(int sender)
{
    for (int tag = 0; !receiving && tag < BACKLOG; tag++)
        MPI_Send(pattern(tag), BYTES, MPI_BYTE, receiver, tag, WORLD);
    agree(sender, true, MPI_Wtime());
    CHECK(test_counter("pml_unexpected_bytes") <= BUDGET);
    for (int tag = 0; receiving && tag < BACKLOG; tag++)
        CHECK_RECV(BYTES, sender, tag, WORLD);
}

/* A sender talks only to the receiver, so a ring that it uses is one of that rank's. */
static void send_until_in_a_ring(int sender)
{
    bool has_ring = false;
    for (double start = MPI_Wtime(); !agree(sender, has_ring, start);) {
        for (int tag = 0; !receiving && tag < BURST; tag++)
            MPI_Send(pattern(tag), tag * tag % 700, MPI_BYTE, receiver, tag, WORLD);
        for (int tag = 0; receiving && tag < BURST; tag++) {
            MPI_Status status;
            MPI_Probe(sender, MPI_ANY_TAG, WORLD, &status);
            CHECK_EQUAL(status.MPI_TAG, tag);
            CHECK_RECV(tag * tag % 700, sender, tag, WORLD);
        }
        has_ring = !over_shared_memory() || test_counter("btl_sm_rings_used") > 0;
    }
}

int main(void)
{
    suite_begin();
    take_turns(send_first);
    for (int lap = 0; lap < 2; lap++) {
        take_turns(send_until_in_a_ring);
        take_turns(send_until_eager);
    }
    take_turns(send_first);
    return suite_end();
}
