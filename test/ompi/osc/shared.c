/* The layout of shared windows, which is the same in every member's view, and windows that cannot be mapped.
 */
// run: -n 4
#include "test/support/usage.h"

#include <sys/resource.h>

static MPI_Comm node;
static int rank, size;

/* Every third part is empty, the first among them in one round of three. */
static MPI_Aint size_of(int member, int round)
{
    return (member + round) % 3 ? 1 + 1000L * member * round : 0;
}

static void check_layout(int round, bool apart, long alignment)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "alloc_shared_noncontig", apart ? "true" : "false");
    char text[24], *own, *base, *end = NULL, *lowest = NULL;
    snprintf(text, sizeof text, "%ld", alignment);
    MPI_Info_set(info, "mpi_minimum_memory_alignment", text);
    MPI_Win win;
    MPI_Win_allocate_shared(size_of(rank, round), 1, info, node, &own, &win);
    MPI_Info_free(&info);
    if (own)
        memset(own, 1 + rank, (size_t)size_of(rank, round));
    MPI_Win_fence(0, win);
    MPI_Aint bytes;
    int unit;
    for (int member = 0; member < size; member++) {
        MPI_Win_shared_query(win, member, &bytes, &unit, &base);
        CHECK_EQUAL(bytes, size_of(member, round));
        CHECK(member != rank || base == own);
        CHECK(apart || !end || base == end);
        CHECK((!apart && end) || (uintptr_t)base % alignment == 0);
        CHECK(bytes == 0 || (base && base[0] == 1 + member && base[bytes - 1] == 1 + member));
        lowest = lowest ?: bytes ? base : NULL;
        end = base + bytes;
    }
    MPI_Win_shared_query(win, MPI_PROC_NULL, &bytes, &unit, &base);
    CHECK(lowest ? base == lowest : bytes == 0);
    MPI_Win_free(&win);
}

/* Rank 0's memory is out of the others' reach, and must not be taken for the next that they can reach. */
static void check_lowest_out_of_reach(void)
{
    char ordinary[100], *mappable, *base;
    MPI_Alloc_mem(200, MPI_INFO_NULL, &mappable);
    MPI_Win win;
    MPI_Win_create(rank ? mappable : ordinary, rank ? 200 : 100, 1, MPI_INFO_NULL, node, &win);
    MPI_Aint bytes;
    MPI_Win_shared_query(win, MPI_PROC_NULL, &bytes, &(int){0}, &base);
    CHECK_EQUAL(bytes, rank ? 0 : 100);
    MPI_Win_free(&win);
    MPI_Free_mem(mappable);
}

/* The last member has the address space for its own part, but not for the others'. */
static void check_refusal(const char *apart)
{
    enum { PART = 400 << 20 };
    struct rlimit before;
    CHECK(getrlimit(RLIMIT_AS, &before) == 0);
    rlim_t used = (rlim_t)usage_kib("/proc/self/status", "VmSize:") << 10;
    if (rank == size - 1)
        CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){used + PART + PART / 2, before.rlim_max}) == 0);
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "alloc_shared_noncontig", apart);
    MPI_Win win;
    CHECK_ERROR(MPI_Win_allocate_shared(PART, 1, info, node, &(char *){NULL}, &win), MPI_ERR_NO_MEM,
                "cannot map");
    MPI_Info_free(&info);
    CHECK(setrlimit(RLIMIT_AS, &before) == 0);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &rank);
    MPI_Comm_size(node, &size);
    for (int round = 0; round < 3; round++)
        for (long alignment = 1; alignment <= 1 << 21; alignment <<= 7) {
            check_layout(round, false, alignment);
            check_layout(round, true, alignment);
        }
    check_lowest_out_of_reach();
    MPI_Comm_set_errhandler(node, MPI_ERRORS_RETURN);
    check_refusal("true");
    check_refusal("false");
    MPI_Comm_free(&node);
    return MPI_Finalize();
}
