/* A collective or partitioned request cannot be freed while it is active, and still works after the refusal.
 */
// run: -n 2
// run: -n 1
#include "test/support/check_mpi.h"

static void check_refused(MPI_Request *request)
{
    MPI_Request before = *request;
    CHECK_ERROR(MPI_Request_free(request), MPI_ERR_REQUEST, "complete it before freeing it");
    CHECK(*request == before);
}

static void partitioned(int next)
{
    int out[] = {1, 2}, in[2] = {0};
    MPI_Request requests[2];
    MPI_Psend_init(out, 2, 1, MPI_INT, next, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Precv_init(in, 2, 1, MPI_INT, next, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[1]);
    MPI_Startall(2, requests);
    check_refused(&requests[0]);
    check_refused(&requests[1]);
    MPI_Pready_range(0, 1, requests[0]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK(in[0] == 1 && in[1] == 2);
    CHECK_EQUAL(MPI_Request_free(&requests[0]), MPI_SUCCESS);
    CHECK_EQUAL(MPI_Request_free(&requests[1]), MPI_SUCCESS);
}

static void collectives(void)
{
    MPI_Request request;
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    check_refused(&request);
    for (int done = 0; !done;)
        MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE);
    CHECK_EQUAL(MPI_Request_free(&request), MPI_SUCCESS);

    MPI_Barrier_init(MPI_COMM_WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    check_refused(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQUAL(MPI_Request_free(&request), MPI_SUCCESS);
}

/* A program that cleans up need not remember which of its persistent receives it has started. */
static void cancelling_an_inactive_request_does_nothing(void)
{
    MPI_Request request;
    MPI_Recv_init(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
    CHECK_EQUAL(MPI_Cancel(&request), MPI_SUCCESS);
    CHECK_EQUAL(MPI_Request_free(&request), MPI_SUCCESS);
}

int main(void)
{
    int rank, size;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    partitioned((rank + 1) % size);
    collectives();
    cancelling_an_inactive_request_does_nothing();
    return MPI_Finalize();
}
