/* Jobs that have come and gone leave their parent no mapping and no descriptor, and free their rings. */
// run: -n 1 --host localhost
// run: -n 1 --host localhost --mca btl self,tcp
#include "test/support/usage.h"

#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

enum { SPAWNS = 20, SETTLED = 4, BYTES = 200000 };

static void work_together(MPI_Comm inter, bool child)
{
    static char bytes[BYTES];
    MPI_Comm both;
    MPI_Intercomm_merge(inter, child, &both);
    for (int round = 0; round < 100; round++) {
        int count = round % 10 ? 100 : BYTES;
        memset(bytes, round + child, (size_t)count);
        MPI_Sendrecv_replace(bytes, count, MPI_CHAR, !child, 0, !child, 0, both, MPI_STATUS_IGNORE);
        CHECK(bytes[0] == round + !child && bytes[count - 1] == round + !child);
    }
    char *base;
    MPI_Win win;
    MPI_Win_allocate(BYTES, 1, MPI_INFO_NULL, both, &base, &win);
    MPI_Win_fence(0, win);
    MPI_Put(bytes, BYTES, MPI_CHAR, !child, 0, BYTES, MPI_CHAR, win);
    MPI_Win_fence(0, win);
    CHECK_EQUAL(base[0], 99 + child);
    MPI_Win_free(&win);
    MPI_Comm_free(&both);
    CHECK(test_transport_bytes("sm") == 0 || test_counter("btl_sm_rings_used") > 0);
    MPI_Comm_disconnect(&inter);
}

static int open_descriptors(void)
{
    int count = 0;
    for (int fd = 0; fd < 1024; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm inter;
    MPI_Comm_get_parent(&inter);
    if (inter != MPI_COMM_NULL) {
        work_together(inter, true);
        return MPI_Finalize();
    }
    char self[PATH_MAX];
    CHECK(realpath("/proc/self/exe", self));
    long mappings = 0, descriptors = 0;
    for (int spawn = 0; spawn < SPAWNS; spawn++) {
        MPI_Comm_spawn(self, MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter, MPI_ERRCODES_IGNORE);
        work_together(inter, false);
        if (spawn == SETTLED) {
            mappings = usage_of_segments().count;
            descriptors = open_descriptors();
        }
    }
    /* The last few children may still be ending. */
    CHECK(usage_of_segments().count <= mappings + SETTLED);
    CHECK(open_descriptors() <= descriptors + SETTLED);
    return MPI_Finalize();
}
