/* The shared pointer: races, an owner that is outside MPI, appending, and sequential files. */
// run: -n 4
#include "common.h"

/* No record is lost or read twice, and no file but the user's exists at any time. */
static void check_race(void)
{
    enum { RECORDS = 200 };
    int files = count_files(), record[2];
    MPI_File fh = open_scratch();
    for (int i = 0; i < RECORDS; i++)
        OK(MPI_File_write_shared(fh, (int[]){rank, i}, 2, MPI_INT, MPI_STATUS_IGNORE));
    CHECK_EQUAL(count_files(), files + 1);
    OK(MPI_File_seek_shared(fh, 0, MPI_SEEK_SET));
    int *seen = calloc((size_t)ranks * RECORDS, sizeof *seen);
    CHECK(seen);
    for (MPI_Status status;;) {
        OK(MPI_File_read_shared(fh, record, 2, MPI_INT, &status));
        if (count_of(&status, MPI_INT) == 0)
            break;
        CHECK(record[0] >= 0 && record[0] < ranks && record[1] >= 0 && record[1] < RECORDS);
        seen[record[0] * RECORDS + record[1]]++;
    }
    MPI_Allreduce(MPI_IN_PLACE, seen, ranks * RECORDS, MPI_INT, MPI_SUM, WORLD);
    for (int i = 0; i < ranks * RECORDS; i++)
        CHECK_EQUAL(seen[i], 1);
    free(seen);
    OK(MPI_File_close(&fh));
    CHECK_EQUAL(count_files(), files);
}

/* Rank 0 stays outside MPI until all the others have written. */
static void check_absent_owner(void)
{
    MPI_File fh = open_scratch();
    if (rank > 0)
        OK(MPI_File_write_shared(fh, "x", 1, MPI_CHAR, MPI_STATUS_IGNORE));
    for (struct stat status = {0}; rank == 0 && status.st_size < ranks - 1; usleep(1000))
        CHECK(stat(NAME, &status) == 0);
    CHECK_FILE("xxx", 3);
    OK(MPI_File_close(&fh));
}

static void check_appending(void)
{
    MPI_Offset own, shared;
    put_file("head", 4);
    MPI_File fh = open_file(MPI_MODE_WRONLY | MPI_MODE_APPEND);
    OK(MPI_File_get_position(fh, &own));
    OK(MPI_File_get_position_shared(fh, &shared));
    CHECK(own == 4 && shared == 4);
    OK(MPI_File_write_ordered(fh, &"0123"[rank], rank == 2 ? 0 : 1, MPI_CHAR, MPI_STATUS_IGNORE));
    OK(MPI_File_write_at_all(fh, 0, "H", 1, MPI_CHAR, MPI_STATUS_IGNORE));
    OK(MPI_File_close(&fh));
    CHECK_FILE("Head013", 7);
}

static void check_sequential(void)
{
    char text[4];
    put_file("..aabbccdd", 10);
    MPI_File fh = open_file(MPI_MODE_RDONLY | MPI_MODE_SEQUENTIAL | MPI_MODE_DELETE_ON_CLOSE);
    if (rank == 3)
        OK(MPI_File_read_shared(fh, text, 2, MPI_CHAR, MPI_STATUS_IGNORE));
    CHECK_ERROR(MPI_File_set_view(fh, 0, MPI_SHORT, MPI_SHORT, "native", MPI_INFO_NULL), MPI_ERR_ARG,
                "disp is 0");
    OK(MPI_File_set_view(fh, MPI_DISPLACEMENT_CURRENT, MPI_SHORT, MPI_SHORT, "native", MPI_INFO_NULL));
    OK(MPI_File_read_ordered(fh, text, 1, MPI_SHORT, MPI_STATUS_IGNORE));
    CHECK(text[0] == 'a' + rank && text[1] == text[0]);
    CHECK_ERROR(MPI_File_read(fh, text, 1, MPI_SHORT, MPI_STATUS_IGNORE), MPI_ERR_UNSUPPORTED_OPERATION,
                "SEQUENTIAL");
    CHECK_ERROR(MPI_File_seek_shared(fh, 0, MPI_SEEK_SET), MPI_ERR_UNSUPPORTED_OPERATION, "SEQUENTIAL");
    OK(MPI_File_close(&fh));
}

int main(void)
{
    start(MPI_THREAD_SINGLE);
    CHECK_EQUAL(ranks, 4);
    check_race();
    if (test_node_size() == ranks && strcmp(test_transport(), "sm") == 0)
        check_absent_owner();
    check_appending();
    check_sequential();
    return MPI_Finalize();
}
