/* Collective access to a three-dimensional array of doubles, of which each rank holds a block. The file
 * is written over and over and never synchronised, so this times MPI and the page cache, not a disk. */
#include "bench.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static MPI_File file;
static char name[48];
static int sizes[3], block[3], corner[3];
static unsigned seed_in_file;

/* Deals out the prime factors from the last dimension on, so that even two ranks cut every row. */
static void factorise(int number, int lengths[3])
{
    lengths[0] = lengths[1] = lengths[2] = 1;
    for (int factor = 2, dimension = 2; number > 1; factor++)
        for (; number % factor == 0; number /= factor, dimension = (dimension + 2) % 3)
            lengths[dimension] *= factor;
}

static void release(void)
{
    MPI_File_close(&file);
}

static void prepare(struct bench_job *job)
{
    int grid[3], id = (int)getpid();
    if (job->size == 0)
        bench_die("a block of the array cannot be empty");
    factorise(job->ranks, grid);
    factorise(job->size / (int)sizeof(double), block);
    for (int dimension = 2, rest = job->rank; dimension >= 0; rest /= grid[dimension--]) {
        sizes[dimension] = grid[dimension] * block[dimension];
        corner[dimension] = rest % grid[dimension] * block[dimension];
    }
    MPI_Type_create_subarray(3, sizes, block, corner, MPI_ORDER_C, MPI_DOUBLE, &job->type);
    MPI_Type_commit(&job->type);
    bench_buffers(job, (size_t)job->size, (size_t)job->size);
    job->release = release;
    job->senders = job->ranks;
    seed_in_file = job->seed - 1;

    MPI_Bcast(&id, 1, MPI_INT, 0, MPI_COMM_WORLD);
    snprintf(name, sizeof name, "tern_bench.%d.dat", id);
    int amode = MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    if (MPI_File_open(MPI_COMM_WORLD, name, amode, MPI_INFO_NULL, &file) != MPI_SUCCESS)
        bench_die("cannot create %s in the working folder", name);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    MPI_File_set_view(file, 0, MPI_DOUBLE, job->type, "native", MPI_INFO_NULL);
}

static void run_write(struct bench_job *job, long iterations)
{
    for (long i = 0; i < iterations; i++)
        MPI_File_write_at_all(file, 0, job->send, job->size / (int)sizeof(double), MPI_DOUBLE,
                              MPI_STATUS_IGNORE);
}

/* The seed changes only before a warm-up or a validation, so no timed round writes. */
static void run_read(struct bench_job *job, long iterations)
{
    if (seed_in_file != job->seed) {
        seed_in_file = job->seed;
        run_write(job, 1);
        MPI_File_sync(file);
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_File_sync(file);
    }
    for (long i = 0; i < iterations; i++)
        MPI_File_read_at_all(file, 0, job->receive, job->size / (int)sizeof(double), MPI_DOUBLE,
                             MPI_STATUS_IGNORE);
}

static size_t check_read(const struct bench_job *job)
{
    return bench_differences(job, 0, (size_t)job->size, job->rank, 0);
}

/* Reads this rank's rows back without MPI. */
static size_t check_write(const struct bench_job *job)
{
    MPI_File_sync(file);
    MPI_Barrier(MPI_COMM_WORLD);
    int fd = open(name, O_RDONLY);
    size_t length = (size_t)block[2] * sizeof(double);
    for (int row = 0; row < block[0] * block[1]; row++) {
        off_t index =
            ((off_t)(corner[0] + row / block[1]) * sizes[1] + corner[1] + row % block[1]) * sizes[2] +
            corner[2];
        if (pread(fd, job->host_receive + (size_t)row * length, length, index * (off_t)sizeof(double)) < 0)
            bench_die("cannot read %s", name);
    }
    close(fd);
    MPI_Barrier(MPI_COMM_WORLD);
    return check_read(job);
}

#define ARRAY \
    BENCH_BANDWIDTH, BENCH_ANY_RANKS, .smallest = 4096, .largest = 16 << 20, .unit = sizeof(double), \
                                      .prepare = prepare

const struct bench_workload bench_files[] = {
    {"file_write", "collective write of a 3D array, a block from each rank", ARRAY, .run = run_write,
     .check = check_write},
    {"file_read", "collective read of a 3D array, a block to each rank", ARRAY, .run = run_read,
     .check = check_read},
    {0},
};
