/* Empty data needs no buffer, no datatype, no displacements and no suitable operation, in any call. */
// run: -n 3
// run: -n 5 -- 2
// run: -n 4 -- 3
#include "test/ompi/coll/harness.h"

static int rank, size;

struct empty {
    void *buffer;
    int count;
    MPI_Datatype type;
};

static void collectives(struct empty e, int mode, MPI_Comm comm)
{
    int counts[MAX_RANKS], zeros[MAX_RANKS] = {0};
    MPI_Aint offsets[MAX_RANKS] = {0};
    MPI_Datatype all_types[MAX_RANKS];
    for (int i = 0; i < MAX_RANKS; i++) {
        counts[i] = e.count;
        all_types[i] = e.type;
    }
    const int *displs = e.count ? zeros : NULL;
    const MPI_Aint *bytes = e.count ? offsets : NULL;
    const MPI_Datatype *types = e.count ? all_types : NULL;
#define RUN(name, iname, ...) \
    for (struct run run = run_in_form(mode); run_next_pass(&run); run_complete(&run)) \
    ISSUE(&run, name, iname, , __VA_ARGS__, comm)
#define ONE e.buffer, e.count, e.type
#define V e.buffer, counts, displs, e.type
#define OPERANDS(count) e.buffer, e.buffer, count, e.type, MPI_MAXLOC
    RUN(Bcast, Ibcast, ONE, 1);
    RUN(Gather, Igather, ONE, ONE, 1);
    RUN(Gatherv, Igatherv, ONE, V, 1);
    RUN(Scatter, Iscatter, ONE, ONE, 1);
    RUN(Scatterv, Iscatterv, V, ONE, 1);
    RUN(Allgather, Iallgather, ONE, ONE);
    RUN(Allgatherv, Iallgatherv, ONE, V);
    RUN(Alltoall, Ialltoall, ONE, ONE);
    RUN(Alltoallv, Ialltoallv, V, V);
    RUN(Alltoallv, Ialltoallv, MPI_IN_PLACE, NULL, NULL, MPI_DATATYPE_NULL, V);
    RUN(Alltoallw, Ialltoallw, e.buffer, counts, displs, types, e.buffer, counts, displs, types);
    RUN(Neighbor_allgather, Ineighbor_allgather, ONE, ONE);
    RUN(Neighbor_alltoallv, Ineighbor_alltoallv, V, V);
    RUN(Neighbor_alltoallw, Ineighbor_alltoallw, e.buffer, counts, bytes, types, e.buffer, counts, bytes,
        types);
    RUN(Reduce, Ireduce, OPERANDS(e.count), 1);
    RUN(Allreduce, Iallreduce, OPERANDS(e.count));
    RUN(Reduce_scatter, Ireduce_scatter, OPERANDS(counts));
    RUN(Reduce_scatter_block, Ireduce_scatter_block, OPERANDS(e.count));
    RUN(Scan, Iscan, OPERANDS(e.count));
    RUN(Exscan, Iexscan, OPERANDS(e.count));
}

static void messages(struct empty e)
{
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    MPI_Status status;
    MPI_Sendrecv(ONE, next, 3, ONE, previous, 3, MPI_COMM_WORLD, &status);
    CHECK_EQUAL(status.MPI_SOURCE, previous);
    for (int partitions = 0; partitions < 3; partitions += 2) {
        MPI_Request requests[2];
        MPI_Psend_init(e.buffer, partitions, e.count, e.type, next, 4, MPI_COMM_WORLD, MPI_INFO_NULL,
                       &requests[0]);
        MPI_Precv_init(e.buffer, partitions, e.count, e.type, previous, 4, MPI_COMM_WORLD, MPI_INFO_NULL,
                       &requests[1]);
        for (int round = 0; round < 2; round++) {
            MPI_Startall(2, requests);
            MPI_Pready_range(0, partitions - 1, requests[0]);
            MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        }
        MPI_Request_free(&requests[0]);
        MPI_Request_free(&requests[1]);
    }
}

static void local_calls(struct empty e)
{
    int position = 0, room = -1;
    MPI_Reduce_local(OPERANDS(e.count));
    MPI_Pack_size(e.count, e.type, MPI_COMM_WORLD, &room);
    MPI_Pack(ONE, NULL, 0, &position, MPI_COMM_WORLD);
    MPI_Unpack(NULL, 0, &position, ONE, MPI_COMM_WORLD);
    CHECK(room == 0 && position == 0);
}

static void one_sided(struct empty e, MPI_Win win)
{
    MPI_Win_fence(0, win);
    MPI_Put(ONE, 0, 0, e.count, e.type, win);
    MPI_Get(ONE, 0, 0, e.count, e.type, win);
    MPI_Accumulate(ONE, 0, 0, e.count, e.type, MPI_MAXLOC, win);
    MPI_Get_accumulate(ONE, ONE, 0, 0, e.count, e.type, MPI_MAXLOC, win);
    MPI_Win_fence(0, win);
}

/* Every error is fatal. */
int main(int argc, char **argv)
{
    init_with_settings(argc, argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Datatype uncommitted, hollow;
    MPI_Type_contiguous(2, MPI_INT, &uncommitted);
    MPI_Type_contiguous(0, MPI_INT, &hollow);
    MPI_Type_commit(&hollow);
    MPI_Comm ring;
    MPI_Cart_create(MPI_COMM_WORLD, 1, &size, (int[]){1}, 0, &ring);
    int untouched = 7;
    MPI_Win win;
    MPI_Win_create(&untouched, sizeof untouched, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    struct empty empties[] = {{NULL, 0, MPI_DATATYPE_NULL},
                              {&untouched, 0, uncommitted},
                              {&untouched, 0, MPI_DOUBLE},
                              {NULL, 3, hollow}};
    for (size_t i = 0; i < OPAL_COUNT_OF(empties); i++) {
        for (int mode = 0; mode < MODES; mode++)
            collectives(empties[i], mode, ring);
        messages(empties[i]);
        local_calls(empties[i]);
        one_sided(empties[i], win);
    }
    CHECK_EQUAL(untouched, 7);
    MPI_Win_free(&win);
    MPI_Comm_free(&ring);
    MPI_Type_free(&hollow);
    MPI_Type_free(&uncommitted);
    return MPI_Finalize();
}
