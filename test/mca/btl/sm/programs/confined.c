/* Usage: confined ROUTE RANKS [RESTRICTION...]
 * RANKS, which is "all" or one rank, restrict themselves. Then all check messages, collectives and windows,
 * and that the last rank reaches rank 0 by ROUTE. */
#include "test/support/deny.h"

#include <fcntl.h>
#include <sys/resource.h>

enum { LARGE = 1 << 20, MOST_FILES = 128 };

static int rank, size;

static void restrict_before_init(const char *restriction)
{
    if (strcmp(restriction, "no-memfd") == 0)
        deny_call(SYS_memfd_create);
    if (strcmp(restriction, "no-system-v") == 0)
        deny_call(SYS_shmget);
    if (strcmp(restriction, "small-files") == 0)
        CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, 1000}) == 0);
}

static void restrict_after_init(const char *restriction)
{
    if (strcmp(restriction, "undumpable") == 0)
        CHECK(prctl(PR_SET_DUMPABLE, 0) == 0);
    if (strcmp(restriction, "no-descriptors") == 0) {
        CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){MOST_FILES, MOST_FILES}) == 0);
        while (open("/dev/null", O_RDONLY) >= 0)
            continue;
    }
}

/* The buffers have the same address in all ranks if addresses are not randomised, so a rank that took its own
 * PID for a peer's would read its own. */
static void check_messages(void)
{
    static char out[LARGE], in[LARGE];
    int from = (rank + 1) % size, to = (rank + size - 1) % size;
    for (int round = 0; round < 40; round++) {
        memset(out, rank + round, LARGE);
        MPI_Sendrecv(out, LARGE, MPI_CHAR, to, 0, in, LARGE, MPI_CHAR, from, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        CHECK(in[0] == from + round && memcmp(in, in + 1, LARGE - 1) == 0);
        int sum;
        MPI_Allreduce(&round, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        CHECK_EQUAL(sum, round * size);
    }
}

static void check_window(MPI_Win win, int *base, MPI_Aint displacement)
{
    *base = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    for (int target = 0; target < size; target++) {
        MPI_Aint at = displacement;
        MPI_Bcast(&at, 1, MPI_AINT, target, MPI_COMM_WORLD);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, win);
        MPI_Accumulate(&(int){1}, 1, MPI_INT, target, at, 1, MPI_INT, MPI_SUM, win);
        MPI_Win_unlock(target, win);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_EQUAL(*base, size);
}

static void check_windows(bool can_share)
{
    int *base;
    MPI_Win win, dynamic;
    MPI_Win_allocate(LARGE, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win);
    check_window(win, base, 0);
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &dynamic);
    MPI_Win_attach(dynamic, base, LARGE);
    check_window(dynamic, base, (MPI_Aint)base);
    MPI_Win_detach(dynamic, base);
    MPI_Win_free(&dynamic);
    MPI_Win_free(&win);
    if (!can_share)
        return;
    MPI_Win_allocate_shared(LARGE, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win);
    check_window(win, base, 0);
    MPI_Win_free(&win);
}

int main(int argc, char **argv)
{
    CHECK(argc >= 3);
    const char *route = argv[1], *own_rank = getenv("PMIX_RANK");
    bool restricted = strcmp(argv[2], "all") == 0 || (own_rank && strcmp(argv[2], own_rank) == 0);
    for (int i = 3; restricted && i < argc; i++)
        restrict_before_init(argv[i]);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int i = 3; restricted && i < argc; i++)
        restrict_after_init(argv[i]);
    check_messages();
    check_windows(strcmp(route, "sm") == 0);
    CHECK(rank != size - 1 || test_transport_bytes(route) > 0);
    CHECK(strcmp(route, "tcp") == 0 || test_transport_bytes("tcp") == 0);
    MPI_Finalize();
    _exit(0); /* LeakSanitizer needs much of what has been taken away */
}
