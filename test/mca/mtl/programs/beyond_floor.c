/* Both ranks send first. The message is above pml_eager_limit and their credit, but the MTL would take it
 * before its match, and the pool has room for it. */
#include "test/support/check_mpi.h"

int main(void)
{
    static char out[200 << 10], in[sizeof out];
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    memset(out, 1 + rank, sizeof out);
    MPI_Send(out, sizeof out, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD);
    MPI_Recv(in, sizeof in, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (size_t i = 0; i < sizeof in; i++)
        CHECK_EQUAL(in[i], 2 - rank);
    return MPI_Finalize();
}
