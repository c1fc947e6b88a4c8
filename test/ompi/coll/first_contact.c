/* A nonblocking collective that is the first contact between neighbours finishes while its root computes. */
// run: -n 2
#include "test/support/check_mpi.h"

#include <sys/stat.h>
#include <unistd.h>

enum { BYTES = 1 << 20 };

int main(void)
{
    int rank;
    char *data;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Alloc_mem(BYTES, MPI_INFO_NULL, &data); /* a neighbour needs no permission to read this */
    memset(data, rank == 0 ? 7 : 0, BYTES);
    MPI_Request request;
    MPI_Ibcast(data, BYTES, MPI_BYTE, 0, MPI_COMM_WORLD, &request);
    while (rank == 0 && strcmp(test_transport(), "sm") == 0 && access("received", F_OK) != 0)
        usleep(1000);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(rank == 0 || mkdir("received", 0700) == 0);
    for (int i = 0; i < BYTES; i++)
        CHECK_EQUAL(data[i], 7);
    MPI_Free_mem(data);
    return MPI_Finalize();
}
