/* Rank 0 has a session that outlasts MPI_Finalize, so it ends with no fence before. The argument is one of:
 *
 *     stopped   so has rank 1, which stops itself before it ends; each writes its pid to RANK.pid
 *     gone      rank 1 has none, so it closes in MPI_Finalize without a goodbye */
#include "test/support/check_mpi.h"

#include <signal.h>
#include <unistd.h>

static void on_signal(int number)
{
    (void)number;
}

static void write_pid(int rank)
{
    FILE *file = fopen(rank ? "1.pid" : "0.pid", "w");
    CHECK(file);
    fprintf(file, "%d\n", getpid());
    fclose(file);
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    bool stopped = strcmp(argv[1], "stopped") == 0;
    signal(SIGTERM, on_signal);
    MPI_Init(NULL, NULL);
    CHECK(signal(SIGTERM, SIG_DFL) == on_signal); /* loading libfabric has left it alone */
    int rank;
    MPI_Session session = MPI_SESSION_NULL;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (stopped || rank == 0)
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    if (stopped)
        write_pid(rank);
    if (stopped && rank == 1)
        raise(SIGSTOP);
    return session == MPI_SESSION_NULL ? 0 : MPI_Session_finalize(&session);
}
