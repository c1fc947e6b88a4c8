/* What the tests of files share. They check a file's contents through the C library, not through MPI. */
#pragma once

#include "test/support/check_mpi.h"

#include <dirent.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define NAME "data"
/* Files return their errors unless told otherwise. */
#define OK(call) check_success(__FILE__, __LINE__, #call, (call))

static int rank, ranks;

static inline void check_success(const char *file, int line, const char *call, int code)
{
    char message[MPI_MAX_ERROR_STRING];
    if (code == MPI_SUCCESS)
        return;
    MPI_Error_string(code, message, &(int){0});
    test_fail(file, line, "%s failed: %s", call, message);
}

static inline void start(int thread_level)
{
    MPI_Init_thread(NULL, NULL, thread_level, &(int){0});
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
}

static inline MPI_File open_file(int amode)
{
    MPI_File fh;
    OK(MPI_File_open(WORLD, NAME, amode, MPI_INFO_NULL, &fh));
    return fh;
}

/* A new, empty file, which closing deletes. */
static inline MPI_File open_scratch(void)
{
    return open_file(MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE);
}

static inline void set_hint(MPI_File fh, const char *key, int value)
{
    char text[16];
    MPI_Info info;
    snprintf(text, sizeof text, "%d", value);
    MPI_Info_create(&info);
    MPI_Info_set(info, key, text);
    OK(MPI_File_set_info(fh, info));
    MPI_Info_free(&info);
}

/* Sets a view, and frees its filetype. */
static inline void set_view(MPI_File fh, MPI_Offset disp, MPI_Datatype etype, MPI_Datatype filetype,
                            const char *datarep)
{
    MPI_Type_commit(&filetype);
    OK(MPI_File_set_view(fh, disp, etype, filetype, datarep, MPI_INFO_NULL));
    MPI_Type_free(&filetype);
}

/* The ranks take turns, one element each. */
static inline void set_cyclic_view(MPI_File fh, MPI_Datatype etype, const char *datarep)
{
    MPI_Datatype filetype;
    MPI_Type_create_subarray(1, &ranks, &(int){1}, &rank, MPI_ORDER_C, etype, &filetype);
    set_view(fh, 0, etype, filetype, datarep);
}

static inline int count_of(const MPI_Status *status, MPI_Datatype type)
{
    int count;
    MPI_Get_count(status, type, &count);
    return count;
}

/* Collective: replaces the file's contents. */
static inline void put_file(const void *bytes, size_t size)
{
    MPI_Barrier(WORLD);
    if (rank == 0) {
        FILE *file = fopen(NAME, "we");
        CHECK(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
    }
    MPI_Barrier(WORLD);
}

/* Collective: the file holds exactly these bytes. */
#define CHECK_FILE(expected, size) check_file(__FILE__, __LINE__, (expected), (size))
static inline void check_file(const char *source, int line, const void *expected, size_t size)
{
    MPI_Barrier(WORLD);
    if (rank == 0) {
        FILE *file = fopen(NAME, "re");
        CHECK(file);
        for (size_t i = 0; i <= size; i++) {
            int actual = getc(file), wanted = i < size ? ((const unsigned char *)expected)[i] : EOF;
            if (actual != wanted)
                test_fail(source, line, "byte %zu of the file is %d, not %d", i, actual, wanted);
        }
        fclose(file);
    }
    MPI_Barrier(WORLD);
}

/* Counts the entries of the working folder, hidden ones too. */
static inline int count_files(void)
{
    int count = -2;
    DIR *folder = opendir(".");
    CHECK(folder);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}
