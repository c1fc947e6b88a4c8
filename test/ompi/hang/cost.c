/* Watching a long wait does not read the objects that have nothing to do with it, and freed objects give
 * their memory back. Both are measured in pages. */
// run: -n 2 --mca hang_interval 10
#include "test/support/usage.h"

#include <unistd.h>

enum { BYSTANDERS = 200000, AWAITED = 50 };

static long kib_of(const char *field)
{
    return usage_kib("/proc/self/smaps_rollup", field);
}

static void forget_references(void)
{
    FILE *file = fopen("/proc/self/clear_refs", "w");
    CHECK(file && fputs("1", file) >= 0 && fclose(file) == 0);
}

static void receive_among_bystanders(void)
{
    static MPI_Request bystanders[BYSTANDERS];
    MPI_Request awaited[AWAITED];
    MPI_Comm comm;
    long before = kib_of("Rss:");
    for (int i = 0; i < BYSTANDERS; i++)
        MPI_Recv_init(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, &bystanders[i]);
    long taken = kib_of("Rss:") - before;

    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    for (int i = 0; i < AWAITED; i++)
        MPI_Irecv(NULL, 0, MPI_INT, 1, i, comm, &awaited[i]);
    forget_references();
    MPI_Barrier(comm);
    MPI_Waitall(AWAITED, awaited, MPI_STATUSES_IGNORE);
    long read = kib_of("Referenced:");
    if (read > before + taken / 4)
        FAIL("a wait touched %ld KiB, beside %ld KiB of other requests", read, taken);
    MPI_Comm_free(&comm);

    long full = kib_of("Rss:");
    MPI_Request stale = bystanders[BYSTANDERS / 2];
    for (int i = 0; i < BYSTANDERS; i++)
        MPI_Request_free(&bystanders[i]);
    long returned = full - kib_of("Rss:");
    if (returned < BYSTANDERS / 10)
        FAIL("only %ld of %ld KiB came back", returned, taken);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_Start(&stale), MPI_ERR_REQUEST, "request");
    stale = MPI_Request_fromint(MPI_Request_toint(stale));
    CHECK_ERROR(MPI_Start(&stale), MPI_ERR_REQUEST, "request");

    for (int i = 0; i < BYSTANDERS; i++) {
        MPI_Recv_init(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, &bystanders[i]);
        CHECK(MPI_Request_fromint(MPI_Request_toint(bystanders[i])) == bystanders[i]);
    }
    for (int i = 0; i < BYSTANDERS; i++)
        MPI_Request_free(&bystanders[i]);
}

static void send_late(void)
{
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Barrier(comm);
    usleep(300000); /* outside MPI, so that the question stands */
    for (int i = 0; i < AWAITED; i++)
        MPI_Send(NULL, 0, MPI_INT, 0, i, comm);
    MPI_Comm_free(&comm);
}

int main(void)
{
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0)
        receive_among_bystanders();
    else
        send_late();
    return MPI_Finalize();
}
