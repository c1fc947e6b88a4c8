/* misbehave HOW: rank 1 fails in that way, while the others wait for a message from it. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void misbehave(const char *how, int code)
{
    if (strcmp(how, "abort") == 0)
        MPI_Abort(MPI_COMM_WORLD, code);
    if (strcmp(how, "bad-argument") == 0)
        MPI_Send(NULL, 0, MPI_INT, 7, 0, MPI_COMM_WORLD);
    if (strcmp(how, "exit") == 0)
        _exit(code);
    if (strcmp(how, "crash") == 0) {
        signal(SIGSEGV, SIG_DFL); /* past a sanitizer's handler */
        raise(SIGSEGV);
    }
}

int main(int argc, char **argv)
{
    const char *how = argv[1];
    int code = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 0, rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    printf("rank %d is process %d\n", rank, (int)getpid());
    fflush(stdout);
    MPI_Barrier(MPI_COMM_WORLD);

    if (strcmp(how, "exit-after-finalize") == 0) {
        MPI_Finalize();
        if (rank == 1)
            return code;
        usleep(400 * 1000);
        printf("rank %d finished\n", rank);
        return 0;
    }
    if (rank == 1 || size == 1 || strcmp(how, "all-abort") == 0) {
        printf("last words");
        fflush(stdout);
        misbehave(strcmp(how, "all-abort") == 0 ? "abort" : how, code);
    }
    MPI_Recv(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return EXIT_FAILURE;
}
