/* Threads create, use and free communicators at the same time. Each thread's messages carry its own
 * token, so one that strays into another's communicator is noticed. */
// run: -n 2
// run: -n 4
#include "test/ompi/comm/members.h"

#include <pthread.h>

enum { THREADS = 4, ROUNDS = 100 };

struct worker {
    pthread_t thread;
    int index;
    MPI_Comm parent;
};

static void use_and_free(MPI_Comm comm, struct members peers, const struct worker *worker)
{
    check_traffic(comm, peers, 100 * worker->index);
    MPI_Comm_free(&comm);
}

static void *work(void *argument)
{
    const struct worker *worker = argument;
    int side = rank_in(MPI_COMM_WORLD) % 2;
    struct members all = every(0, 1);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Comm later, comm, half, inter;
        MPI_Request request;
        MPI_Comm_idup(worker->parent, &later, &request);
        MPI_Comm_dup(worker->parent, &comm);
        use_and_free(comm, all, worker);

        /* These two share MPI_COMM_WORLD with the other threads, and differ only in the tag. */
        MPI_Group group = group_of(all);
        MPI_Comm_create_group(MPI_COMM_WORLD, group, worker->index, &comm);
        MPI_Group_free(&group);
        MPI_Comm_split(comm, side, 0, &half);
        MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, !side, THREADS + worker->index, &inter);
        use_and_free(comm, all, worker);
        use_and_free(half, every(side, 2), worker);
        use_and_free(inter, every(!side, 2), worker);

        MPI_Wait(&request, MPI_STATUS_IGNORE);
        use_and_free(later, all, worker);
    }
    return NULL;
}

int main(void)
{
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    CHECK_EQUAL(provided, MPI_THREAD_MULTIPLE);
    struct worker workers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        workers[i].index = i;
        MPI_Comm_dup(MPI_COMM_WORLD, &workers[i].parent);
    }
    /* Each rank starts with a different thread. */
    for (int i = 0; i < THREADS; i++) {
        struct worker *worker = &workers[(i + rank_in(MPI_COMM_WORLD)) % THREADS];
        CHECK_EQUAL(pthread_create(&worker->thread, NULL, work, worker), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(workers[i].thread, NULL);
        MPI_Comm_free(&workers[i].parent);
    }
    return MPI_Finalize();
}
