/* Usage: mounts SERVER-FOLDER FOLDER...
 * Each rank reaches the server's folder through its own FOLDER. The server has less than 16 MiB of room.
 * $CHECK may name one check of consistency.h, to run alone. */
#include "test/ompi/io/consistency.h"

/* One rank makes a folder and a file where all have just seen none, and another opens and deletes the file.
 */
static void check_late_arrivals(void)
{
    MPI_File fh;
    for (int maker = 0; maker < ranks; maker++) {
        char folder[] = {(char)('0' + maker), 0}, name[] = {folder[0], '/', 'f', 0};
        CHECK(access(name, F_OK) != 0);
        sleep(1); /* a tick of the coarsest clock, within which NFSv3 cannot tell that a folder has changed */
        MPI_Barrier(WORLD);
        if (rank == maker) {
            CHECK(mkdir(folder, 0700) == 0);
            OK(MPI_File_open(MPI_COMM_SELF, name, MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &fh));
            OK(MPI_File_close(&fh));
        }
        MPI_Barrier(WORLD);
        if (rank == (maker + 1) % ranks) {
            OK(MPI_File_open(MPI_COMM_SELF, name, MPI_MODE_RDONLY, MPI_INFO_NULL, &fh));
            OK(MPI_File_close(&fh));
            OK(MPI_File_delete(name, MPI_INFO_NULL));
        }
    }
}

/* The name that is opened is a link on a local file system. Its target is replaced by the last rank. */
static void check_linked_file(const char *folder)
{
    char name[32], target[PATH_MAX];
    snprintf(name, sizeof name, "/run/link%d", rank);
    snprintf(target, sizeof target, "%s/" NAME, folder);
    CHECK(symlink(target, name) == 0);
    MPI_File created = open_file(MPI_MODE_CREATE | MPI_MODE_WRONLY);
    OK(MPI_File_close(&created));
    for (int turn = 0; turn < 2; turn++) {
        MPI_File fh;
        OK(MPI_File_open(WORLD, name, MPI_MODE_WRONLY, MPI_INFO_NULL, &fh));
        write_letter(fh, INDEPENDENT, (MPI_Offset)rank * RECORD, 'a' + rank, RECORD);
        OK(MPI_File_close(&fh));
        check_stored(ranks * RECORD, RECORD);
        if (rank == ranks - 1)
            CHECK(rename(NAME, NAME ".old") == 0 && mknod(NAME, S_IFREG | 0600, 0) == 0);
        MPI_Barrier(WORLD);
    }
    CHECK(unlink(name) == 0);
    delete_on(0);
}

/* A cache would accept these writes, and leave the failure to a close that nobody checks. */
static void check_full_server(void)
{
    enum { SIZE = 16 << 20 };
    char *bytes = calloc(SIZE, 1);
    CHECK(bytes);
    MPI_File fh = open_scratch();
    if (rank == 1)
        CHECK_ERROR(MPI_File_write_at(fh, 0, bytes, SIZE, MPI_CHAR, MPI_STATUS_IGNORE), MPI_ERR_NO_SPACE,
                    NAME);
    OK(MPI_File_close(&fh));
    free(bytes);
}

int main(int argc, char **argv)
{
    start(MPI_THREAD_MULTIPLE);
    CHECK(argc == 2 + ranks && chdir(argv[2 + rank]) == 0);
    snprintf(stored_path, sizeof stored_path, "%s/" NAME, argv[1]);
    const char *only = getenv("CHECK");
    check_consistency(only);
    if (!only) {
        check_late_arrivals();
        check_linked_file(argv[2 + rank]);
        check_full_server();
    }
    return MPI_Finalize();
}
