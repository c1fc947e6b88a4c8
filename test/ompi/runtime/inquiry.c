/* Versions, the host's name, the clock and MPI_Alloc_mem. */
// run: -n 2
#include "test/support/check_mpi.h"

#include <unistd.h>

/* Legal at any time. */
static void versions_and_names(void)
{
    int major, minor, length;
    MPI_Get_version(&major, &minor);
    CHECK(major == 5 && minor == 0);
    MPI_Abi_get_version(&major, &minor);
    CHECK(major == 1 && minor == 0);
    char text[MPI_MAX_LIBRARY_VERSION_STRING], host[MPI_MAX_PROCESSOR_NAME];
    MPI_Get_library_version(text, &length);
    CHECK(strncmp(text, "Tern ", 5) == 0 && length == (int)strlen(text) && length > 5);
    MPI_Get_processor_name(text, &length);
    CHECK(gethostname(host, sizeof host) == 0 && strcmp(text, host) == 0 && length == (int)strlen(host));

    MPI_Info info;
    int flag;
    MPI_Abi_get_info(&info);
    MPI_Info_get(info, "mpi_count_size", 10, text, &flag);
    CHECK(flag && strtoul(text, NULL, 10) == sizeof(MPI_Count));
    MPI_Info_free(&info);
    CHECK_EQUAL(MPI_Pcontrol(2, "more"), MPI_SUCCESS);
}

/* Rank 1 receives a time that was read 20 ms before it was sent. */
static void clock_is_shared(int rank)
{
    CHECK(MPI_Wtick() > 0 && MPI_Wtick() <= 0.01);
    double start = MPI_Wtime();
    if (rank == 0)
        usleep(20000);
    MPI_Bcast(&start, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    double elapsed = MPI_Wtime() - start;
    CHECK(elapsed >= 0.02 - MPI_Wtick() && elapsed < 19);
}

static int allocate_aligned(const char *alignment, void *base)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_minimum_memory_alignment", alignment);
    int error = MPI_Alloc_mem(100, info, base);
    MPI_Info_free(&info);
    return error;
}

static void memory(int rank)
{
    enum { SIZE = 3 << 20 };
    char *block, *empty, *aligned;
    CHECK_EQUAL(MPI_Alloc_mem(SIZE, MPI_INFO_NULL, &block), MPI_SUCCESS);
    memset(block, 'a' + rank, SIZE);
    MPI_Bcast(block, SIZE, MPI_CHAR, 1, MPI_COMM_WORLD);
    CHECK(block[0] == 'b' && memcmp(block, block + 1, SIZE - 1) == 0);
    CHECK_EQUAL(MPI_Alloc_mem(0, MPI_INFO_ENV, &empty), MPI_SUCCESS);
    CHECK_EQUAL(allocate_aligned("2097152", &aligned), MPI_SUCCESS);
    CHECK_EQUAL((uintptr_t)aligned % 2097152, 0);

    CHECK_ERROR(MPI_Free_mem(block + 1), MPI_ERR_BASE, "not from MPI_Alloc_mem");
    CHECK_ERROR(MPI_Free_mem(&rank), MPI_ERR_BASE, "base is 0x");
    CHECK(!MPI_Free_mem(block) && !MPI_Free_mem(empty) && !MPI_Free_mem(aligned) && !MPI_Free_mem(NULL));
    CHECK_ERROR(MPI_Free_mem(block), MPI_ERR_BASE, "has been freed");
    CHECK_ERROR(MPI_Alloc_mem((MPI_Aint)1 << 46, MPI_INFO_NULL, &block), MPI_ERR_NO_MEM,
                "size is 70368744177664");
    CHECK_ERROR(MPI_Alloc_mem(-1, MPI_INFO_NULL, &block), MPI_ERR_ARG, "size is -1");
    CHECK_ERROR(MPI_Alloc_mem(1, MPI_INFO_NULL, NULL), MPI_ERR_ARG, "baseptr is NULL");
    const char *bad[] = {"48", "0", "-8", "", "8k", "99999999999999999999"};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
        CHECK_ERROR(allocate_aligned(bad[i], &block), MPI_ERR_INFO_VALUE, "must be a power of two");
}

int main(int argc, char **argv)
{
    versions_and_names();
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_Get_version(&argc, NULL), MPI_ERR_ARG, "subversion is NULL");
    CHECK_ERROR(MPI_Get_processor_name(NULL, &argc), MPI_ERR_ARG, "name is NULL");
    clock_is_shared(rank);
    memory(rank);
    MPI_Finalize();
    versions_and_names();
    return 0;
}
