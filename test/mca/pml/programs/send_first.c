/* Both ranks send 500 KB in small messages before they receive. With an argument, the sends are synchronous.
 */
#include <mpi.h>

enum { MESSAGES = 500, BYTES = 1000 };

int main(int argc, char **argv)
{
    static char data[BYTES];
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 0; i < MESSAGES; i++)
        (argc > 1 ? MPI_Ssend : MPI_Send)(data, BYTES, MPI_BYTE, !rank, 0, MPI_COMM_WORLD);
    for (int i = 0; i < MESSAGES; i++)
        MPI_Recv(data, BYTES, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
