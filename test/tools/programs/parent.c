/* parent WHEN COMMAND: rank 0 runs the command before, during or after its time in MPI.
 * parent fork HOW: rank 0 forks a child that aborts, or exits through a handler that finalises.
 * parent session HOW: rank 1 finalises its session, perhaps opens another, and leaves by _exit. */
#include "test/support/check_mpi.h"

#include <sys/wait.h>
#include <unistd.h>

static const char *when, *how;

static void run_command(const char *now)
{
    if (strcmp(when, now) == 0 && strcmp(getenv("PMIX_RANK") ?: "", "0") == 0)
        CHECK_EQUAL(system(how), 0); // NOLINT(cert-env33-c)
}

static void finalize_at_exit(void)
{
    int finalized;
    MPI_Finalized(&finalized);
    if (!finalized)
        MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    fflush(stdout);
    _exit(0); /* past a leak checker, which misses the threads that were not forked */
}

static void fork_child(void)
{
    printf("forking\n");
    pid_t child = fork();
    if (child == 0) {
        printf("forked\n");
        if (strcmp(how, "abort") == 0)
            MPI_Abort(MPI_COMM_WORLD, 9);
        atexit(finalize_at_exit);
        exit(0);
    }
    int status;
    CHECK_EQUAL(waitpid(child, &status, 0), child);
    CHECK(WIFEXITED(status));
    CHECK_EQUAL(WEXITSTATUS(status), strcmp(how, "abort") == 0 ? 9 : 0);
}

static void use_sessions(void)
{
    MPI_Session session;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Session_finalize(&session);
    if (strcmp(getenv("PMIX_RANK") ?: "", "1") == 0) {
        if (strcmp(how, "again") == 0)
            MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
        _exit(0);
    }
    usleep(600 * 1000);
    puts("results");
}

int main(int argc, char **argv)
{
    CHECK_EQUAL(argc, 3);
    when = argv[1];
    how = argv[2];
    if (strcmp(when, "session") == 0) {
        use_sessions();
        return 0;
    }
    int rank, ranks = 1;
    run_command("before");
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    run_command("during");
    if (rank == 0 && strcmp(when, "fork") == 0)
        fork_child();
    MPI_Allreduce(MPI_IN_PLACE, &ranks, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQUAL(ranks, 2);
    MPI_Finalize();
    run_command("after");
    return 0;
}
