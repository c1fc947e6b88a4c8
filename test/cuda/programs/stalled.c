/* stalled RANK: that rank's device does nothing until the file "go" exists, while both ranks wait in MPI. */
#include "test/cuda/programs/common.h"

#include <unistd.h>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    use_device(0);
    void *buffer = fill(on_device(LARGE), LARGE, rank);
    char ready[16];
    snprintf(ready, sizeof ready, "%s.ready", argv[1]);
    MPI_Barrier(WORLD);
    if (rank == *argv[1] - '0') {
        stand_in_stall_until("go");
        CHECK(fclose(fopen(ready, "w")) == 0);
    }
    /* Rank 0 waits for an answer, while its send is held up in the background. */
    MPI_Request transfer;
    if (rank == 0)
        MPI_Isend(buffer, LARGE, MPI_BYTE, 1, 0, WORLD, &transfer);
    else
        MPI_Irecv(buffer, LARGE, MPI_BYTE, 0, 0, WORLD, &transfer);
    if (rank == 0)
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 1, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&transfer, MPI_STATUS_IGNORE);
    if (rank == 1)
        MPI_Send(NULL, 0, MPI_BYTE, 0, 1, WORLD);
    CHECK(access("go", F_OK) == 0);
    unsigned char *expected = pattern(LARGE, 0);
    CHECK(equals(buffer, expected, LARGE));
    free(expected);
    release(buffer);
    return MPI_Finalize();
}
