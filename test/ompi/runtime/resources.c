/* What a rank costs others on its node: memory after talking to everybody, and the processor while it waits.
 */
// run: -n 32 --mca btl self,sm,tcp -- memory
// run: -n 4 -- waiting
#include "test/support/usage.h"

#include <time.h>
#include <unistd.h>

enum { LARGE = 1 << 20 };

static int rank, size;

static long rollup_kib(const char *field)
{
    return usage_kib("/proc/self/smaps_rollup", field);
}

static void check_memory(void)
{
    static char out[LARGE], in[LARGE];
    memset(out, rank, LARGE);
    for (int shift = 1; shift < size; shift++) {
        int to = (rank + shift) % size, from = (rank - shift + size) % size;
        for (int left = 40; left >= 0; left--)
            MPI_Sendrecv(out, left ? 8 : LARGE, MPI_BYTE, to, 0, in, LARGE, MPI_BYTE, from, 0, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
        CHECK_EQUAL(in[LARGE - 1], from);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(rollup_kib("Pss_Shmem:") <= 2 << 10);
    CHECK(usage_of_segments().kib <= size * (5 << 10));
#ifndef __SANITIZE_ADDRESS__ /* whose own memory is far larger */
    CHECK(rollup_kib("Pss:") - 2 * LARGE / 1024 <= 4 << 10);
#endif
    MPI_Barrier(MPI_COMM_WORLD);
}

static double seconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Rank 1 waits for a message, rank 2 for room to send, and rank 3 in a collective. */
static void check_waiting(void)
{
    enum { FLOOD = 100, EAGER = 60000 };
    static char bytes[EAGER];
    for (int i = 0; i < 20; i++)
        MPI_Barrier(MPI_COMM_WORLD);
    double start = seconds(CLOCK_MONOTONIC), used = seconds(CLOCK_PROCESS_CPUTIME_ID);
    if (rank == 0) {
        sleep(2);
        MPI_Send(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        for (int i = 0; i < FLOOD; i++)
            MPI_Recv(bytes, EAGER, MPI_BYTE, 2, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    if (rank == 1)
        MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; rank == 2 && i < FLOOD; i++)
        MPI_Send(bytes, EAGER, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    double share = (seconds(CLOCK_PROCESS_CPUTIME_ID) - used) / (seconds(CLOCK_MONOTONIC) - start);
    printf("rank %d used %.1f%% of a core\n", rank, 100 * share);
    CHECK(rank == 0 || share < 0.05);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (strcmp(argv[1], "memory") == 0)
        check_memory();
    else
        check_waiting();
    return MPI_Finalize();
}
