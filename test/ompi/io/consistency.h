/* MPI's consistency rules, for ranks that each see the file through a cache of their own. A check first lets
 * a cache learn something, then has another rank change it. They need two or more ranks and
 * MPI_THREAD_MULTIPLE. */
#pragma once

#include "common.h"

#include <limits.h>
#include <pthread.h>

enum { BLOCK = 1000, RECORD = 50, MOST_RANKS = 8, LARGEST = MOST_RANKS * BLOCK };
enum form { INDEPENDENT, NONBLOCKING, COLLECTIVE, NONBLOCKING_COLLECTIVE, SPLIT, ORDERED };

/* The file as its server has it. */
static char stored_path[PATH_MAX] = NAME;

/* Collective: the server's copy is `size` bytes, in which the ranks' letters take turns, `run` bytes each. */
static void check_stored(int size, int run)
{
    MPI_Barrier(WORLD);
    if (rank == 0) {
        FILE *file = fopen(stored_path, "re");
        CHECK(file);
        for (int i = 0; i <= size; i++) {
            int actual = getc(file), expected = i < size ? 'a' + i / run % ranks : EOF;
            if (actual != expected)
                FAIL("byte %d of the server's copy is %d, not %d", i, actual, expected);
        }
        fclose(file);
    }
    MPI_Barrier(WORLD);
}

static void delete_on(int deleter)
{
    if (rank == deleter)
        OK(MPI_File_delete(NAME, MPI_INFO_NULL));
    MPI_Barrier(WORLD);
}

/* What the standard asks for between conflicting accesses. */
static void settle(MPI_File fh)
{
    OK(MPI_File_sync(fh));
    MPI_Barrier(WORLD);
    OK(MPI_File_sync(fh));
}

/* ORDERED ignores `offset`. */
static void write_letter(MPI_File fh, enum form form, MPI_Offset offset, int letter, int size)
{
    char bytes[LARGEST];
    MPI_Request request = MPI_REQUEST_NULL;
    memset(bytes, letter, (size_t)size);
    if (form == INDEPENDENT || form == COLLECTIVE) {
        OK((form == COLLECTIVE ? MPI_File_write_at_all : MPI_File_write_at)(fh, offset, bytes, size, MPI_CHAR,
                                                                            MPI_STATUS_IGNORE));
    } else if (form == SPLIT) {
        OK(MPI_File_write_at_all_begin(fh, offset, bytes, size, MPI_CHAR));
        OK(MPI_File_write_at_all_end(fh, bytes, MPI_STATUS_IGNORE));
    } else if (form == ORDERED) {
        OK(MPI_File_write_ordered(fh, bytes, size, MPI_CHAR, MPI_STATUS_IGNORE));
    } else {
        OK((form == NONBLOCKING ? MPI_File_iwrite_at : MPI_File_iwrite_at_all)(fh, offset, bytes, size,
                                                                               MPI_CHAR, &request));
    }
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
}

/* Reads up to the end of the view, which must have `size` bytes, all alike. Returns their letter. */
static int read_letter(MPI_File fh, bool collective, int size)
{
    char bytes[LARGEST] = {0};
    MPI_Status status;
    OK((collective ? MPI_File_read_at_all : MPI_File_read_at)(fh, 0, bytes, LARGEST, MPI_CHAR, &status));
    CHECK_EQUAL(count_of(&status, MPI_CHAR), size);
    for (int i = 0; i < size; i++)
        CHECK_EQUAL(bytes[i], bytes[0]);
    return bytes[0];
}

/* This rank sees the `place`th of every `period` records. */
static void view_records(MPI_File fh, int place, int period)
{
    MPI_Datatype filetype;
    MPI_Type_create_subarray(1, &(int){period * RECORD}, &(int){RECORD}, &(int){place * RECORD}, MPI_ORDER_C,
                             MPI_CHAR, &filetype);
    set_view(fh, 0, MPI_CHAR, filetype, "native");
}

static MPI_Offset size_of(MPI_File fh)
{
    MPI_Offset size;
    OK(MPI_File_get_size(fh, &size));
    return size;
}

/* All ranks write parts of one page, of a new file or of one that they have read. */
static void check_neighbours(void)
{
    for (enum form form = INDEPENDENT; form <= ORDERED; form++)
        for (int strided = 0; strided < (form == ORDERED ? 1 : 2); strided++) {
            bool rewrites = (form + strided) % 2;
            MPI_File fh =
                open_file(MPI_MODE_CREATE | MPI_MODE_EXCL | (rewrites ? MPI_MODE_RDWR : MPI_MODE_WRONLY));
            if (rewrites) {
                OK(MPI_File_set_size(fh, (MPI_Offset)ranks * BLOCK));
                settle(fh);
                CHECK_EQUAL(read_letter(fh, false, ranks * BLOCK), 0);
                settle(fh);
            }
            if (strided)
                view_records(fh, rank, ranks);
            write_letter(fh, form, strided ? 0 : rank * BLOCK, 'a' + rank, BLOCK);
            OK(MPI_File_close(&fh));
            check_stored(ranks * BLOCK, strided ? RECORD : BLOCK);
            delete_on((int)form % ranks);
        }
}

static void check_shared_pointer(void)
{
    char bytes[RECORD];
    memset(bytes, 'a' + rank, sizeof bytes);
    MPI_File fh = open_file(MPI_MODE_CREATE | MPI_MODE_WRONLY);
    for (int turn = 0; turn < 2 * ranks; turn++) {
        if (turn % ranks == rank)
            OK(MPI_File_write_shared(fh, bytes, RECORD, MPI_CHAR, MPI_STATUS_IGNORE));
        MPI_Barrier(WORLD);
    }
    OK(MPI_File_close(&fh));
    check_stored(2 * ranks * RECORD, RECORD);
    delete_on(0);
}

/* Each rank in turn rewrites the file, first longer each time and then at the same size. */
static void check_rereading(void)
{
    MPI_File fh = open_scratch(), reader = open_file(MPI_MODE_RDONLY);
    view_records(reader, 0, 2);
    for (int turn = 0, size = 0; turn < 2 * ranks; turn++) {
        size += turn < ranks ? BLOCK : 0;
        if (turn % ranks == rank)
            write_letter(fh, INDEPENDENT, 0, 'a' + turn, size);
        settle(fh);
        OK(MPI_File_sync(reader));
        CHECK_EQUAL(read_letter(fh, turn % 2, size), 'a' + turn);
        CHECK_EQUAL(read_letter(reader, turn % 2 == 0, size / 2), 'a' + turn);
        OK(MPI_File_sync(reader));
        settle(fh);
    }
    OK(MPI_File_close(&reader));
    OK(MPI_File_close(&fh));
}

/* A rank sees its own writes without a sync, although an aggregator does the reading or the writing. */
static void check_own_writes(void)
{
    MPI_File fh = open_scratch();
    view_records(fh, rank, ranks);
    for (int turn = 0; turn < 4; turn++) {
        write_letter(fh, turn % 2 ? COLLECTIVE : INDEPENDENT, 0, 'a' + turn, 4 * RECORD);
        CHECK_EQUAL(read_letter(fh, turn % 2 == 0, 4 * RECORD), 'a' + turn);
    }
    OK(MPI_File_close(&fh));
}

/* Rank `writer` makes the file that long. */
static void grow(MPI_File fh, int writer, int size)
{
    settle(fh);
    if (rank == writer)
        write_letter(fh, INDEPENDENT, 0, 'a', size);
    settle(fh);
}

static void check_sizes(void)
{
    MPI_Offset position;
    MPI_File fh = open_file(MPI_MODE_CREATE | MPI_MODE_WRONLY);
    grow(fh, 0, 100);
    CHECK_EQUAL(size_of(fh), 100);
    grow(fh, 1, 200);
    OK(MPI_File_seek(fh, 0, MPI_SEEK_END));
    OK(MPI_File_get_position(fh, &position));
    CHECK_EQUAL(position, 200);
    grow(fh, 1, 300);
    OK(MPI_File_seek_shared(fh, 0, MPI_SEEK_END));
    OK(MPI_File_get_position_shared(fh, &position));
    CHECK_EQUAL(position, 300);

    grow(fh, 1, 400);
    OK(MPI_File_set_size(fh, 300)); /* the size that rank 0 saw last */
    check_stored(300, LARGEST);
    CHECK_EQUAL(size_of(fh), 300);

    grow(fh, 1, LARGEST);
    OK(MPI_File_preallocate(fh, LARGEST - 1));
    check_stored(LARGEST, LARGEST);
    OK(MPI_File_preallocate(fh, LARGEST + 1));
    CHECK_EQUAL(size_of(fh), LARGEST + 1);
    OK(MPI_File_set_size(fh, LARGEST));
    OK(MPI_File_close(&fh));
    check_stored(LARGEST, LARGEST);
    delete_on(0);
}

/* A barrier is enough in atomic mode, and a race leaves the bytes of one writer. */
static void check_atomic_mode(void)
{
    enum { SIZE = 6 * RECORD };
    MPI_File fh = open_scratch();
    OK(MPI_File_set_atomicity(fh, true));
    view_records(fh, 0, 2);
    for (int turn = 0; turn < ranks; turn++) {
        if (turn == rank)
            write_letter(fh, INDEPENDENT, 0, 'a' + turn, SIZE);
        MPI_Barrier(WORLD);
        CHECK_EQUAL(read_letter(fh, false, SIZE), 'a' + turn);
        MPI_Barrier(WORLD);
    }
    for (int round = 0; round < 10; round++) {
        write_letter(fh, (enum form)(round % ORDERED), 0, '0' + round * ranks + rank, SIZE);
        CHECK(read_letter(fh, round % 2, SIZE) >= '0' + round * ranks);
        MPI_Barrier(WORLD);
    }
    OK(MPI_File_close(&fh));
}

static MPI_File open_alone(int amode)
{
    MPI_File fh;
    OK(MPI_File_open(MPI_COMM_SELF, NAME, amode, MPI_INFO_NULL, &fh));
    return fh;
}

/* The ranks open the file apart: all at once, and then in turn to append. */
static void check_separate_opens(void)
{
    MPI_File fh = open_alone(MPI_MODE_CREATE | MPI_MODE_WRONLY);
    write_letter(fh, INDEPENDENT, (MPI_Offset)rank * RECORD, 'a' + rank, RECORD);
    MPI_Barrier(WORLD);
    OK(MPI_File_close(&fh));
    for (int turn = 0; turn < ranks; turn++) {
        MPI_Barrier(WORLD);
        if (turn != rank)
            continue;
        fh = open_alone(MPI_MODE_WRONLY | MPI_MODE_APPEND);
        write_letter(fh, ORDERED, 0, 'a' + rank, RECORD);
        OK(MPI_File_close(&fh));
    }
    check_stored(2 * ranks * RECORD, RECORD);
    delete_on(1);
}

struct writer {
    pthread_t thread;
    MPI_File fh;
    int first;
};

enum { THREADS = 3, RECORDS_PER_THREAD = 4 };

static void *write_records(void *argument)
{
    const struct writer *writer = argument;
    for (int i = writer->first; i < THREADS * RECORDS_PER_THREAD; i += THREADS)
        write_letter(writer->fh, INDEPENDENT, (MPI_Offset)(i * ranks + rank) * RECORD, 'a' + rank, RECORD);
    return NULL;
}

/* Two threads share a handle, and the third has its own. */
static void check_threads(void)
{
    MPI_File fh = open_file(MPI_MODE_CREATE | MPI_MODE_WRONLY), own = open_alone(MPI_MODE_RDWR);
    struct writer writers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        writers[i] = (struct writer){.fh = i < 2 ? fh : own, .first = i};
        CHECK(pthread_create(&writers[i].thread, NULL, write_records, &writers[i]) == 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(writers[i].thread, NULL);
    OK(MPI_File_close(&own));
    OK(MPI_File_close(&fh));
    check_stored(THREADS * RECORDS_PER_THREAD * ranks * RECORD, RECORD);
    delete_on(0);
}

static void check_absent(void)
{
    MPI_File fh;
    CHECK_ERROR(MPI_File_open(MPI_COMM_SELF, NAME, MPI_MODE_RDONLY, MPI_INFO_NULL, &fh), MPI_ERR_NO_SUCH_FILE,
                NAME);
    MPI_Barrier(WORLD);
}

/* Every rank has just found that the name is free, or that it is taken. */
static void check_creating(void)
{
    for (int turn = 0; turn < ranks; turn++) {
        check_absent();
        MPI_File fh = open_scratch(), again;
        CHECK_ERROR(MPI_File_open(MPI_COMM_SELF, NAME, MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_WRONLY,
                                  MPI_INFO_NULL, &again),
                    MPI_ERR_FILE_EXISTS, NAME);
        OK(MPI_File_close(&fh));
    }
    check_absent();
}

/* A checkpoint is set aside, and a new one is written under the same name. */
static void check_replacing(void)
{
    for (int turn = 0; turn < ranks; turn++) {
        MPI_File fh = open_file(MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_WRONLY);
        write_letter(fh, INDEPENDENT, (MPI_Offset)rank * RECORD, 'a' + rank, RECORD);
        OK(MPI_File_close(&fh));
        check_stored(ranks * RECORD, RECORD);
        if (rank == turn)
            CHECK(rename(NAME, NAME ".old") == 0);
        MPI_Barrier(WORLD);
    }
    if (rank == 0)
        OK(MPI_File_delete(NAME ".old", MPI_INFO_NULL));
}

static const struct {
    const char *name;
    void (*run)(void);
} checks[] = {
    {"neighbours", check_neighbours},
    {"shared_pointer", check_shared_pointer},
    {"rereading", check_rereading},
    {"own_writes", check_own_writes},
    {"sizes", check_sizes},
    {"atomic_mode", check_atomic_mode},
    {"separate_opens", check_separate_opens},
    {"threads", check_threads},
    {"creating", check_creating},
    {"replacing", check_replacing},
};

/* Runs the check that is named, or all if `name` is NULL. */
static void check_consistency(const char *name)
{
    CHECK(ranks >= 2 && ranks < MOST_RANKS);
    for (size_t i = 0; i < sizeof checks / sizeof *checks; i++)
        if (!name || strcmp(name, checks[i].name) == 0)
            checks[i].run();
}
