/* Bad arguments get the right class and a message that names them, and leave the communicator usable. */
// run: -n 3
#include "test/support/check_mpi.h"

#define WORLD MPI_COMM_WORLD

static int rank, in[8], out[8];
static const int ones[] = {1, 1, 1}, places[] = {0, 1, 2}, negative[] = {1, -5, 1};
static const MPI_Datatype ints[] = {MPI_INT, MPI_INT, MPI_INT};

static void test_handles_and_roots(void)
{
    MPI_Request request;
    CHECK_ERROR(MPI_Barrier(MPI_COMM_NULL), MPI_ERR_COMM, "comm");
    CHECK_ERROR(MPI_Ibarrier(WORLD, NULL), MPI_ERR_ARG, "request is NULL");
    CHECK_ERROR(MPI_Barrier_init(WORLD, (MPI_Info)MPI_INT, &request), MPI_ERR_INFO, "info");
    CHECK_ERROR(MPI_Bcast(in, 1, MPI_INT, 3, WORLD), MPI_ERR_ROOT, "root is 3");
    CHECK_ERROR(MPI_Bcast(in, 1, MPI_INT, MPI_ROOT, WORLD), MPI_ERR_ROOT, "root is -4");
    CHECK_ERROR(MPI_Reduce(in, out, 1, MPI_INT, MPI_SUM, -1, WORLD), MPI_ERR_ROOT, "root is -1");
    CHECK_ERROR(MPI_Scatter(in, 1, MPI_INT, out, 1, MPI_INT, MPI_PROC_NULL, WORLD), MPI_ERR_ROOT, "root");
    CHECK_ERROR(MPI_Allreduce(in, out, 1, MPI_INT, MPI_OP_NULL, WORLD), MPI_ERR_OP, "op");
    CHECK_ERROR(MPI_Scan(in, out, 1, MPI_FLOAT, MPI_BAND, WORLD), MPI_ERR_OP, "op");
    CHECK_ERROR(MPI_Allreduce(in, out, 1, MPI_INT, MPI_REPLACE, WORLD), MPI_ERR_OP, "op");
    CHECK_ERROR(MPI_Neighbor_alltoall(in, 1, MPI_INT, out, 1, MPI_INT, WORLD), MPI_ERR_TOPOLOGY, "topology");
}

static void test_counts_and_types(void)
{
    CHECK_ERROR(MPI_Bcast(in, -1, MPI_INT, 0, WORLD), MPI_ERR_COUNT, "count is -1");
    CHECK_ERROR(MPI_Allgather(in, 1, MPI_INT, out, -2, MPI_INT, WORLD), MPI_ERR_COUNT, "recvcount is -2");
    CHECK_ERROR(MPI_Alltoall_c(in, INT64_MAX / 2, MPI_BYTE, out, 1, MPI_INT, WORLD), MPI_ERR_COUNT,
                "sendcount");
    CHECK_ERROR(MPI_Allgatherv(in, 1, MPI_INT, out, negative, places, MPI_INT, WORLD), MPI_ERR_COUNT,
                "recvcounts[1] is -5");
    CHECK_ERROR(MPI_Reduce_scatter(in, out, negative, MPI_INT, MPI_SUM, WORLD), MPI_ERR_COUNT,
                "recvcounts[1] is -5");
    CHECK_ERROR(MPI_Reduce_scatter_block(in, out, -1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_COUNT,
                "recvcount is -1");
    CHECK_ERROR(MPI_Reduce_scatter_block_c(in, out, INT64_MAX / 2, MPI_INT, MPI_SUM, WORLD), MPI_ERR_COUNT,
                "2^63");
    CHECK_ERROR(MPI_Reduce_scatter(in, out, NULL, MPI_INT, MPI_SUM, WORLD), MPI_ERR_ARG,
                "recvcounts is NULL");
    CHECK_ERROR(MPI_Alltoallv(in, ones, NULL, MPI_INT, out, ones, places, MPI_INT, WORLD), MPI_ERR_ARG,
                "sdispls is NULL");
    CHECK_ERROR(MPI_Alltoallw(in, ones, places, ints, out, ones, places, NULL, WORLD), MPI_ERR_ARG,
                "recvtypes is NULL");
    CHECK_ERROR(MPI_Gather(in, 1, MPI_DATATYPE_NULL, out, 1, MPI_INT, 0, WORLD), MPI_ERR_TYPE, "sendtype");

    MPI_Datatype types[] = {MPI_INT, MPI_INT, MPI_DATATYPE_NULL};
    MPI_Type_contiguous(1, MPI_INT, &types[2]);
    CHECK_ERROR(MPI_Alltoallw(in, ones, places, types, out, ones, places, ints, WORLD), MPI_ERR_TYPE,
                "in block 2, sendtypes");
    CHECK_ERROR(MPI_Allgatherv(in, 1, MPI_INT, out, ones, places, types[2], WORLD), MPI_ERR_TYPE,
                "committed");
    MPI_Type_free(&types[2]);
}

static void test_buffers(void)
{
    int other = (rank + 1) % 3;
    CHECK_ERROR(MPI_Bcast(NULL, 1, MPI_INT, 0, WORLD), MPI_ERR_BUFFER, "buffer is NULL");
    CHECK_ERROR(MPI_Allreduce(in, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER,
                "recvbuf is MPI_IN_PLACE");
    CHECK_ERROR(MPI_Reduce(MPI_IN_PLACE, out, 1, MPI_INT, MPI_SUM, other, WORLD), MPI_ERR_BUFFER,
                "sendbuf is MPI_IN_PLACE");
    CHECK_ERROR(MPI_Gather(MPI_IN_PLACE, 1, MPI_INT, out, 1, MPI_INT, other, WORLD), MPI_ERR_BUFFER,
                "sendbuf is MPI_IN_PLACE");
    CHECK_ERROR(MPI_Scatterv(NULL, ones, places, MPI_INT, out, 1, MPI_INT, rank, WORLD), MPI_ERR_BUFFER,
                "sendbuf is NULL");

    const char *aliased = "use MPI_IN_PLACE";
    CHECK_ERROR(MPI_Allreduce(in, in, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER, aliased);
    CHECK_ERROR(MPI_Exscan(in, in, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER, aliased);
    CHECK_ERROR(MPI_Reduce(in, in, 1, MPI_INT, MPI_SUM, rank, WORLD), MPI_ERR_BUFFER, aliased);
    CHECK_ERROR(MPI_Reduce_scatter(in, in, ones, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER, aliased);
    CHECK_ERROR(MPI_Gather(in + rank, 1, MPI_INT, in, 1, MPI_INT, rank, WORLD), MPI_ERR_BUFFER, aliased);
    CHECK_ERROR(MPI_Scatter(in, 1, MPI_INT, in, 1, MPI_INT, rank, WORLD), MPI_ERR_BUFFER, aliased);
    CHECK_ERROR(MPI_Allgatherv(in + rank, 1, MPI_INT, in, ones, places, MPI_INT, WORLD), MPI_ERR_BUFFER,
                aliased);
    CHECK_ERROR(MPI_Alltoall(in, 1, MPI_INT, in, 1, MPI_INT, WORLD), MPI_ERR_BUFFER, aliased);
}

/* These look like the mistakes above, but are legal. */
static void test_unusual_buffers(void)
{
    int both[6] = {rank, rank, rank};
    CHECK_EQUAL(MPI_Alltoallv(both, ones, places, MPI_INT, both, ones, (int[]){3, 4, 5}, MPI_INT, WORLD),
                MPI_SUCCESS);
    CHECK(both[3] == 0 && both[4] == 1 && both[5] == 2);

    MPI_Datatype from, to;
    MPI_Aint address;
    MPI_Get_address(&rank, &address);
    MPI_Type_create_hindexed_block(1, 1, &address, MPI_INT, &from);
    MPI_Get_address(out, &address);
    MPI_Type_create_hindexed_block(1, 1, &address, MPI_INT, &to);
    MPI_Type_commit(&from);
    MPI_Type_commit(&to);
    CHECK_EQUAL(MPI_Allgather(MPI_BOTTOM, 1, from, MPI_BOTTOM, 1, to, WORLD), MPI_SUCCESS);
    CHECK(out[0] == 0 && out[1] == 1 && out[2] == 2);
    MPI_Type_free(&from);
    MPI_Type_free(&to);
}

static void test_truncation(void)
{
    int received[4] = {-1, -1, -1, -1};
    if (rank == 0)
        CHECK_ERROR(MPI_Gather(in, 1, MPI_INT, received, 1, MPI_INT, 0, WORLD), MPI_ERR_TRUNCATE, "");
    else
        CHECK_EQUAL(MPI_Gather(in, rank, MPI_INT, NULL, 0, MPI_INT, 0, WORLD), MPI_SUCCESS);
    CHECK_EQUAL(received[3], -1);
}

static void test_intercommunicator(void)
{
    MPI_Comm local, inter;
    MPI_Comm_split(WORLD, rank > 0, 0, &local);
    MPI_Intercomm_create(local, 0, WORLD, rank == 0, 0, &inter);
    MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_Bcast(in, 1, MPI_INT, rank ? 1 : 2, inter), MPI_ERR_ROOT, "remote group");
    CHECK_ERROR(MPI_Scan(in, out, 1, MPI_INT, MPI_SUM, inter), MPI_ERR_COMM, "intercommunicator");
    CHECK_ERROR(MPI_Exscan(in, out, 1, MPI_INT, MPI_SUM, inter), MPI_ERR_COMM, "intercommunicator");
    CHECK_ERROR(MPI_Allreduce(MPI_IN_PLACE, out, 1, MPI_INT, MPI_SUM, inter), MPI_ERR_BUFFER, "MPI_IN_PLACE");
    CHECK_ERROR(MPI_Alltoall(MPI_IN_PLACE, 1, MPI_INT, out, 1, MPI_INT, inter), MPI_ERR_BUFFER,
                "MPI_IN_PLACE");
    MPI_Comm_free(&inter);
    MPI_Comm_free(&local);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    test_handles_and_roots();
    test_counts_and_types();
    test_buffers();
    if (rank == 1) /* the others never learn of this call */
        CHECK_ERROR(MPI_Allreduce(in, out, -1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_COUNT, "MPI_Allreduce");
    test_unusual_buffers();
    test_truncation();
    test_intercommunicator();
    MPI_Finalize();
    return 0;
}
