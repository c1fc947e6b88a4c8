// Both ranks print through a buffer that stdio knows nothing of, and rank 1 aborts. With an argument,
// rank 0 is printing numbers all the while.
#include <iostream>
#include <mpi.h>

int main(int argc, char **)
{
    std::ios::sync_with_stdio(false);
    int rank;
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (argc == 1)
        std::cout << "from " << rank << '\n';
    for (long line = 1; argc > 1 && rank == 0; line++) {
        std::cout << line << '\n';
        if (line == 1000)
            MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1)
        MPI_Abort(MPI_COMM_WORLD, 3);
    MPI_Barrier(MPI_COMM_WORLD);
}
