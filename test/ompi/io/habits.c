/* What programs written for other MPIs pass to file calls, and what follows when they ignore an error. */
// run: -n 3
#include "common.h"

#include <sys/resource.h>

static void check_name(const char *name, const char *path)
{
    MPI_File fh;
    for (int deleted_on_close = 0; deleted_on_close < 2; deleted_on_close++) {
        int amode = MPI_MODE_CREATE | MPI_MODE_WRONLY | (deleted_on_close ? MPI_MODE_DELETE_ON_CLOSE : 0);
        OK(MPI_File_open(WORLD, name, amode, MPI_INFO_NULL, &fh));
        CHECK(access(path, F_OK) == 0);
        OK(MPI_File_close(&fh));
        if (rank == 0 && !deleted_on_close)
            OK(MPI_File_delete(name, MPI_INFO_NULL));
        CHECK(rank > 0 || access(path, F_OK) != 0);
    }
}

static void check_prefixes(void)
{
    const char *const names[] = {"ufs:x", "UFS:x",   "nfs:x",   "lustre:x", "Lustre:./x", "gpfs:x",
                                 "xfs:x", "panfs:x", "pvfs2:x", "daos:x",   "ime:x",      "quobyte:x"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        check_name(names[i], "x");
    check_name("run-12:30", "run-12:30");
    check_name("./ufs:x", "./ufs:x");
    check_name("ufs2:x", "ufs2:x");
    check_name("nfs:ufs:x", "ufs:x");
}

static void check_hint(MPI_File fh, const char *key, const char *given, const char *expected)
{
    char value[32] = "";
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, given);
    OK(MPI_File_set_info(fh, info));
    MPI_Info_free(&info);
    OK(MPI_File_get_info(fh, &info));
    MPI_Info_get_string(info, key, &(int){sizeof value}, value, &(int){0});
    MPI_Info_free(&info);
    CHECK(strcmp(value, expected) == 0);
}

static void check_spellings(void)
{
    MPI_File fh = open_scratch();
    set_cyclic_view(fh, MPI_CHAR, "NATIVE");
    OK(MPI_File_write_all(fh, &"abc"[rank], 1, MPI_CHAR, MPI_STATUS_IGNORE));
    CHECK_FILE("abc", 3);
    set_cyclic_view(fh, MPI_CHAR, "Internal");
    set_cyclic_view(fh, MPI_SHORT, "EXTERNAL32");
    OK(MPI_File_write_all(fh, &(short){(short)(0x100 + rank)}, 1, MPI_SHORT, MPI_STATUS_IGNORE));
    CHECK_FILE("\1\0\1\1\1\2", 6);
    MPI_Aint size;
    MPI_Pack_external_size("EXTERNAL32", 1, MPI_LONG, &size);
    CHECK_EQUAL(size, 4);
    check_hint(fh, "collective_buffering", "FALSE", "false");
    check_hint(fh, "collective_buffering", "true enough", "false");
    check_hint(fh, "collective_buffering", " True ", "true");
    check_hint(fh, "cb_buffer_size", " 8192 ", "8192");
    OK(MPI_File_close(&fh));
}

#define CHECK_EMPTY(call) (OK(call), CHECK_EQUAL(count_of(&status, MPI_BYTE), 0))
#define CHECK_EMPTY_REQUEST(call) (OK(call), CHECK_EMPTY(MPI_Wait(&request, &status)))
#define CHECK_EMPTY_CALLS(verb) \
    do { \
        CHECK_EMPTY(MPI_File_##verb(fh, NULL, count, type, &status)); \
        CHECK_EMPTY(MPI_File_##verb##_all(fh, NULL, count, type, &status)); \
        CHECK_EMPTY(MPI_File_##verb##_at(fh, 5, NULL, count, type, &status)); \
        CHECK_EMPTY(MPI_File_##verb##_at_all(fh, 5, NULL, count, type, &status)); \
        CHECK_EMPTY(MPI_File_##verb##_shared(fh, NULL, count, type, &status)); \
        CHECK_EMPTY(MPI_File_##verb##_ordered(fh, NULL, count, type, &status)); \
        CHECK_EMPTY_REQUEST(MPI_File_i##verb(fh, NULL, count, type, &request)); \
        CHECK_EMPTY_REQUEST(MPI_File_i##verb##_all(fh, NULL, count, type, &request)); \
        OK(MPI_File_##verb##_all_begin(fh, NULL, count, type)); \
        CHECK_EMPTY(MPI_File_##verb##_all_end(fh, NULL, &status)); \
    } while (0)

static void check_empty_calls(MPI_File fh, int count, MPI_Datatype type)
{
    MPI_Status status;
    MPI_Request request;
    CHECK_EMPTY_CALLS(read);
    CHECK_EMPTY_CALLS(write);
}

static void check_empty_data(void)
{
    MPI_Datatype empty, uncommitted, uncommitted_empty, gappy;
    MPI_Type_contiguous(0, MPI_INT, &empty);
    MPI_Type_commit(&empty);
    MPI_Type_contiguous(3, MPI_CHAR, &uncommitted);
    MPI_Type_contiguous(0, MPI_CHAR, &uncommitted_empty);
    const MPI_Datatype views[][2] = {
        {MPI_INT, MPI_INT}, {MPI_INT, empty}, {empty, empty}, {MPI_INT, uncommitted_empty}};
    MPI_File fh = open_scratch();
    for (int i = 0; i < 8; i++) {
        OK(MPI_File_set_view(fh, 0, views[i / 2][0], views[i / 2][1], i % 2 ? "external32" : "native",
                             MPI_INFO_NULL));
        check_empty_calls(fh, 0, MPI_DATATYPE_NULL);
        check_empty_calls(fh, 0, uncommitted);
        check_empty_calls(fh, 7, empty);
        OK(MPI_File_seek(fh, 0, MPI_SEEK_END));
        OK(MPI_File_get_byte_offset(fh, 0, &(MPI_Offset){0}));
    }
    CHECK_FILE("", 0);

    /* Blocks without length may lie anywhere, and a rank without data takes part in the others' access. */
    MPI_Type_create_hindexed(4, (int[]){0, 1, 0, 1}, (MPI_Aint[]){-9, rank, 0, rank + 3}, MPI_CHAR, &gappy);
    set_view(fh, 0, MPI_CHAR, gappy, "native");
    OK(MPI_File_write_all(fh, rank == 1 ? NULL : "ab", rank == 1 ? 0 : 2,
                          rank == 1 ? MPI_DATATYPE_NULL : MPI_CHAR, MPI_STATUS_IGNORE));
    CHECK_FILE("a\0ab\0b", 6);
    OK(MPI_File_close(&fh));
    MPI_Type_free(&empty);
    MPI_Type_free(&uncommitted);
    MPI_Type_free(&uncommitted_empty);
}

static void check_ignored_errors(void)
{
    char got;
    put_file("---", 3);
    MPI_File fh = open_file(MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE);
    MPI_File_set_view(fh, rank, MPI_CHAR, MPI_CHAR, rank == 1 ? "nativ" : "native", MPI_INFO_NULL);
    CHECK_ERROR(MPI_File_write_all(fh, "x", 1, MPI_CHAR, MPI_STATUS_IGNORE), MPI_ERR_UNSUPPORTED_DATAREP,
                "after MPI_File_set_view has failed");
    CHECK_ERROR(MPI_File_read_at(fh, 0, &got, 1, MPI_CHAR, MPI_STATUS_IGNORE), MPI_ERR_UNSUPPORTED_DATAREP,
                "\"nativ\"");
    OK(MPI_File_set_view(fh, 0, MPI_CHAR, MPI_CHAR, "native", MPI_INFO_NULL));

    MPI_File_seek(fh, -4, MPI_SEEK_END);
    OK(MPI_File_seek(fh, 1, MPI_SEEK_CUR));
    CHECK_ERROR(MPI_File_write(fh, "x", 1, MPI_CHAR, MPI_STATUS_IGNORE), MPI_ERR_ARG,
                "MPI_File_seek has failed");
    MPI_File_seek_shared(fh, rank, MPI_SEEK_SET);
    CHECK_ERROR(MPI_File_write_ordered(fh, "x", 1, MPI_CHAR, MPI_STATUS_IGNORE), MPI_ERR_NOT_SAME,
                "MPI_File_seek_shared has failed");
    OK(MPI_File_read_at(fh, 0, &got, 1, MPI_CHAR, MPI_STATUS_IGNORE));
    CHECK_FILE("---", 3);

    OK(MPI_File_seek(fh, rank, MPI_SEEK_SET));
    OK(MPI_File_write(fh, "a", 1, MPI_CHAR, MPI_STATUS_IGNORE));
    OK(MPI_File_seek_shared(fh, 3, MPI_SEEK_SET));
    OK(MPI_File_write_ordered(fh, "b", 1, MPI_CHAR, MPI_STATUS_IGNORE));
    CHECK_FILE("aaabbb", 6);
    OK(MPI_File_close(&fh));
}

/* The kernel would send SIGXFSZ. The limit is high so that it spares the memory that ranks share. */
static void check_length_limit(void)
{
    const MPI_Offset limit = 1LL << 36;
    MPI_Status status;
    struct rlimit old;
    CHECK(getrlimit(RLIMIT_FSIZE, &old) == 0);
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){(rlim_t)limit, old.rlim_max}) == 0);
    MPI_File fh = open_scratch();
    CHECK_ERROR(MPI_File_set_size(fh, limit + 1), MPI_ERR_NO_SPACE, "ulimit -f");
    CHECK_ERROR(MPI_File_preallocate(fh, limit + 1), MPI_ERR_NO_SPACE, "ulimit -f");
    CHECK_ERROR(MPI_File_write_at(fh, limit - 1, "ab", 2, MPI_CHAR, &status), MPI_ERR_NO_SPACE, "ulimit -f");
    CHECK_EQUAL(count_of(&status, MPI_CHAR), 1);
    set_cyclic_view(fh, MPI_CHAR, "native");
    CHECK_ERROR(MPI_File_write_at_all(fh, limit, "ab", 2, MPI_CHAR, &status), MPI_ERR_NO_SPACE, "ulimit -f");
    CHECK(setrlimit(RLIMIT_FSIZE, &old) == 0);
    OK(MPI_File_write_at_all(fh, limit, "ab", 2, MPI_CHAR, &status));
    OK(MPI_File_close(&fh));
}

int main(void)
{
    start(MPI_THREAD_SINGLE);
    CHECK_EQUAL(ranks, 3);
    check_prefixes();
    check_spellings();
    check_empty_data();
    check_ignored_errors();
    check_length_limit();
    return MPI_Finalize();
}
