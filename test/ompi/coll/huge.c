/* Counts, displacements and totals that do not fit an int. The calls work in place, so one buffer is
 * enough. One word in each page is written and compared. */
// run: -n 2
#include "test/support/check_mpi.h"

#include <sys/mman.h>

enum { STEP = 509 }; /* in words: less than a page, and odd */
static const MPI_Count half_words = (MPI_Count)STEP * 263700, half = half_words * 8;

static uint64_t *buffer;
static int rank;

static uint64_t word_of(int owner, MPI_Count index)
{
    return (uint64_t)index * 4 + 1 + (uint64_t)owner;
}

static void fill(void)
{
    for (MPI_Count i = 0; i < 2 * half_words; i += STEP)
        buffer[i] = word_of(rank, i);
}

/* Half `which` must hold what `owner` wrote in its half `original`. */
static void check_half(int which, int owner, int original)
{
    for (MPI_Count i = 0; i < half_words; i += STEP)
        CHECK_EQUAL(buffer[which * half_words + i], word_of(owner, original * half_words + i));
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    CHECK(2 * half > INT32_MAX && half <= INT32_MAX);
    buffer = mmap(NULL, 2 * (size_t)half + 8, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(buffer != MAP_FAILED);
    madvise(buffer, 2 * (size_t)half, MADV_HUGEPAGE);

    fill();
    MPI_Bcast_c(buffer, 2 * half, MPI_BYTE, 1, MPI_COMM_WORLD);
    check_half(0, 1, 0);
    check_half(1, 1, 1);

    fill();
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, buffer, (int)half, MPI_BYTE, MPI_COMM_WORLD);
    check_half(0, 0, 0);
    check_half(1, 1, 1);

    fill();
    MPI_Alltoall(MPI_IN_PLACE, 0, MPI_BYTE, buffer, (int)half, MPI_BYTE, MPI_COMM_WORLD);
    check_half(0, 0, rank);
    check_half(1, 1, rank);

    fill();
    MPI_Allreduce_c(MPI_IN_PLACE, buffer, 2 * half, MPI_BYTE, MPI_BXOR, MPI_COMM_WORLD);
    for (MPI_Count i = 0; i < 2 * half_words; i += STEP)
        CHECK_EQUAL(buffer[i], word_of(0, i) ^ word_of(1, i));

    MPI_Gatherv_c(&(uint64_t){word_of(rank, 7)}, 8, MPI_BYTE, buffer, (MPI_Count[]){8, 8},
                  (MPI_Aint[]){0, 2 * half}, MPI_BYTE, 0, MPI_COMM_WORLD);
    CHECK(rank == 1 || (buffer[0] == word_of(0, 7) && buffer[2 * half_words] == word_of(1, 7)));
    MPI_Finalize();
    return 0;
}
