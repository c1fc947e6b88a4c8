/* Collectives of every form from several threads at once, each on its own communicator. Any thread's
 * wait may run another's schedule, and so its user-defined operation. */
// run: -n 3
#include "test/support/check_mpi.h"

#include <pthread.h>

enum { THREADS = 3, ROUNDS = 60, LARGE = 40000 };

static int rank, size;

/* It calls MPI, which is possible only if the library has dropped its lock. */
static void add(void *in, void *inout, int *count, MPI_Datatype *type)
{
    int bytes;
    MPI_Type_size(*type, &bytes);
    CHECK_EQUAL(bytes, sizeof(int));
    for (int i = 0; i < *count; i++)
        ((int *)inout)[i] += ((int *)in)[i];
}

static void *run(void *argument)
{
    MPI_Comm comm = *(MPI_Comm *)argument;
    MPI_Op op;
    MPI_Op_create(add, true, &op);
    int *mine = malloc(LARGE * sizeof *mine), *sum = malloc(LARGE * sizeof *sum), prefix, announced;
    MPI_Request scan, bcast, allreduce;
    MPI_Scan_init(mine, &prefix, 1, MPI_INT, op, comm, MPI_INFO_NULL, &scan);
    for (int round = 0; round < ROUNDS; round++) {
        int count = round % 10 ? 3 : LARGE, root = round % size;
        for (int i = 0; i < count; i++)
            mine[i] = rank + round + i;
        announced = rank == root ? round : -1;
        MPI_Start(&scan);
        MPI_Iallreduce(mine, sum, count, MPI_INT, op, comm, &allreduce);
        MPI_Ibcast(&announced, 1, MPI_INT, root, comm, &bcast);
        MPI_Barrier(comm);
        MPI_Waitall(3, (MPI_Request[]){scan, bcast, allreduce}, MPI_STATUSES_IGNORE);
        CHECK_EQUAL(prefix, (rank + 1) * round + rank * (rank + 1) / 2);
        CHECK_EQUAL(announced, round);
        for (int i = 0; i < count; i++)
            CHECK_EQUAL(sum[i], size * (round + i) + size * (size - 1) / 2);
    }
    MPI_Request_free(&scan);
    MPI_Op_free(&op);
    free(mine);
    free(sum);
    return NULL;
}

int main(void)
{
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    CHECK_EQUAL(provided, MPI_THREAD_MULTIPLE);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm comms[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
        CHECK_EQUAL(pthread_create(&threads[i], NULL, run, &comms[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        MPI_Comm_free(&comms[i]);
    }
    return MPI_Finalize();
}
