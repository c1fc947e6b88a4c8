/* save SECONDS: after SIGTERM the ranks agree to stop. Rank 0 leaves at once, and the others take that long
 * before they communicate once more and say that they have saved. With a further argument, rank 0 takes the
 * time before it leaves, while the others wait in MPI_Finalize. */
#include "test/support/check_mpi.h"

#include <signal.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    CHECK(argc >= 2);
    int rank, signal_number;
    MPI_Comm savers;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, rank == 0, 0, &savers);
    sigset_t term; /* blocked only now, when the library's threads exist */
    sigemptyset(&term);
    sigaddset(&term, SIGTERM);
    sigprocmask(SIG_BLOCK, &term, NULL);
    MPI_Barrier(MPI_COMM_WORLD);
    fputs("ready\n", stderr);
    sigwait(&term, &signal_number);
    MPI_Barrier(MPI_COMM_WORLD);
    if ((rank == 0) == (argc > 2))
        usleep((useconds_t)(strtod(argv[1], NULL) * 1e6));
    if (rank == 0)
        _exit(1);
    MPI_Barrier(savers);
    if (argc > 2)
        MPI_Finalize();
    printf("%d saved\n", rank);
    fflush(stdout);
    if (argc == 2)
        MPI_Barrier(savers);
    _exit(0);
}
