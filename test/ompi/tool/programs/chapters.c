/* Calls from every chapter that an MPI library might build on other calls. Each is made once. */
#include <mpi.h>

#include <stddef.h>

static void messages(MPI_Comm comm, int peer)
{
    int out[2] = {0}, in[2], size;
    void *buffer;
    MPI_Request requests[2];
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    MPI_Bsend(out, 2, MPI_INT, peer, 0, comm);
    MPI_Recv_c(in, 2, MPI_INT, peer, 0, comm, MPI_STATUS_IGNORE);
    MPI_Buffer_detach(&buffer, &size);
    MPI_Sendrecv_replace(in, 2, MPI_INT, peer, 0, peer, 0, comm, MPI_STATUS_IGNORE);
    MPI_Psend_init(out, 2, 1, MPI_INT, peer, 0, comm, MPI_INFO_NULL, &requests[0]);
    MPI_Precv_init(in, 1, 2, MPI_INT, peer, 0, comm, MPI_INFO_NULL, &requests[1]);
    MPI_Startall(2, requests);
    MPI_Pready_range(0, 1, requests[0]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    MPI_Allreduce(out, in, 2, MPI_INT, MPI_SUM, comm);
    MPI_Ialltoall(out, 1, MPI_INT, in, 1, MPI_INT, comm, requests);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
}

static void windows(MPI_Comm comm, int peer)
{
    int *base;
    MPI_Win win;
    MPI_Win_allocate(sizeof *base, 1, MPI_INFO_NULL, comm, &base, &win);
    MPI_Win_fence(0, win);
    MPI_Put(&peer, 1, MPI_INT, peer, 0, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);
}

static void files(MPI_Comm comm, int rank)
{
    MPI_File file;
    MPI_Datatype every_other;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &every_other);
    MPI_Type_commit(&every_other);
    MPI_File_open(comm, "data", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    MPI_File_set_view(file, rank * (MPI_Offset)sizeof(int), MPI_INT, every_other, "native", MPI_INFO_NULL);
    MPI_File_write_all(file, (int[]){1, 2}, 2, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    MPI_Type_free(&every_other);
}

int main(void)
{
    int rank, provided;
    MPI_Session session;
    MPI_Group group;
    MPI_Comm all, grid;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    MPI_Init(NULL, NULL);
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &all);
    MPI_Group_free(&group);
    MPI_Cart_create(all, 1, (int[]){2}, (int[]){1}, 0, &grid);
    MPI_Comm_rank(grid, &rank);
    messages(grid, 1 - rank);
    windows(grid, 1 - rank);
    files(grid, rank);
    MPI_Comm_free(&grid);
    MPI_Comm_disconnect(&all);
    MPI_Session_finalize(&session);
    MPI_T_finalize();
    return MPI_Finalize();
}
