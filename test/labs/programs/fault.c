/* fault HOW: two ranks in trouble. Each writes its process id to ready.RANK when the test
 * may strike.
 *   abort, bad-argument  rank 1 fails by itself
 *   linger               rank 1 polls long after rank 0 has entered MPI_Finalize; both succeed
 *   busy                 they keep swapping messages
 *   idle                 after a first message, both wait for another
 *   late                 their first message waits for the file "go" */
#include "test/support/check_mpi.h"

#include <unistd.h>

static void swap(int rank)
{
    static char bytes[1 << 16];
    MPI_Sendrecv_replace(bytes, sizeof bytes, MPI_CHAR, !rank, 0, !rank, 0, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
}

static void announce(int rank)
{
    FILE *file = fopen(rank ? "ready.1" : "ready.0", "w");
    CHECK(file);
    fprintf(file, "%d\n", (int)getpid());
    fclose(file);
}

int main(int argc, char **argv)
{
    const char *how = argv[1];
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 1 && strcmp(how, "abort") == 0)
        MPI_Abort(MPI_COMM_WORLD, 7);
    if (rank == 1 && strcmp(how, "bad-argument") == 0)
        MPI_Send(NULL, 0, MPI_INT, 7, 0, MPI_COMM_WORLD);
    if (strcmp(how, "linger") == 0) {
        swap(rank);
        for (double start = MPI_Wtime(); rank == 1 && MPI_Wtime() - start < 0.3;)
            MPI_Iprobe(0, 0, MPI_COMM_WORLD, &(int){0}, MPI_STATUS_IGNORE);
        return MPI_Finalize();
    }
    if (strcmp(how, "late") == 0) {
        announce(rank);
        while (access("go", F_OK) != 0)
            usleep(10 * 1000);
        swap(rank);
    } else if (strcmp(how, "busy") == 0 || strcmp(how, "idle") == 0) {
        swap(rank);
        announce(rank);
    }
    while (strcmp(how, "busy") == 0)
        swap(rank);
    MPI_Recv(NULL, 0, MPI_INT, !rank, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return EXIT_FAILURE;
}
