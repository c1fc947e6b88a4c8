/* The rank in the first argument is killed, the microseconds in the third argument after it comes to the
 * phase in the second. Each rank first prints its process id. */
#include <mpi.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { STARTING, WORKING, ENDING, LARGE = 1 << 18 };

static long victim, phase, microseconds, rank;

static void come_to(int reached)
{
    timer_t timer;
    if (rank != victim || reached != phase)
        return;
    if (timer_create(CLOCK_MONOTONIC,
                     &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL}, &timer) ||
        timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1000 * microseconds + 1}, NULL))
        abort();
}

int main(int argc, char **argv)
{
    static int data[LARGE];
    const char *rank_text = getenv("OMPI_COMM_WORLD_RANK");
    if (argc != 4 || !rank_text)
        return 0;
    victim = strtol(argv[1], NULL, 10);
    phase = strtol(argv[2], NULL, 10);
    microseconds = strtol(argv[3], NULL, 10);
    rank = strtol(rank_text, NULL, 10);
    printf("%d\n", getpid());
    fflush(stdout);

    come_to(STARTING);
    MPI_Init(NULL, NULL);
    come_to(WORKING);
    MPI_Win win;
    int *counter, previous;
    MPI_Win_allocate(sizeof *counter, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &counter, &win);
    for (int round = 0; round < 40; round++) {
        MPI_Allreduce(MPI_IN_PLACE, data, round % 8 ? 1 : LARGE, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
        MPI_Fetch_and_op(data, &previous, MPI_INT, 0, 0, MPI_SUM, win);
        MPI_Win_unlock(0, win);
    }
    MPI_Win_free(&win);
    come_to(ENDING);
    MPI_Finalize();
    while (rank == victim)
        pause();
    return 0;
}
