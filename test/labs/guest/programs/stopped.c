/* Rank 1 is stopped when rank 0 first sends to it, for as many seconds as the argument says. */
#include "test/support/check_mpi.h"

#include <signal.h>
#include <time.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    CHECK_EQUAL(argc, 2);
    MPI_Init(NULL, NULL);
    int rank, value = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 1) {
        timer_t timer;
        struct itimerspec delay = {.it_interval.tv_sec = 1, .it_value.tv_sec = strtol(argv[1], NULL, 10)};
        CHECK(timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_signo = SIGCONT}, &timer) == 0);
        CHECK(timer_settime(timer, 0, &delay, NULL) == 0);
        raise(SIGSTOP);
        MPI_Recv(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_EQUAL(value, 77);
    } else {
        sleep(1);
        MPI_Send(&(int){77}, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
        CHECK(test_counter("btl_verbs_sends") > 0);
    }
    return MPI_Finalize();
}
