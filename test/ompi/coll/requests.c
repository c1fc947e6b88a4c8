/* Nonblocking and persistent collectives: many at once, started in any order, and outliving the
 * handles that they were made with. */
// run: -n 4
// run: -n 7 -- 4
#include "test/ompi/coll/harness.h"

enum { JOBS = 24, LONG = 40000 };

static int rank, size;
static MPI_Request requests[JOBS];
static int inputs[JOBS][LONG], outputs[JOBS][LONG];

/* Jobs differ in collective, root and length, so that any two whose messages mixed would show. */
static int job_count(int job)
{
    return job % 3 ? 1 + job : LONG / size;
}

static void job_fill(int job, int pass)
{
    for (int i = 0; i < job_count(job) * size; i++) {
        inputs[job][i] = 1000 * rank + 31 * job + 7 * pass + i;
        outputs[job][i] = job % 4 == 1 && rank == job % size ? inputs[job][i] : -1;
    }
}

static void job_issue(int job, int mode)
{
    struct run run = {.mode = mode};
    int count = job_count(job), *in = inputs[job], *out = outputs[job];
    if (job % 4 == 0)
        ISSUE(&run, Allreduce, Iallreduce, , in, out, count, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    else if (job % 4 == 1)
        ISSUE(&run, Bcast, Ibcast, , out, count, MPI_INT, job % size, MPI_COMM_WORLD);
    else if (job % 4 == 2)
        ISSUE(&run, Alltoall, Ialltoall, , in, count, MPI_INT, out, count, MPI_INT, MPI_COMM_WORLD);
    else
        ISSUE(&run, Allgather, Iallgather, , in, count, MPI_INT, out, count, MPI_INT, MPI_COMM_WORLD);
    requests[job] = run.request;
}

static void job_check(int job, int pass)
{
    int count = job_count(job);
    for (int i = 0; i < (job % 4 < 2 ? count : count * size); i++) {
        int source = job % 4 == 0 ? size - 1 : job % 4 == 1 ? job % size : i / count;
        int index = i % count + (job % 4 == 2 ? rank * count : 0);
        CHECK_EQUAL(outputs[job][i], 1000 * source + 31 * job + 7 * pass + index);
    }
}

/* Blocking collectives run in between, and a wildcard receive must catch none of their messages. */
static void test_overlap(void)
{
    int caught = -1, sum;
    MPI_Request wildcard;
    MPI_Irecv(&caught, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &wildcard);
    for (int job = 0; job < JOBS; job++) {
        job_fill(job, 0);
        job_issue(job, NONBLOCKING);
        if (job % 7 == 6) {
            MPI_Allreduce(&job, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
            CHECK_EQUAL(sum, job * size);
        }
    }
    for (int i = 0; i < JOBS; i++) {
        int job = (JOBS - 1 - i + 5 * rank) % JOBS;
        MPI_Wait(&requests[job], MPI_STATUS_IGNORE);
        job_check(job, 0);
    }
    MPI_Send(&size, 1, MPI_INT, rank, 0, MPI_COMM_WORLD);
    MPI_Wait(&wildcard, MPI_STATUS_IGNORE);
    CHECK_EQUAL(caught, size);
}

static void test_restart(void)
{
    for (int job = 0; job < JOBS; job++)
        job_issue(job, PERSISTENT);
    for (int pass = 0; pass < 4; pass++) {
        for (int job = 0; job < JOBS; job++)
            job_fill(job, pass);
        if (pass % 2)
            MPI_Startall(JOBS, requests);
        for (int i = 0; pass % 2 == 0 && i < JOBS; i++)
            MPI_Start(&requests[(i + 5 * rank) % JOBS]);
        MPI_Waitall(JOBS, requests, MPI_STATUSES_IGNORE);
        for (int job = 0; job < JOBS; job++)
            job_check(job, pass);
    }
    for (int job = 0; job < JOBS; job++)
        MPI_Request_free(&requests[job]);
}

/* The others start only after rank 0 has found its call incomplete. */
static void test_start_is_local(void)
{
    int go = 0, done, sum;
    MPI_Request request;
    if (rank > 0)
        MPI_Recv(&go, 1, MPI_INT, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Iallreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
    if (rank == 0) {
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        CHECK(!done);
        for (int peer = 1; peer < size; peer++)
            MPI_Send(&go, 1, MPI_INT, peer, 1, MPI_COMM_WORLD);
    }
    do
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    while (!done);
    CHECK_EQUAL(sum, size * (size - 1) / 2);
}

static void add_ends(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int i = 0; i < 3 * *count; i++)
        ((int *)inout)[i] += i % 3 == 1 ? 0 : ((int *)in)[i];
}

static void must_not_run(void *in, void *inout, int *count, MPI_Datatype *type)
{
    FAIL("a later operation ran on %p and %p, with count %d and type %p", in, inout, *count, (void *)*type);
}

static MPI_Datatype two_ints(int stride)
{
    MPI_Datatype type;
    MPI_Type_vector(2, 1, stride, MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
}

/* New objects take the place of any that the schedules failed to hold. */
static void test_freed_handles(void)
{
    MPI_Datatype reduced = two_ints(2), sent = two_ints(2), types[MAX_RANKS], ints[MAX_RANKS], later[2];
    MPI_Op op;
    MPI_Comm comm;
    MPI_Op_create(add_ends, 1, &op);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    int mine[3] = {rank, -1, 1}, sum[3] = {0}, all[MAX_RANKS][2];
    int ones[MAX_RANKS], twos[MAX_RANKS], zeros[MAX_RANKS] = {0}, places[MAX_RANKS];
    for (int peer = 0; peer < size; peer++) {
        types[peer] = sent, ints[peer] = MPI_INT;
        ones[peer] = 1, twos[peer] = 2, places[peer] = peer * (int)sizeof all[0];
    }
    MPI_Allreduce_init(mine, sum, 1, reduced, op, comm, MPI_INFO_NULL, &requests[0]);
    MPI_Alltoallw_init(mine, ones, zeros, types, all, twos, places, ints, comm, MPI_INFO_NULL, &requests[1]);
    MPI_Type_free(&reduced);
    MPI_Type_free(&sent);
    MPI_Op_free(&op);
    MPI_Comm_free(&comm);
    later[0] = two_ints(1), later[1] = two_ints(1);
    MPI_Op_create(must_not_run, 1, &op);

    MPI_Startall(2, requests);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK(sum[0] == size * (size - 1) / 2 && sum[1] == 0 && sum[2] == size);
    for (int peer = 0; peer < size; peer++)
        CHECK(all[peer][0] == peer && all[peer][1] == 1);
    for (int i = 0; i < 2; i++) {
        MPI_Request_free(&requests[i]);
        MPI_Type_free(&later[i]);
    }
    MPI_Op_free(&op);
}

int main(int argc, char **argv)
{
    init_with_settings(argc, argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    test_overlap();
    test_restart();
    test_start_is_local();
    test_freed_handles();
    MPI_Finalize();
    return 0;
}
