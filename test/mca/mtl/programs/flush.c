/* Rank 0 puts and flushes, and then tells rank 1, which must find all the data in its memory. */
#include "test/support/check_mpi.h"

enum { ROUNDS = 100, PUTS = 5 };

int main(void)
{
    int rank, *memory;
    MPI_Win win;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Win_allocate(PUTS * sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &win);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, win);
    for (int round = 1; round <= ROUNDS; round++) {
        for (int i = 0; rank == 0 && i < PUTS; i++)
            MPI_Put(&round, 1, MPI_INT, 1, i, 1, MPI_INT, win);
        MPI_Win_flush(1, win);
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Win_sync(win);
        for (int i = 0; rank == 1 && i < PUTS; i++)
            CHECK_EQUAL(memory[i], round);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    CHECK_EQUAL(test_counter("osc_rdma_operations"), rank == 0 ? ROUNDS * PUTS : 0);
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    return MPI_Finalize();
}
