/* Receives into memory that has never been written, in each way, and branches on every byte. For two ranks.
 */
#include "test/support/check_mpi.h"

static void check_and_free(char *bytes, int size, int expected)
{
    for (int i = 0; i < size; i++)
        CHECK_EQUAL(bytes[i], expected);
    free(bytes);
}

int main(void)
{
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int size = 1; size <= 1 << 21; size *= 8) {
        char *out = memset(malloc(size), 1 + rank, size), *in = malloc(size);
        if (rank == 0)
            MPI_Send(out, size, MPI_CHAR, 1, 0, MPI_COMM_WORLD);
        MPI_Recv(in, size, MPI_CHAR, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (rank == 1)
            MPI_Send(out, size, MPI_CHAR, 0, 0, MPI_COMM_WORLD);
        check_and_free(in, size, 2 - rank);

        MPI_Allreduce(out, in = malloc(size), size, MPI_SIGNED_CHAR, MPI_SUM, MPI_COMM_WORLD);
        check_and_free(in, size, 3);

        MPI_Win win;
        MPI_Win_create(in = malloc(size), size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
        MPI_Win_fence(0, win);
        MPI_Put(out, size, MPI_CHAR, !rank, 0, size, MPI_CHAR, win);
        MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
        MPI_Win_free(&win);
        check_and_free(in, size, 2 - rank);
        free(out);
    }
    return MPI_Finalize();
}
