/* MPI_PROC_NULL as the missing neighbour at each end of a line: in topologies, messages and windows. It needs
 * no buffer and no datatype. Every error is fatal. */
// run: -n 3
// run: -n 1
#include "test/support/check_mpi.h"

enum { MOST_RANKS = 3, UNTOUCHED = -9 };

static int rank, size, peers[2];

static int before(int node)
{
    return node > 0 ? node - 1 : MPI_PROC_NULL;
}

static int after(int node)
{
    return node + 1 < size ? node + 1 : MPI_PROC_NULL;
}

static void check_line(MPI_Comm line, int degree, const int *sources)
{
    int got[2] = {UNTOUCHED, UNTOUCHED};
    MPI_Neighbor_allgather(&rank, 1, MPI_INT, size > 1 ? got : NULL, 1, MPI_INT, line);
    for (int i = 0; i < degree; i++)
        CHECK_EQUAL(got[i], sources[i] == MPI_PROC_NULL ? UNTOUCHED : sources[i]);
    MPI_Comm_free(&line);
}

static void adjacent_graph(void)
{
    MPI_Comm line;
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 2, peers, MPI_UNWEIGHTED, 2, peers, MPI_UNWEIGHTED,
                                   MPI_INFO_NULL, 0, &line);
    int counts[] = {1, 1}, got[] = {UNTOUCHED, UNTOUCHED};
    MPI_Datatype types[2];
    for (int i = 0; i < 2; i++)
        types[i] = peers[i] == MPI_PROC_NULL ? MPI_DATATYPE_NULL : MPI_INT;
    MPI_Request request;
    MPI_Ineighbor_alltoallw(&rank, counts, (MPI_Aint[]){0, 0}, types, got, counts,
                            (MPI_Aint[]){0, sizeof(int)}, types, line, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int i = 0; i < 2; i++)
        CHECK_EQUAL(got[i], peers[i] == MPI_PROC_NULL ? UNTOUCHED : peers[i]);
    check_line(line, 2, peers);
}

static void whole_graph(void)
{
    int index[MOST_RANKS], edges[2 * MOST_RANKS];
    for (int node = 0, edge = 0; node < size; node++) {
        edges[edge++] = before(node);
        edges[edge++] = after(node);
        index[node] = edge;
    }
    MPI_Comm line;
    MPI_Graph_create(MPI_COMM_WORLD, size, index, edges, 0, &line);
    check_line(line, 2, peers);
}

/* Each rank names the edge into itself, and the last one also the edge out of the line. */
static void general_graph(void)
{
    MPI_Comm line;
    MPI_Dist_graph_create(MPI_COMM_WORLD, rank + 1 < size ? 1 : 2, (int[]){peers[0], rank}, (int[]){1, 1},
                          (int[]){rank, MPI_PROC_NULL}, MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &line);
    int source = 0, destination = 0;
    MPI_Dist_graph_neighbors(line, 1, &source, MPI_UNWEIGHTED, 1, &destination, MPI_UNWEIGHTED);
    CHECK(source == peers[0] && destination == peers[1]);
    check_line(line, 1, peers);
}

static void messages(void)
{
    MPI_Status status;
    MPI_Send(NULL, 5, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD);
    MPI_Recv(NULL, 5, MPI_DATATYPE_NULL, MPI_PROC_NULL, 0, MPI_COMM_WORLD, &status);
    CHECK_EQUAL(status.MPI_SOURCE, MPI_PROC_NULL);
    MPI_Message message;
    MPI_Mprobe(MPI_PROC_NULL, 0, MPI_COMM_WORLD, &message, &status);
    MPI_Mrecv(NULL, 5, MPI_INT, &message, &status);
    MPI_Request request;
    MPI_Precv_init(NULL, 2, 5, MPI_INT, MPI_PROC_NULL, MPI_ANY_TAG, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    MPI_Wait(&request, &status);
    CHECK_EQUAL(status.MPI_SOURCE, MPI_PROC_NULL);
    MPI_Request_free(&request);
}

static void windows(void)
{
    int *cell;
    MPI_Win win;
    MPI_Win_allocate(sizeof *cell, sizeof *cell, MPI_INFO_NULL, MPI_COMM_WORLD, &cell, &win);
    *cell = UNTOUCHED;
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock(MPI_LOCK_SHARED, peers[1], 0, win);
    MPI_Put(&rank, 1, MPI_INT, peers[1], 0, 1, MPI_INT, win);
    MPI_Win_flush_local(peers[1], win);
    MPI_Win_flush(peers[1], win);
    MPI_Win_flush_all(win);
    MPI_Win_unlock(peers[1], win);
    MPI_Win_fence(0, win);
    CHECK_EQUAL(*cell, rank ? rank - 1 : UNTOUCHED);
    MPI_Fetch_and_op(NULL, NULL, MPI_INT, MPI_PROC_NULL, 0, MPI_SUM, win);
    MPI_Compare_and_swap(NULL, NULL, NULL, MPI_INT, MPI_PROC_NULL, 0, win);
    MPI_Get(NULL, 1, MPI_INT, MPI_PROC_NULL, 0, 2, MPI_DATATYPE_NULL, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_Win_flush_all(win), MPI_ERR_RMA_SYNC, "no lock");
    CHECK_ERROR(MPI_Put(NULL, -1, MPI_INT, MPI_PROC_NULL, 0, 1, MPI_INT, win), MPI_ERR_COUNT, "origin_count");
    MPI_Win_free(&win);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    peers[0] = before(rank);
    peers[1] = after(rank);
    adjacent_graph();
    whole_graph();
    general_graph();
    messages();
    windows();
    return MPI_Finalize();
}
