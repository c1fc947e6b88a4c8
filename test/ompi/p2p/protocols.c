/* Which protocol a message takes, and what happens when the kernel denies access to another
 * process's memory. The arguments say when a seccomp filter starts to deny it, and in how many ranks. */
// run: -n 2 --mca pml_eager_limit 5000 --mca pml_large_protocol copy -- never 0
// run: -n 2 --mca pml_eager_limit 5000 -- before 2
// run: -n 2 --mca pml_eager_limit 5000 -- before 1
// run: -n 2 --mca pml_eager_limit 5000 -- after 2
// run: -n 2 --mca pml_eager_limit 5000 --mca pml_large_protocol direct -- after 1
#include "test/ompi/p2p/suite.h"
#include "test/support/capture.h"
#include "test/support/deny.h"

enum { EAGER_LIMIT = 5000 };

static bool can_read_peer(void)
{
    pid_t process = (pid_t)trade(getpid());
    bool readable = can_read(process, (void *)trade((intptr_t)noise));
    return trade(readable) && readable;
}

static void check_protocol(__typeof__(MPI_Isend) *start, int bytes, bool eager)
{
    uint64_t eager_before = test_counter("pml_eager_sends");
    uint64_t rendezvous_before = test_counter("pml_rendezvous_sends");
    MPI_Request send;
    start(pattern(1), bytes, MPI_BYTE, peer, 1, WORLD, &send);
    CHECK_RECV(bytes, peer, 1, WORLD);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    CHECK_EQUAL(test_counter("pml_eager_sends") - eager_before, eager);
    CHECK_EQUAL(test_counter("pml_rendezvous_sends") - rendezvous_before, !eager);
}

/* Sends large messages each way in turn, then both ways. Returns the bytes that went directly. */
static int64_t exchange_quietly(void)
{
    enum { WINDOW = 3, BYTES = 4 << 20 };
    uint64_t direct_before = test_counter("pml_direct_bytes");
    for (int directions = 1; directions <= 3; directions++) {
        bool to_me = directions >> rank & 1, to_peer = directions >> peer & 1;
        struct buffer in[WINDOW];
        MPI_Request requests[2 * WINDOW];
        for (int i = 0; i < WINDOW; i++)
            in[i] = incoming(BYTES);
        int original = capture_begin();
        for (int i = 0; i < WINDOW; i++) {
            MPI_Irecv(BUFFER(in[i]), to_me ? peer : MPI_PROC_NULL, i, WORLD, &requests[i]);
            requests[WINDOW + i] = start_send(BYTES - i, to_peer ? peer : MPI_PROC_NULL, i, WORLD);
        }
        MPI_Waitall(2 * WINDOW, requests, MPI_STATUSES_IGNORE);
        const char *printed = capture_end(original);
        if (*printed)
            FAIL("the library printed: %s", printed);
        for (int i = 0; i < WINDOW; i++)
            CHECK_RECEIVED(in[i], to_me ? BYTES - i : 0, i);
    }
    return (int64_t)(test_counter("pml_direct_bytes") - direct_before);
}

static bool protocol_is(const char *name)
{
    const char *protocol = getenv("TERN_MCA_pml_large_protocol");
    return protocol && strcmp(protocol, name) == 0;
}

int main(int argc, char **argv)
{
    const char *rank_text = getenv("PMIX_RANK");
    CHECK(argc == 3 && rank_text);
    bool denied = strtol(rank_text, NULL, 10) < strtol(argv[2], NULL, 10);
    bool before = strcmp(argv[1], "before") == 0;
    if (denied && before)
        deny_access();
    int original = capture_begin();
    suite_begin();
    CHECK(!*capture_end(original));

    if (!before) {
        int64_t direct_bytes = exchange_quietly();
        direct_bytes += trade(direct_bytes);
        if (protocol_is("copy"))
            CHECK_EQUAL(direct_bytes, 0);
        if (protocol_is("direct") && over_shared_memory()) {
            if (!can_read_peer())
                test_skip("this kernel does not let one rank read another's memory");
            CHECK(direct_bytes > 0);
        }
        if (denied)
            deny_access();
    }
    int64_t direct_bytes = exchange_quietly();
    if (denied && over_shared_memory())
        CHECK_EQUAL(direct_bytes, 0);

    check_protocol(MPI_Isend, 0, true);
    check_protocol(MPI_Isend, EAGER_LIMIT, true);
    check_protocol(MPI_Isend, EAGER_LIMIT + 1, false);
    check_protocol(MPI_Issend, TINY, false);
    return suite_end();
}
