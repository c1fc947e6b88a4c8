/* Collectives on MPI_COMM_WORLD, called back to back. The size is what one rank sends to one other. */
#include "bench.h"

static void prepare_one_block(struct bench_job *job)
{
    bench_buffers(job, job->size, job->size);
}

static void run_barrier(struct bench_job *job, long iterations)
{
    (void)job;
    for (long i = 0; i < iterations; i++)
        MPI_Barrier(MPI_COMM_WORLD);
}

static int doubles(const struct bench_job *job)
{
    return job->size / (int)sizeof(double);
}

static void run_allreduce(struct bench_job *job, long iterations)
{
    for (long i = 0; i < iterations; i++)
        MPI_Allreduce(job->send, job->receive, doubles(job), MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

static void run_iallreduce(struct bench_job *job, long iterations)
{
    for (long i = 0; i < iterations; i++) {
        MPI_Request request;
        MPI_Iallreduce(job->send, job->receive, doubles(job), MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

static size_t check_sums(const struct bench_job *job)
{
    const double *sums = (const double *)job->host_receive;
    size_t wrong = 0;
    for (int i = 0; i < doubles(job); i++) {
        double sum = 0;
        for (int rank = 0; rank < job->ranks; rank++)
            sum += bench_term(job, rank, i);
        wrong += sums[i] != sum;
    }
    return wrong;
}

/* Roots take turns, so that no rank can run ahead. The seed makes validation try several. */
static int root_of(const struct bench_job *job, long iteration)
{
    return (int)((job->seed + iteration) % job->ranks);
}

static void run_reduce(struct bench_job *job, long iterations)
{
    for (long i = 0; i < iterations; i++)
        MPI_Reduce(job->send, job->receive, doubles(job), MPI_DOUBLE, MPI_SUM, root_of(job, i),
                   MPI_COMM_WORLD);
}

static size_t check_reduce(const struct bench_job *job)
{
    return job->rank == root_of(job, 0) ? check_sums(job) : 0;
}

/* The first root sends its pattern; each later one passes on what it has just received. */
static void run_bcast(struct bench_job *job, long iterations)
{
    for (long i = 0; i < iterations; i++) {
        int root = root_of(job, i);
        void *buffer = i == 0 && job->rank == root ? job->send : job->receive;
        MPI_Bcast(buffer, job->size, MPI_BYTE, root, MPI_COMM_WORLD);
    }
}

static size_t check_bcast(const struct bench_job *job)
{
    int root = root_of(job, 0);
    return job->rank == root ? 0 : bench_differences(job, 0, job->size, root, 0);
}

static size_t check_blocks(const struct bench_job *job, size_t from)
{
    size_t wrong = 0;
    for (int rank = 0; rank < job->ranks; rank++)
        wrong += bench_differences(job, (size_t)rank * job->size, job->size, rank, from);
    return wrong;
}

static void prepare_allgather(struct bench_job *job)
{
    bench_buffers(job, job->size, (size_t)job->size * job->ranks);
}

static void run_allgather(struct bench_job *job, long iterations)
{
    for (long i = 0; i < iterations; i++)
        MPI_Allgather(job->send, job->size, MPI_BYTE, job->receive, job->size, MPI_BYTE, MPI_COMM_WORLD);
}

static size_t check_allgather(const struct bench_job *job)
{
    return check_blocks(job, 0);
}

static void prepare_alltoall(struct bench_job *job)
{
    bench_buffers(job, (size_t)job->size * job->ranks, (size_t)job->size * job->ranks);
}

static void run_alltoall(struct bench_job *job, long iterations)
{
    for (long i = 0; i < iterations; i++)
        MPI_Alltoall(job->send, job->size, MPI_BYTE, job->receive, job->size, MPI_BYTE, MPI_COMM_WORLD);
}

static size_t check_alltoall(const struct bench_job *job)
{
    return check_blocks(job, (size_t)job->rank * job->size);
}

#define OF_BYTES BENCH_AVERAGE_LATENCY, .smallest = 1, .largest = 1 << 20
#define OF_SUMS \
    BENCH_AVERAGE_LATENCY, .smallest = sizeof(double), .largest = 1 << 20, .unit = sizeof(double), \
                           .sums = true, .prepare = prepare_one_block

const struct bench_workload bench_collectives[] = {
    {"barrier", "MPI_Barrier", BENCH_AVERAGE_LATENCY, .prepare = prepare_one_block, .run = run_barrier},
    {"allreduce", "MPI_Allreduce, sum of doubles", OF_SUMS, .run = run_allreduce, .check = check_sums},
    {"iallreduce", "MPI_Iallreduce and MPI_Wait", OF_SUMS, .run = run_iallreduce, .check = check_sums},
    {"reduce", "MPI_Reduce, roots in turn", OF_SUMS, .run = run_reduce, .check = check_reduce},
    {"bcast", "MPI_Bcast, roots in turn", OF_BYTES, .prepare = prepare_one_block, .run = run_bcast,
     .check = check_bcast},
    {"allgather", "MPI_Allgather", OF_BYTES, .prepare = prepare_allgather, .run = run_allgather,
     .check = check_allgather},
    {"alltoall", "MPI_Alltoall", OF_BYTES, .prepare = prepare_alltoall, .run = run_alltoall,
     .check = check_alltoall},
    {0},
};
