/* A program that closes its standard streams, before MPI_Init or after it, finds them still closed. */
// run: -n 3 -- after
// run: -n 3 -- before
// run: -n 3 --mca btl self,tcp -- after
// run: -n 3 --mca btl self,tcp -- before
#include "test/support/check_mpi.h"

#include <fcntl.h>
#include <unistd.h>

static int saved_errors;

static void close_streams(void)
{
    saved_errors = fcntl(STDERR_FILENO, F_DUPFD, 3);
    for (int fd = 0; fd < 3; fd++)
        close(fd);
}

/* A thread of the library may be holding the numbers for a moment, with something that cannot be written. */
static void check_closed(const char *after)
{
    for (int fd = 0; fd < 3; fd++) {
        int flags = fcntl(fd, F_GETFL);
        if (flags < 0 || flags & O_PATH)
            continue;
        dup2(saved_errors, STDERR_FILENO);
        FAIL("descriptor %d is open after %s", fd, after);
    }
}

int main(int argc, char **argv)
{
    bool before = argc > 1 && strcmp(argv[1], "before") == 0;
    if (before)
        close_streams();
    MPI_Init(NULL, NULL);
    if (!before)
        close_streams();
    check_closed("MPI_Init");

    int in[3], out[3] = {0};
    for (int i = 0; i < 50; i++) {
        MPI_Alltoall(out, 1, MPI_INT, in, 1, MPI_INT, MPI_COMM_WORLD);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    check_closed("collectives");

    MPI_Win win;
    MPI_Win_allocate(1 << 20, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &(void *){NULL}, &win);
    check_closed("MPI_Win_allocate");
    MPI_Win_free(&win);

    MPI_File file;
    CHECK_EQUAL(MPI_File_open(MPI_COMM_WORLD, "file", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file),
                MPI_SUCCESS);
    check_closed("MPI_File_open");
    MPI_File_close(&file);

    char port[MPI_MAX_PORT_NAME];
    MPI_Open_port(MPI_INFO_NULL, port);
    check_closed("MPI_Open_port");
    MPI_Close_port(port);

    dup2(saved_errors, STDERR_FILENO);
    return MPI_Finalize();
}
