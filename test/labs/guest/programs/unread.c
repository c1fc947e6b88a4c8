/* Rank 0 comes last to MPI_Finalize, with arrivals that it has never polled for. Late credit does that to a
 * correct program; messages that nobody receives do it more often, and in greater number. */
#include <mpi.h>
#include <stddef.h>
#include <unistd.h>

enum { MESSAGES = 100, LATENESS_US = 500000 };

int main(void)
{
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        usleep(LATENESS_US);
    for (int i = 0; rank == 1 && i < MESSAGES; i++)
        MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);
    return MPI_Finalize();
}
