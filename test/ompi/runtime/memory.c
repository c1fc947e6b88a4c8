/* Memory from MPI_Alloc_mem and MPI_Win_allocate behaves as malloc's does: a child has its own copy, and what
 * is freed is used again and given back, in the peers too. */
// run: -n 2
#include "test/support/usage.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MIB = 1 << 20 };

static int rank;

static char *allocate(size_t size)
{
    static char *block; /* gcc 12 takes the value of a local one for a dangling pointer */
    MPI_Alloc_mem((MPI_Aint)size, MPI_INFO_NULL, &block);
    return block;
}

static long shared_mib(void)
{
    return usage_kib("/proc/self/status", "RssShmem:") >> 10;
}

static bool holds(const char *bytes, size_t size, char value)
{
    return bytes[0] == value && memcmp(bytes, bytes + 1, size - 1) == 0;
}

/* The parent overwrites the blocks as soon as fork returns, and the child looks at them after that. */
static void check_snapshot(char *const *blocks, const size_t *sizes, int count, const int *go)
{
    for (int i = 0; i < count; i++)
        memset(blocks[i], 1, sizes[i]);
    pid_t child = fork();
    if (child == 0) {
        bool right = read(go[0], &(char){0}, 1) == 1;
        for (int i = 0; i < count; i++) {
            right &= holds(blocks[i], sizes[i], 1);
            memset(blocks[i], 3, sizes[i]);
        }
        _exit(!right);
    }
    for (int i = count; i-- > 0;)
        memset(blocks[i], 2, sizes[i]);
    int status;
    CHECK(write(go[1], "", 1) == 1 && waitpid(child, &status, 0) == child);
    CHECK_EQUAL(status, 0);
    for (int i = 0; i < count; i++)
        CHECK(holds(blocks[i], sizes[i], 2));
}

static void check_fork(void)
{
    size_t sizes[] = {1, 5000, 300000, (size_t)20 * MIB, 777};
    char *blocks[] = {allocate(sizes[0]), allocate(sizes[1]), allocate(sizes[2]), allocate(sizes[3]), NULL};
    MPI_Win win;
    MPI_Win_allocate((MPI_Aint)sizes[4], 1, MPI_INFO_NULL, MPI_COMM_WORLD, &blocks[4], &win);
    char *untouched = allocate((size_t)1024 * MIB);
    int go[2];
    CHECK(pipe(go) == 0);
    check_snapshot(blocks, sizes, 5, go);
    struct rusage children;
    CHECK(getrusage(RUSAGE_CHILDREN, &children) == 0 && children.ru_maxrss < 512 << 10);

    /* The same with no descriptor to spare. */
    struct rlimit files;
    CHECK(getrlimit(RLIMIT_NOFILE, &files) == 0);
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){256, files.rlim_max}) == 0);
    int taken[256], count = 0;
    while ((taken[count] = dup(go[0])) >= 0)
        count++;
    check_snapshot(blocks, sizes, 5, go);
    while (count > 0)
        close(taken[--count]);
    CHECK(setrlimit(RLIMIT_NOFILE, &files) == 0);

    /* The parent's window is still the one that its peer writes to. */
    MPI_Win_fence(0, win);
    MPI_Put(&(char){9}, 1, MPI_CHAR, 1 - rank, 0, 1, MPI_CHAR, win);
    MPI_Win_fence(0, win);
    CHECK_EQUAL(blocks[4][0], 9);
    MPI_Win_free(&win);
    MPI_Free_mem(untouched);
    for (int i = 0; i < 4; i++)
        MPI_Free_mem(blocks[i]);
}

/* A few small blocks stay alive among the others. */
static void check_reuse(void)
{
    enum { LIVE = 24 * MIB, SMALLEST = 512, SURVIVORS = 200 };
    static char *blocks[LIVE / SMALLEST], *survivors[SURVIVORS];
    long before = shared_mib();
    int kept = 0;
    for (size_t size = SMALLEST; size <= MIB; size = 3 * size + 1) {
        for (size_t i = 0; i < LIVE / size; i++) {
            blocks[i] = memset(allocate(size), 1, size);
            if (i % (LIVE / size / 10) == 0)
                survivors[kept++] = allocate(64);
        }
        CHECK(shared_mib() - before < 2 * LIVE / MIB);
        for (size_t i = 0; i < LIVE / size; i++)
            MPI_Free_mem(blocks[i]);
    }
    CHECK(shared_mib() - before <= 8);
    while (kept > 0)
        MPI_Free_mem(survivors[--kept]);
}

/* Sizes only grow, so that nothing can simply be used again. */
static void check_address_space(void)
{
    MPI_Win dynamic;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &dynamic);
    MPI_Win_lock_all(0, dynamic);
    long before = usage_of_segments().kib;
    for (MPI_Aint size = 70L * MIB; size < 100L * MIB; size += MIB) {
        char *base;
        MPI_Win win;
        MPI_Win_allocate(size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win);
        MPI_Win_attach(dynamic, base, size);
        MPI_Aint own = (MPI_Aint)base, other;
        MPI_Sendrecv(&own, 1, MPI_AINT, 1 - rank, 0, &other, 1, MPI_AINT, 1 - rank, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        MPI_Put(&(char){4}, 1, MPI_CHAR, 1 - rank, other, 1, MPI_CHAR, dynamic);
        MPI_Win_flush(1 - rank, dynamic);
        MPI_Win_fence(0, win);
        MPI_Put(&(char){5}, 1, MPI_CHAR, 1 - rank, size - 1, 1, MPI_CHAR, win);
        MPI_Win_fence(0, win);
        CHECK(base[0] == 4 && base[size - 1] == 5);
        MPI_Win_detach(dynamic, base);
        MPI_Win_free(&win);
        CHECK(usage_of_segments().kib - before < 250 << 10);
    }
    MPI_Win_unlock_all(dynamic);
    MPI_Win_free(&dynamic);
    CHECK(usage_of_segments().kib - before < 32 << 10);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    check_reuse();
    check_address_space();
    check_fork();
    return MPI_Finalize();
}
