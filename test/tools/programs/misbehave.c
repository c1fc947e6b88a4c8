/* misbehave HOW: rank 1 fails in that way, while the others wait for a message from it. */
#include <mpi.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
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

/* Seen from outside, this is a process that takes a second to free its memory: the main thread goes at once,
 * and PMIx's stays until the signal. */
static void die_for_a_second(void)
{
    timer_t timer;
    timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL},
                 &timer);
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_sec = 1}, NULL);
    syscall(SYS_exit, 0);
}

/* Rank 1 has much memory to give back before its connection closes. Rank 0 aborts meanwhile, as it
 * would on finding that it cannot read that memory. */
static void abort_during_death(int rank, bool for_a_second)
{
    int victim = getpid();
    if (rank == 1 && !for_a_second) {
        enum { SIZE = 256 << 20 };
        char *memory = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        madvise(memory, SIZE, MADV_NOHUGEPAGE);
        memset(memory, 1, SIZE);
    }
    MPI_Bcast(&victim, 1, MPI_INT, 1, MPI_COMM_WORLD);
    if (rank == 1 && for_a_second)
        die_for_a_second();
    if (rank != 0)
        return;
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/exe", victim);
    if (!for_a_second)
        kill(victim, SIGKILL);
    while (access(path, F_OK) == 0)
        usleep(100);
    MPI_Abort(MPI_COMM_WORLD, 1);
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

    if (strcmp(how, "slow-death") == 0 || strcmp(how, "slower-death") == 0)
        abort_during_death(rank, strcmp(how, "slower-death") == 0);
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
