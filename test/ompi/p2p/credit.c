/* A rank that only sends never waits, and so might never see the credit that comes back. Its small
 * sends must stay eager all the same: many programs count on that, though the standard does not allow them
 * to. */
// run: -n 2 --mca pml_unexpected_budget 16K
#include "test/support/check_mpi.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MESSAGES = 100 };

/* Paces the sender without an MPI call. */
static _Atomic int *map_shared_count(void)
{
    int file = open("received", O_RDWR | O_CREAT, 0600);
    CHECK(file >= 0 && ftruncate(file, sizeof(int)) == 0);
    void *count = mmap(NULL, sizeof(int), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    CHECK(count != MAP_FAILED);
    close(file);
    return count;
}

static void send_by(int form, const int *value)
{
    MPI_Request request;
    if (form == 0) {
        MPI_Send(value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
        return;
    }
    if (form == 1)
        MPI_Isend(value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);
    else
        MPI_Isendrecv(value, 1, MPI_INT, 1, 0, NULL, 0, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

int main(void)
{
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    _Atomic int *received = map_shared_count();
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < 3 * MESSAGES; i++) {
        if (rank == 0) {
            send_by(i / MESSAGES, &i);
            while (*received <= i)
                usleep(50);
        } else {
            int value;
            MPI_Recv(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            CHECK_EQUAL(value, i);
            *received = i + 1;
        }
    }
    CHECK_EQUAL(test_counter("pml_rendezvous_sends"), 0);
    return MPI_Finalize();
}
