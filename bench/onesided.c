/* One operation and a flush, from rank 0 to rank 1, which waits in a barrier. */
#include "bench.h"

#include <stdint.h>
#include <string.h>

static struct {
    MPI_Win win;
    MPI_Aint start; /* in rank 1 */
    void *memory;
    bool dynamic;
} window;

static void release_window(void)
{
    MPI_Win_unlock_all(window.win);
    MPI_Barrier(MPI_COMM_WORLD);
    if (window.dynamic)
        MPI_Win_detach(window.win, window.memory);
    MPI_Win_free(&window.win);
    if (window.dynamic)
        MPI_Free_mem(window.memory);
}

static void prepare(struct bench_job *job, bool dynamic)
{
    bench_buffers(job, job->size, job->size);
    window.dynamic = dynamic;
    window.start = 0;
    if (dynamic) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window.win);
        MPI_Alloc_mem(job->size, MPI_INFO_NULL, &window.memory);
        MPI_Win_attach(window.win, window.memory, job->size);
        MPI_Get_address(window.memory, &window.start);
    } else {
        MPI_Win_allocate(job->size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window.memory, &window.win);
    }
    memset(window.memory, 0, job->size);
    MPI_Bcast(&window.start, 1, MPI_AINT, 1, MPI_COMM_WORLD);
    MPI_Win_lock_all(0, window.win);
    job->release = release_window;
}

static void prepare_allocated(struct bench_job *job)
{
    prepare(job, false);
}

static void prepare_dynamic(struct bench_job *job)
{
    prepare(job, true);
}

static void run_put(struct bench_job *job, long iterations)
{
    for (long i = 0; job->rank == 0 && i < iterations; i++) {
        MPI_Put(job->send, job->size, MPI_BYTE, 1, window.start, job->size, MPI_BYTE, window.win);
        MPI_Win_flush(1, window.win);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

static size_t check_put(const struct bench_job *job)
{
    MPI_Win_sync(window.win);
    memcpy(job->host_receive, window.memory, job->size);
    MPI_Barrier(MPI_COMM_WORLD);
    return job->rank == 1 ? bench_differences(job, 0, job->size, 0, 0) : 0;
}

static void run_fetch_add(struct bench_job *job, long iterations)
{
    for (long i = 0; job->rank == 0 && i < iterations; i++) {
        MPI_Fetch_and_op(job->send, job->receive, MPI_UINT64_T, 1, window.start, MPI_SUM, window.win);
        MPI_Win_flush(1, window.win);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

static size_t check_fetch_add(const struct bench_job *job)
{
    uint64_t operand, before, after;
    if (job->rank != 0)
        return 0;
    memcpy(&operand, job->host_send, sizeof operand);
    memcpy(&before, job->host_receive, sizeof before);
    MPI_Get(&after, 1, MPI_UINT64_T, 1, window.start, 1, MPI_UINT64_T, window.win);
    MPI_Win_flush(1, window.win);
    return after != before + operand;
}

#define PUTS \
    BENCH_LATENCY, BENCH_TWO_RANKS, .smallest = 1, .largest = 1 << 20, .run = run_put, .check = check_put
#define ADDS \
    BENCH_LATENCY, BENCH_TWO_RANKS, .smallest = 8, .largest = 8, .run = run_fetch_add, \
                                    .check = check_fetch_add

const struct bench_workload bench_onesided[] = {
    {"put", "MPI_Put and a flush, allocated window", PUTS, .prepare = prepare_allocated},
    {"put_dynamic", "the same, dynamic window", PUTS, .prepare = prepare_dynamic},
    {"fetch_add", "MPI_Fetch_and_op and a flush, allocated window", ADDS, .prepare = prepare_allocated},
    {"fetch_add_dynamic", "the same, dynamic window", ADDS, .prepare = prepare_dynamic},
    {0},
};
