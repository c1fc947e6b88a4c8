/* Collectives on shared flags: that they are used, and that they agree with the ones on messages. */
// run: -n 2 --mca coll_board_after 3
// run: -n 3 --mca coll_board_after 3
// run: -n 7 --mca coll_board_after 3
#include "test/support/check_mpi.h"

enum { WARM_UP = 3, MOST_RANKS = 8, TURNS = 300 };

static int rank, size;
static bool has_board;

static uint64_t turns(void)
{
    return test_counter("coll_board_collectives");
}

static MPI_Comm fresh_comm(void)
{
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    return comm;
}

static MPI_Comm busy_comm(void)
{
    MPI_Comm comm = fresh_comm();
    for (int i = 0; i <= WARM_UP; i++)
        MPI_Barrier(comm);
    return comm;
}

/* The operands differ so much in size that every order of adding them rounds differently. */
static void same_bits_before_and_after(void)
{
    enum { COUNT = 200 };
    double mine[COUNT], first[COUNT], later[COUNT];
    unsigned seed = 7 + (unsigned)rank;
    for (int i = 0; i < COUNT; i++)
        mine[i] = (rand_r(&seed) - RAND_MAX / 2) / (1.0 + rand_r(&seed) % 100000);
    MPI_Comm comm = fresh_comm();
    uint64_t before = turns();
    for (int call = 0; call < WARM_UP + 2; call++) {
        MPI_Allreduce(mine, call ? later : first, COUNT, MPI_DOUBLE, MPI_SUM, comm);
        for (int i = 0; call && i < COUNT; i++)
            CHECK(first[i] == later[i]);
    }
    CHECK_EQUAL(turns() - before, has_board ? 2 : 0);
    MPI_Comm_free(&comm);
}

/* Several turns are outstanding at once, on both sides of the size that fits beside the flag. */
static void overlapping_turns(void)
{
    MPI_Comm comm = busy_comm();
    uint64_t before = turns();
    for (int turn = 0; turn < TURNS; turn++) {
        int count = 1 + turn % 4, mine[4], sum[4], all[4 * MOST_RANKS], out[MOST_RANKS], in[MOST_RANKS];
        for (int i = 0; i < count; i++)
            sum[i] = mine[i] = turn * rank + i;
        for (int to = 0; to < size; to++)
            out[to] = turn + 1000 * rank + 100000 * to;
        MPI_Request requests[3];
        MPI_Iallreduce(MPI_IN_PLACE, sum, count, MPI_INT, MPI_SUM, comm, &requests[0]);
        MPI_Iallgather(mine, count, MPI_INT, all, count, MPI_INT, comm, &requests[1]);
        MPI_Alltoall(out, 1, MPI_INT, in, 1, MPI_INT, comm);
        MPI_Ibarrier(comm, &requests[2]);
        for (int i = 0; i < 3; i++)
            MPI_Wait(&requests[(i + rank) % 3], MPI_STATUS_IGNORE);
        for (int i = 0; i < count; i++)
            CHECK_EQUAL(sum[i], turn * size * (size - 1) / 2 + i * size);
        for (int from = 0; from < size; from++) {
            CHECK_EQUAL(in[from], turn + 1000 * from + 100000 * rank);
            CHECK_EQUAL(all[from * count + count - 1], turn * from + count - 1);
        }
    }
    CHECK_EQUAL(turns() - before, has_board ? 4 * TURNS : 0);
    MPI_Comm_free(&comm);
}

static void counts_that_disagree(void)
{
    MPI_Comm comm = busy_comm();
    static int mine[100000];
    int all[MOST_RANKS + 1] = {[MOST_RANKS] = -1};
    CHECK_ERROR(MPI_Allreduce(mine, all, rank ? 1 : 3, MPI_INT, MPI_SUM, comm), MPI_ERR_TRUNCATE, "disagree");
    CHECK_ERROR(MPI_Allgather(mine, rank ? 1 : 100000, MPI_INT, all, 1, MPI_INT, comm), MPI_ERR_TRUNCATE,
                "rank 0 sent 400000 bytes");
    CHECK_EQUAL(all[MOST_RANKS], -1);
    CHECK_EQUAL(MPI_Allreduce(&rank, all, 1, MPI_INT, MPI_MAX, comm), MPI_SUCCESS);
    CHECK_EQUAL(all[0], size - 1);
    MPI_Comm_free(&comm);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm node;
    int node_size;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &node_size);
    MPI_Comm_free(&node);
    has_board = node_size == size && strcmp(test_transport(), "sm") == 0;

    same_bits_before_and_after();
    overlapping_turns();
    if (has_board)
        counts_that_disagree();
    return MPI_Finalize();
}
