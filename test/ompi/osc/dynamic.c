/* Dynamic windows: many regions, what origins remember of them, and memory handles. */
// run: -n 2
// run: -n 3 --mca btl self,tcp -x TERN_TEST_TRANSPORT=tcp
#include "test/ompi/osc/windows.h"

#include <sys/mman.h>

static MPI_Win win;

/* Whether the right neighbour's directory is read from here, rather than by its owner. */
static bool origin_looks_up(void)
{
    return (transport_is("sm") || transport_is("verbs")) && one_node;
}

static MPI_Aint right_address(const void *own)
{
    MPI_Aint address = (MPI_Aint)own;
    learn_from_right(&address, sizeof address);
    return address;
}

/* The failure comes from the call or, where only the target can tell, from the flush. */
static int put_and_flush(const void *origin, int size, MPI_Aint address)
{
    return MPI_Put(origin, size, MPI_BYTE, right, address, size, MPI_BYTE, win) ?: MPI_Win_flush(right, win);
}

static void many_small_regions(void)
{
    enum { REGIONS = 100000, PROBES = 20, STEP = REGIONS / PROBES };
    /* Each region is a word, and the word after it is not attached. */
    int64_t(*cells)[2] = calloc(REGIONS, sizeof *cells);
    for (int i = 0; i < REGIONS; i++)
        CHECK_EQUAL(MPI_Win_attach(win, cells[i % 2 ? i : REGIONS - 2 - i], sizeof(int64_t)), MPI_SUCCESS);
    MPI_Aint theirs = right_address(cells);
    uint64_t before = test_counter("osc_directory_lookups");
    for (int pass = 0; pass < 2; pass++)
        for (int64_t i = 0; i < REGIONS; i += STEP + 1)
            CHECK_EQUAL(put_and_flush(&(int64_t){i + pass}, sizeof i, theirs + i * (MPI_Aint)sizeof *cells),
                        MPI_SUCCESS);
    if (origin_looks_up())
        CHECK_EQUAL(test_counter("osc_directory_lookups") - before, PROBES);
    int64_t two[2] = {-1, -1};
    CHECK_ERROR(put_and_flush(two, sizeof two[0], theirs + 8), MPI_ERR_RMA_RANGE,
                "not all in attached memory");
    CHECK_ERROR(put_and_flush(two, sizeof two, theirs + 16), MPI_ERR_RMA_RANGE, "not all in attached memory");
    MPI_Barrier(WORLD);
    for (int i = 0; i < REGIONS; i++) {
        CHECK(cells[i][0] == (i % (STEP + 1) ? 0 : i + 1) && cells[i][1] == 0);
        CHECK_EQUAL(MPI_Win_detach(win, cells[i]), MPI_SUCCESS);
    }
    MPI_Barrier(WORLD);
    CHECK_ERROR(put_and_flush(two, sizeof two[0], theirs), MPI_ERR_RMA_RANGE, "not all in attached memory");
    MPI_Barrier(WORLD);
    free(cells);
}

/* Each round has other pages at the same address, and a region of another size. */
static void reattached_address_is_never_stale(bool mappable)
{
    enum { SIZE = 8192 };
    char *memory = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *place = memory, bytes[SIZE];
    if (mappable)
        MPI_Alloc_mem(SIZE, MPI_INFO_NULL, &memory);
    MPI_Aint theirs = right_address(memory);
    for (int round = 1; round <= 6; round++) {
        int size = round % 2 ? SIZE : SIZE / 2;
        CHECK(mmap(place, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) ==
              place);
        memset(memory, 0, SIZE);
        MPI_Win_attach(win, memory, size);
        MPI_Barrier(WORLD);
        memset(bytes, round, SIZE);
        if (size < SIZE)
            CHECK_ERROR(put_and_flush(bytes, 8, theirs + size), MPI_ERR_RMA_RANGE, "attached");
        CHECK_EQUAL(put_and_flush(bytes, size, theirs), MPI_SUCCESS);
        CHECK_EQUAL(put_and_flush(bytes, 8, theirs), MPI_SUCCESS);
        MPI_Barrier(WORLD);
        CHECK(memcmp(memory, bytes, size) == 0 && memory[SIZE - 1] == (size < SIZE ? 0 : round));
        MPI_Win_detach(win, memory);
    }
    munmap(place, SIZE);
    if (mappable)
        MPI_Free_mem(memory);
}

static void one_access_spans_regions(void)
{
    enum { PART = 3000 };
    static char memory[4][PART], ones[4 * PART], fetched[4 * PART];
    memset(ones, 1, sizeof ones);
    for (int i = 0; i < 4; i++)
        if (i != 2)
            MPI_Win_attach(win, memory[i], PART);
    MPI_Aint theirs = right_address(memory);
    /* Both ends are attached, and the middle is not. */
    CHECK_ERROR(put_and_flush(ones, 4 * PART, theirs), MPI_ERR_RMA_RANGE, "attached");
    CHECK_ERROR(MPI_Accumulate(ones, 4 * PART, MPI_CHAR, right, theirs, 4 * PART, MPI_CHAR, MPI_SUM, win)
                    ?: MPI_Win_flush(right, win),
                MPI_ERR_RMA_RANGE, "attached");
    MPI_Request request;
    CHECK_ERROR(MPI_Rget(fetched, 4 * PART, MPI_BYTE, right, theirs, 4 * PART, MPI_BYTE, win, &request)
                    ?: MPI_Wait(&request, MPI_STATUS_IGNORE),
                MPI_ERR_RMA_RANGE, "attached");
    MPI_Barrier(WORLD);
    CHECK(!memchr(memory, 1, sizeof memory));
    MPI_Barrier(WORLD);
    MPI_Datatype around;
    MPI_Type_indexed(2, (int[]){2 * PART, PART}, (int[]){0, 3 * PART}, MPI_BYTE, &around);
    MPI_Type_commit(&around);
    CHECK_EQUAL(MPI_Put(ones, 3 * PART, MPI_BYTE, right, theirs, 1, around, win), MPI_SUCCESS);
    CHECK_EQUAL(MPI_Win_flush(right, win), MPI_SUCCESS);
    MPI_Type_free(&around);
    MPI_Barrier(WORLD);
    for (int i = 0; i < 4; i++) {
        CHECK(!memchr(memory[i], i == 2, PART));
        if (i != 2)
            MPI_Win_detach(win, memory[i]);
    }
}

/* The first accumulate spans two regions, so it goes as a command. The others could be applied at once. */
static void updates_follow_one_that_spans_regions(int target)
{
    static int64_t words[2];
    MPI_Win_attach(win, &words[0], sizeof *words);
    MPI_Win_attach(win, &words[1], sizeof *words);
    MPI_Aint theirs = right_address(words), first = target == rank ? (MPI_Aint)words : theirs;
    MPI_Aint second = first + (MPI_Aint)sizeof *words;
    for (int64_t round = 1; round <= 3; round++) {
        int64_t both[2] = {round, round}, factor = 10, product = 10 * round, old[2], fetched;
        if (round == 2)
            MPI_Get_accumulate(both, 2, MPI_INT64_T, old, 2, MPI_INT64_T, target, first, 2, MPI_INT64_T,
                               MPI_REPLACE, win);
        else
            MPI_Accumulate(both, 2, MPI_INT64_T, target, first, 2, MPI_INT64_T, MPI_REPLACE, win);
        MPI_Accumulate(&factor, 1, MPI_INT64_T, target, second, 1, MPI_INT64_T, MPI_PROD, win);
        MPI_Compare_and_swap(&round, &product, &fetched, MPI_INT64_T, target, second, win);
        CHECK_EQUAL(MPI_Win_flush(target, win), MPI_SUCCESS);
        CHECK_EQUAL(fetched, product);
    }
    MPI_Barrier(WORLD);
    MPI_Win_detach(win, &words[0]);
    MPI_Win_detach(win, &words[1]);
}

/* Rank 1 attaches and detaches until rank 0 has found each of its lasting regions. */
static void lookups_survive_changes(void)
{
    enum { LASTING = 40 };
    static _Atomic int cells[4 * LASTING];
    for (int i = 0; i < LASTING; i++)
        MPI_Win_attach(win, &cells[4 * i], sizeof(int));
    MPI_Aint theirs = right_address(cells);
    for (int i = 0; rank == 0 && i < LASTING; i++)
        CHECK_EQUAL(put_and_flush(&(int){i + 1}, sizeof(int), theirs + 4 * i * (MPI_Aint)sizeof(int)),
                    MPI_SUCCESS);
    while (rank == 1 && !cells[4 * (LASTING - 1)]) {
        for (int i = 1; i < 4 * LASTING; i += 2)
            MPI_Win_attach(win, &cells[i], sizeof(int));
        for (int i = 1; i < 4 * LASTING; i += 2)
            MPI_Win_detach(win, &cells[i]);
        MPI_Win_sync(win);
    }
    MPI_Barrier(WORLD);
    for (int i = 0; i < LASTING; i++) {
        CHECK_EQUAL(cells[4 * i], rank == 1 ? i + 1 : 0);
        MPI_Win_detach(win, &cells[4 * i]);
    }
}

static void attach_checks_its_arguments(void)
{
    static char memory[100];
    CHECK_EQUAL(MPI_Win_attach(win, memory + 10, 50), MPI_SUCCESS);
    CHECK_ERROR(MPI_Win_attach(win, memory, 11), MPI_ERR_RMA_ATTACH, "overlap the 50");
    CHECK_ERROR(MPI_Win_attach(win, memory + 59, 1), MPI_ERR_RMA_ATTACH, "overlap the 50");
    CHECK_ERROR(MPI_Win_attach(win, memory, -1), MPI_ERR_SIZE, "size is -1");
    CHECK_ERROR(MPI_Win_detach(win, memory + 11), MPI_ERR_RMA_ATTACH, "no attached region starts");
    CHECK_EQUAL(MPI_Win_attach(win, NULL, 0), MPI_SUCCESS);
    CHECK_EQUAL(MPI_Win_detach(win, NULL), MPI_SUCCESS);
    CHECK_ERROR(MPI_Win_detach(win, NULL), MPI_ERR_RMA_ATTACH, "no attached region starts");
    CHECK_EQUAL(MPI_Win_detach(win, memory + 10), MPI_SUCCESS);
}

static void handles_need_no_lookup(void)
{
    static int memory[10];
    MPIX_Memhandle own, theirs;
    MPI_Win narrow;
    MPI_Win_attach(win, memory, sizeof memory);
    CHECK_ERROR(MPIX_Memhandle_create(win, memory + 2, sizeof memory, &own), MPI_ERR_RMA_RANGE,
                "one attached region");
    MPIX_Memhandle_create(win, memory + 2, 4 * sizeof(int), &own);
    theirs = own;
    learn_from_right(&theirs, sizeof theirs);
    uint64_t lookups = test_counter("osc_directory_lookups"), sends = test_counter("pml_eager_sends");
    CHECK_EQUAL(MPIX_Win_from_memhandle(&theirs, sizeof(int), win, &narrow), MPI_SUCCESS);
    CHECK_EQUAL(test_counter("pml_eager_sends"), sends);
    CHECK_EQUAL(MPI_Put(&ranks, 1, MPI_INT, right, 3, 1, MPI_INT, narrow), MPI_SUCCESS);
    CHECK_ERROR(MPI_Put(&ranks, 1, MPI_INT, right, 4, 1, MPI_INT, narrow), MPI_ERR_RMA_RANGE, "has 16 bytes");
    CHECK_ERROR(MPI_Put(&ranks, 1, MPI_INT, rank, 0, 1, MPI_INT, narrow), MPI_ERR_RANK,
                "memory handle is of rank");
    MPI_Win_flush(right, narrow);
    CHECK_EQUAL(test_counter("osc_directory_lookups"), lookups);
    MPI_Win_free(&narrow);
    MPI_Barrier(WORLD);
    CHECK(memory[5] == ranks && memory[4] == 0 && memory[6] == 0);
    CHECK_ERROR(MPI_Win_detach(win, memory), MPI_ERR_RMA_ATTACH, "not released");
    CHECK_ERROR(MPIX_Memhandle_release(&theirs, win), MPI_ERR_ARG, "alone can release it");
    MPIX_Memhandle copy = own;
    CHECK_EQUAL(MPIX_Memhandle_release(&own, win), MPI_SUCCESS);
    CHECK_ERROR(MPIX_Memhandle_release(&copy, win), MPI_ERR_ARG, "has been released");
    CHECK_ERROR(MPIX_Win_from_memhandle(&own, 1, win, &narrow), MPI_ERR_ARG, "not a memory handle");
    CHECK_EQUAL(MPI_Win_detach(win, memory), MPI_SUCCESS);
}

int main(void)
{
    ring_begin(MPI_THREAD_SINGLE);
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, win);
    many_small_regions();
    reattached_address_is_never_stale(false);
    reattached_address_is_never_stale(true);
    one_access_spans_regions();
    updates_follow_one_that_spans_regions(rank);
    updates_follow_one_that_spans_regions(right);
    lookups_survive_changes();
    attach_checks_its_arguments();
    handles_need_no_lookup();
    CHECK_EQUAL(MPI_Win_unlock_all(win), MPI_SUCCESS);
    CHECK_EQUAL(MPI_Win_free(&win), MPI_SUCCESS);
    return MPI_Finalize();
}
