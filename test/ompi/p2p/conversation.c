/* Two ranks talk in seeded bursts: in turn, at once, and one way. On shared memory that mixes packets
 * in the baton with packets in the rings, over many laps. Every message must arrive whole and in order. */
// run: -n 2
#include "test/support/check_mpi.h"

enum { ROUNDS = 12000, MOST_IN_BURST = 5, LARGEST = 20000 };

struct burst {
    int count, sizes[MOST_IN_BURST];
};

static struct burst burst_from(unsigned *seed)
{
    static const int limits[] = {8, 8, 48, 48, 300, 3000, LARGEST};
    struct burst burst = {.count = rand_r(seed) % 2 ? 1 : rand_r(seed) % (MOST_IN_BURST + 1)};
    for (int i = 0; i < burst.count; i++) {
        int limit = limits[rand_r(seed) % OPAL_COUNT_OF(limits)];
        burst.sizes[i] = rand_r(seed) % (limit + 1);
    }
    return burst;
}

static unsigned char byte_of(int serial, int index)
{
    return (unsigned char)(serial * 31 + index + index / 251);
}

static void receive_burst(const struct burst *burst, int peer)
{
    static int serial;
    static unsigned char bytes[LARGEST];
    for (int i = 0; i < burst->count; i++, serial++) {
        MPI_Status status;
        int size;
        MPI_Recv(bytes, LARGEST, MPI_BYTE, peer, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
        MPI_Get_count(&status, MPI_BYTE, &size);
        CHECK_EQUAL(status.MPI_TAG, serial);
        CHECK_EQUAL(size, burst->sizes[i]);
        for (int index = 0; index < size; index++)
            if (bytes[index] != byte_of(serial, index))
                FAIL("byte %d of message %d is wrong", index, serial);
    }
}

static void start_burst(const struct burst *burst, int peer, MPI_Request *requests)
{
    static int serial;
    static unsigned char bytes[MOST_IN_BURST][LARGEST];
    for (int i = 0; i < burst->count; i++, serial++) {
        for (int index = 0; index < burst->sizes[i]; index++)
            bytes[i][index] = byte_of(serial, index);
        MPI_Isend(bytes[i], burst->sizes[i], MPI_BYTE, peer, serial, MPI_COMM_WORLD, &requests[i]);
    }
}

int main(void)
{
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    unsigned seed = 1;
    for (int round = 0; round < ROUNDS; round++) {
        struct burst bursts[2];
        bursts[0] = burst_from(&seed);
        bursts[1] = burst_from(&seed);
        bool listens_first = rand_r(&seed) % 3 == rank;
        MPI_Request requests[MOST_IN_BURST];
        if (listens_first)
            receive_burst(&bursts[!rank], !rank);
        start_burst(&bursts[rank], !rank, requests);
        if (!listens_first)
            receive_burst(&bursts[!rank], !rank);
        MPI_Waitall(bursts[rank].count, requests, MPI_STATUSES_IGNORE);
    }
    CHECK(test_counter("btl_sm_bytes") == 0 || test_counter("btl_sm_baton_packets") > 0);
    return MPI_Finalize();
}
