/* Opening, closing, sizes, hints, views, seeking, and the class and message for each bad argument. */
// run: -n 3
#include "common.h"

static void check_opening(void)
{
    MPI_File fh;
    CHECK_ERROR(MPI_File_open(WORLD, "absent", MPI_MODE_RDONLY, MPI_INFO_NULL, &fh), MPI_ERR_NO_SUCH_FILE,
                "\"absent\"");
    CHECK(fh == MPI_FILE_NULL);
    CHECK_ERROR(MPI_File_delete("absent", MPI_INFO_NULL), MPI_ERR_NO_SUCH_FILE, "\"absent\"");
    CHECK_ERROR(MPI_File_open(WORLD, ".", MPI_MODE_RDONLY, MPI_INFO_NULL, &fh), MPI_ERR_BAD_FILE,
                "directory");
    char long_name[5000] = {0};
    memset(long_name, 'n', sizeof long_name - 1);
    CHECK_ERROR(MPI_File_open(WORLD, long_name, MPI_MODE_RDONLY, MPI_INFO_NULL, &fh), MPI_ERR_BAD_FILE,
                "too long");
    const int bad_modes[] = {0, MPI_MODE_RDONLY | MPI_MODE_RDWR, MPI_MODE_RDONLY | MPI_MODE_CREATE,
                             MPI_MODE_RDWR | MPI_MODE_SEQUENTIAL, MPI_MODE_RDWR | MPI_MODE_NOPUT};
    for (int i = 0; i < 5; i++)
        CHECK_ERROR(MPI_File_open(WORLD, NAME, bad_modes[i], MPI_INFO_NULL, &fh), MPI_ERR_AMODE, "amode is");
    int amode = MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_WRONLY | MPI_MODE_UNIQUE_OPEN, got;
    CHECK_ERROR(MPI_File_open(WORLD, NAME, rank ? amode : MPI_MODE_RDWR, MPI_INFO_NULL, &fh),
                MPI_ERR_NOT_SAME, "amode");
    CHECK_ERROR(MPI_File_open(WORLD, rank == 1 ? NULL : NAME, amode, MPI_INFO_NULL, &fh), MPI_ERR_ARG,
                "filename is NULL");
    CHECK_ERROR(MPI_File_open(MPI_COMM_NULL, NAME, amode, MPI_INFO_NULL, &fh), MPI_ERR_COMM, "MPI_COMM_NULL");
    CHECK(access(NAME, F_OK) != 0);

    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "file_perm", "0600");
    OK(MPI_File_open(WORLD, NAME, amode, info, &fh));
    MPI_Info_free(&info);
    struct stat status;
    CHECK(stat(NAME, &status) == 0 && (status.st_mode & 0777) == 0600);
    OK(MPI_File_get_amode(fh, &got));
    CHECK_EQUAL(got, amode);
    MPI_Group group, world;
    OK(MPI_File_get_group(fh, &group));
    MPI_Comm_group(WORLD, &world);
    MPI_Group_compare(group, world, &got);
    CHECK_EQUAL(got, MPI_IDENT);
    MPI_Group_free(&group);
    MPI_Group_free(&world);
    CHECK_ERROR(MPI_File_read(fh, &got, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_ACCESS, "MPI_MODE_WRONLY");
    MPI_File stale = fh;
    OK(MPI_File_close(&fh));
    CHECK(fh == MPI_FILE_NULL);
    CHECK_ERROR(MPI_File_sync(stale), MPI_ERR_FILE, "freed");
    CHECK_ERROR(MPI_File_close(&fh), MPI_ERR_FILE, "MPI_FILE_NULL");
    CHECK_ERROR(MPI_File_open(WORLD, NAME, amode, MPI_INFO_NULL, &fh), MPI_ERR_FILE_EXISTS, "\"" NAME "\"");
    CHECK_ERROR(MPI_File_open(WORLD, rank == 2 ? "absent" : NAME, MPI_MODE_RDONLY, MPI_INFO_NULL, &fh),
                MPI_ERR_NO_SUCH_FILE, rank == 2 ? "\"absent\"" : "on rank 2");

    fh = open_file(MPI_MODE_RDONLY);
    CHECK_ERROR(MPI_File_write_all(fh, &got, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_READ_ONLY,
                "\"" NAME "\"");
    CHECK_ERROR(MPI_File_set_size(fh, 1), MPI_ERR_READ_ONLY, "MPI_MODE_RDONLY");
    OK(MPI_File_close(&fh));
    if (rank == 0) {
        OK(MPI_File_delete(NAME, MPI_INFO_NULL));
        CHECK(access(NAME, F_OK) != 0);
    }
}

static void check_deleting_from_elsewhere(void)
{
    MPI_File fh = open_scratch();
    char *folder = getcwd(NULL, 0);
    CHECK(folder && chdir("/") == 0);
    OK(MPI_File_close(&fh));
    CHECK(chdir(folder) == 0 && access(NAME, F_OK) != 0);
    free(folder);
}

static void check_sizes(MPI_File fh)
{
    MPI_Offset size;
    put_file("abcdef", 6);
    OK(MPI_File_preallocate(fh, 0));
    OK(MPI_File_preallocate(fh, 3));
    CHECK_FILE("abcdef", 6);
    OK(MPI_File_preallocate(fh, 8));
    CHECK_FILE("abcdef\0", 8);
    OK(MPI_File_set_size(fh, 2));
    OK(MPI_File_get_size(fh, &size));
    CHECK_EQUAL(size, 2);
    CHECK_ERROR(MPI_File_set_size(fh, rank), MPI_ERR_NOT_SAME, "size is 0 on one rank and 2 on another");
    CHECK_ERROR(MPI_File_preallocate(fh, rank == 1 ? -1 : 9), MPI_ERR_ARG, "size is -1");
    CHECK_ERROR(MPI_File_get_size(fh, NULL), MPI_ERR_ARG, "size is NULL");
    CHECK_FILE("ab", 2);
}

static void check_hint(MPI_File fh, const char *key, const char *given, const char *expected)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, given);
    OK(MPI_File_set_info(fh, info));
    MPI_Info_free(&info);
    char value[64];
    int found;
    OK(MPI_File_get_info(fh, &info));
    MPI_Info_get_string(info, key, &(int){sizeof value}, value, &found);
    CHECK(expected ? found && strcmp(value, expected) == 0 : !found);
    MPI_Info_free(&info);
}

static void check_hints(MPI_File fh)
{
    check_hint(fh, "cb_buffer_size", "4096", "4096");
    check_hint(fh, "cb_buffer_size", "12 monkeys", "4096");
    check_hint(fh, "cb_nodes", "100", "3");
    check_hint(fh, "filename", "other", NAME);
    check_hint(fh, "mpi_assert_memory_alloc_kinds", "system", "system");
    check_hint(fh, "colour", "blue", NULL);
    set_cyclic_view(fh, MPI_CHAR, "native");
    for (int buffering = 0; buffering < 2; buffering++) {
        const char *value = buffering ? "true" : "false";
        check_hint(fh, "collective_buffering", value, value);
        OK(MPI_File_write_all(fh, "abcd", 4, MPI_CHAR, MPI_STATUS_IGNORE));
        CHECK_EQUAL(test_counter("io_aggregated_accesses"), buffering);
    }
}

static void check_position(MPI_File fh, MPI_Offset offset, int whence, MPI_Offset expected, MPI_Offset byte)
{
    MPI_Offset position;
    OK(MPI_File_seek(fh, offset, whence));
    OK(MPI_File_get_position(fh, &position));
    CHECK_EQUAL(position, expected);
    OK(MPI_File_seek_shared(fh, offset, whence));
    OK(MPI_File_get_position_shared(fh, &position));
    CHECK_EQUAL(position, expected);
    OK(MPI_File_get_byte_offset(fh, position, &position));
    CHECK_EQUAL(position, byte);
}

static void check_bad_filetype(MPI_File fh, MPI_Aint first, MPI_Aint second, const char *text)
{
    MPI_Datatype filetype;
    MPI_Type_create_hindexed_block(2, 1, (MPI_Aint[]){first, second}, MPI_INT, &filetype);
    MPI_Type_commit(&filetype);
    CHECK_ERROR(MPI_File_set_view(fh, 0, MPI_INT, filetype, "native", MPI_INFO_NULL), MPI_ERR_IO, text);
    MPI_Type_free(&filetype);
}

/* The view has ints at 10, 18; 22, 30; 34, 42; and so on. */
static void check_view(MPI_File fh)
{
    MPI_Datatype etype, filetype;
    MPI_Type_vector(2, 1, 2, MPI_INT, &filetype);
    CHECK_ERROR(MPI_File_set_view(fh, 0, MPI_INT, filetype, "native", MPI_INFO_NULL), MPI_ERR_TYPE,
                "committed");
    set_view(fh, 10, MPI_INT, filetype, "internal");
    OK(MPI_File_set_size(fh, 31));
    check_position(fh, 3, MPI_SEEK_SET, 3, 30);
    check_position(fh, -2, MPI_SEEK_CUR, 1, 18);
    check_position(fh, 0, MPI_SEEK_END, 4, 34);
    OK(MPI_File_set_size(fh, 5));
    check_position(fh, 2, MPI_SEEK_END, 2, 22);
    CHECK_ERROR(MPI_File_seek(fh, -3, MPI_SEEK_CUR), MPI_ERR_ARG, "offset is -3");
    CHECK_ERROR(MPI_File_seek_shared(fh, -1, MPI_SEEK_SET), MPI_ERR_ARG, "offset is -1");
    CHECK_ERROR(MPI_File_seek_shared(fh, rank, MPI_SEEK_SET), MPI_ERR_NOT_SAME, "offset");
    CHECK_ERROR(MPI_File_seek(fh, 0, SEEK_SET), MPI_ERR_ARG, "whence is 0");

    /* One rank's mistake leaves the view of all as it was. */
    CHECK_ERROR(MPI_File_set_view(fh, 0, MPI_INT, MPI_INT, rank ? "native" : "ebcdic", MPI_INFO_NULL),
                MPI_ERR_UNSUPPORTED_DATAREP, "\"ebcdic\"");
    CHECK_ERROR(MPI_File_set_view(fh, -2, MPI_INT, MPI_INT, "native", MPI_INFO_NULL), MPI_ERR_ARG,
                "disp is -2");
    CHECK_ERROR(MPI_File_set_view(fh, MPI_DISPLACEMENT_CURRENT, MPI_INT, MPI_INT, "native", MPI_INFO_NULL),
                MPI_ERR_ARG, "MPI_MODE_SEQUENTIAL");
    CHECK_ERROR(MPI_File_set_view(fh, 0, MPI_INT, MPI_SHORT, "native", MPI_INFO_NULL), MPI_ERR_TYPE,
                "whole etypes");
    check_bad_filetype(fh, -4, 0, "starts at -4");
    check_bad_filetype(fh, 8, 0, "lower than the one before");
    check_bad_filetype(fh, 0, 2, "overlap");
    check_position(fh, 0, MPI_SEEK_CUR, 2, 22);

    MPI_Offset disp;
    MPI_Aint extent;
    char datarep[MPI_MAX_DATAREP_STRING];
    OK(MPI_File_get_view(fh, &disp, &etype, &filetype, datarep));
    CHECK(disp == 10 && etype == MPI_INT && strcmp(datarep, "internal") == 0);
    OK(MPI_File_get_type_extent(fh, filetype, &extent));
    CHECK_EQUAL(extent, 12);
    OK(MPI_Type_free(&filetype));
}

/* The ranks that made no mistake write their data. */
static void check_refused_accesses(MPI_File fh)
{
    MPI_Request request;
    MPI_Status status;
    put_file("------------", 12);
    set_cyclic_view(fh, MPI_CHAR, "native");
    int code = MPI_File_write_at_all(fh, 0, "ab", rank == 0 ? -1 : 2, MPI_CHAR, &status);
    rank == 0 ? CHECK_ERROR(code, MPI_ERR_COUNT, "count is -1") : OK(code);
    code = MPI_File_iwrite_at_all(fh, rank == 1 ? -5 : 2, "cd", 2, MPI_CHAR, &request);
    rank == 1 ? CHECK_ERROR(code, MPI_ERR_ARG, "offset is -5") : OK(code);
    OK(MPI_Wait(&request, &status));
    OK(MPI_File_sync(fh));
    CHECK_FILE("-aa-bbc-cd-d", 12);
    OK(MPI_File_set_view(fh, 0, MPI_SHORT, MPI_SHORT, "native", MPI_INFO_NULL));
    code = MPI_File_write_ordered(fh, "xyz", rank == 1 ? 3 : 2, MPI_CHAR, &status);
    rank == 1 ? CHECK_ERROR(code, MPI_ERR_TYPE, "3 bytes, which are not whole etypes") : OK(code);
    CHECK_FILE("xyxybbc-cd-d", 12);

    CHECK_ERROR(MPI_File_write_at(fh, 1LL << 61, "ab", 2, MPI_CHAR, &status), MPI_ERR_ARG, "past byte 2^62");
    CHECK_ERROR(MPI_File_iread(fh, &code, 1, MPI_INT, NULL), MPI_ERR_ARG, "request is NULL");
    CHECK_ERROR(MPI_File_read(fh, NULL, 1, MPI_INT, &status), MPI_ERR_BUFFER, "buf is NULL");
    CHECK_ERROR(MPI_File_read_all_end(fh, &code, &status), MPI_ERR_OTHER, "no split collective");
    OK(MPI_File_read_all_begin(fh, &code, 1, MPI_INT));
    CHECK_ERROR(MPI_File_read_all_begin(fh, &code, 1, MPI_INT), MPI_ERR_OTHER, "not ended");
    CHECK_ERROR(MPI_File_write_all_end(fh, &code, &status), MPI_ERR_OTHER, "another kind");
    OK(MPI_File_read_all_end(fh, &code, &status));

    MPI_Datatype empty;
    MPI_Type_contiguous(0, MPI_INT, &empty);
    set_view(fh, 0, MPI_INT, empty, "native");
    OK(MPI_File_read(fh, &code, 1, MPI_INT, &status));
    CHECK_EQUAL(count_of(&status, MPI_INT), 0);
    CHECK_ERROR(MPI_File_write(fh, &code, 1, MPI_INT, &status), MPI_ERR_TYPE, "filetype is empty");
}

static MPI_File handled_file;
static int handled_code;

static void handler(MPI_File *fh, int *code, ...)
{
    handled_file = *fh;
    handled_code = *code;
    *code = MPI_ERR_UNKNOWN;
}

/* A file inherits the handler of MPI_FILE_NULL, which also gets the errors of opening. */
static void check_handlers(void)
{
    MPI_Errhandler errhandler;
    MPI_File_create_errhandler(handler, &errhandler);
    MPI_File_set_errhandler(MPI_FILE_NULL, errhandler);
    MPI_Errhandler_free(&errhandler);
    MPI_File fh;
    MPI_File_open(WORLD, "absent", MPI_MODE_RDWR, MPI_INFO_NULL, &fh);
    CHECK(handled_file == MPI_FILE_NULL && handled_code == MPI_ERR_NO_SUCH_FILE);
    fh = open_scratch();
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    CHECK_EQUAL(MPI_File_seek(fh, -1, MPI_SEEK_SET), MPI_ERR_UNKNOWN);
    CHECK(handled_file == fh && handled_code == MPI_ERR_ARG);
    OK(MPI_File_call_errhandler(fh, MPI_ERR_QUOTA));
    CHECK_EQUAL(handled_code, MPI_ERR_QUOTA);
    OK(MPI_File_get_errhandler(MPI_FILE_NULL, &errhandler));
    CHECK(errhandler == MPI_ERRORS_ARE_FATAL);
    OK(MPI_File_close(&fh));
}

int main(void)
{
    start(MPI_THREAD_SINGLE);
    CHECK_EQUAL(ranks, 3);
    check_opening();
    check_deleting_from_elsewhere();
    MPI_File fh = open_scratch();
    check_sizes(fh);
    check_hints(fh);
    check_view(fh);
    check_refused_accesses(fh);
    OK(MPI_File_close(&fh));
    check_handlers();
    return MPI_Finalize();
}
