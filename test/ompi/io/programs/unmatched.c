/* Rank 0 closes a file during a nonblocking collective that rank 1 never starts. */
#include "test/ompi/io/common.h"

int main(void)
{
    start(MPI_THREAD_SINGLE);
    MPI_File fh = open_scratch();
    MPI_Request request;
    if (rank == 0)
        OK(MPI_File_iwrite_all(fh, "a", 1, MPI_CHAR, &request));
    else
        MPI_Recv(NULL, 0, MPI_CHAR, 0, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_File_close(&fh);
    return MPI_Finalize();
}
