/* A profiling layer that makes MPI deliver wrong data on the last rank: it spoils the last byte of
 * each result, or with a derived datatype the byte at offset $CORRUPT_AT. */
#include <mpi.h>
#include <stdlib.h>

enum { TESTED_SIZE = 24 }; /* tern_bench's own messages have other sizes */

static unsigned char *pending; /* the end of the latest nonblocking call's result */

static int spoil(unsigned char *end, int result)
{
    int rank = 0, ranks = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (end && rank == ranks - 1)
        end[-1] ^= 1;
    return result;
}

static unsigned char *end_of(void *buffer, int count, MPI_Datatype type)
{
    int size = 0;
    MPI_Type_size(type, &size);
    return count ? (unsigned char *)buffer + (size_t)count * size : NULL;
}

static unsigned char *end_of_blocks(void *buffer, int count, MPI_Datatype type)
{
    int ranks = 0;
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    return end_of(buffer, count * ranks, type);
}

int MPI_Recv(void *buf, int count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm,
             MPI_Status *status)
{
    int result = PMPI_Recv(buf, count, datatype, source, tag, comm, status);
    const char *at = getenv("CORRUPT_AT");
    if (at && datatype != MPI_BYTE)
        return spoil((unsigned char *)buf + strtol(at, NULL, 10) + 1, result);
    return count == TESTED_SIZE ? spoil(end_of(buf, count, datatype), result) : result;
}

int MPI_Irecv(void *buf, int count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm,
              MPI_Request *request)
{
    pending = end_of(buf, count, datatype);
    return PMPI_Irecv(buf, count, datatype, source, tag, comm, request);
}

int MPI_Waitall(int count, MPI_Request array_of_requests[], MPI_Status *array_of_statuses)
{
    return spoil(pending, PMPI_Waitall(count, array_of_requests, array_of_statuses));
}

int MPI_Iallreduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                   MPI_Comm comm, MPI_Request *request)
{
    pending = end_of(recvbuf, count, datatype);
    return PMPI_Iallreduce(sendbuf, recvbuf, count, datatype, op, comm, request);
}

int MPI_Wait(MPI_Request *request, MPI_Status *status)
{
    return spoil(pending, PMPI_Wait(request, status));
}

int MPI_Allreduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                  MPI_Comm comm)
{
    return spoil(end_of(recvbuf, count, datatype),
                 PMPI_Allreduce(sendbuf, recvbuf, count, datatype, op, comm));
}

int MPI_Reduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op, int root,
               MPI_Comm comm)
{
    return spoil(end_of(recvbuf, count, datatype),
                 PMPI_Reduce(sendbuf, recvbuf, count, datatype, op, root, comm));
}

int MPI_Bcast(void *buffer, int count, MPI_Datatype datatype, int root, MPI_Comm comm)
{
    int result = PMPI_Bcast(buffer, count, datatype, root, comm);
    return count == TESTED_SIZE ? spoil(end_of(buffer, count, datatype), result) : result;
}

int MPI_Allgather(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf, int recvcount,
                  MPI_Datatype recvtype, MPI_Comm comm)
{
    return spoil(end_of_blocks(recvbuf, recvcount, recvtype),
                 PMPI_Allgather(sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, comm));
}

int MPI_Alltoall(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf, int recvcount,
                 MPI_Datatype recvtype, MPI_Comm comm)
{
    return spoil(end_of_blocks(recvbuf, recvcount, recvtype),
                 PMPI_Alltoall(sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, comm));
}

/* These two lose their data. */

int MPI_Put(const void *origin_addr, int origin_count, MPI_Datatype origin_datatype, int target_rank,
            MPI_Aint target_disp, int target_count, MPI_Datatype target_datatype, MPI_Win win)
{
    return PMPI_Put(origin_addr, origin_count - 1, origin_datatype, target_rank, target_disp, target_count,
                    target_datatype, win);
}

int MPI_Fetch_and_op(const void *origin_addr, void *result_addr, MPI_Datatype datatype, int target_rank,
                     MPI_Aint target_disp, MPI_Op op, MPI_Win win)
{
    (void)op;
    return PMPI_Fetch_and_op(origin_addr, result_addr, datatype, target_rank, target_disp, MPI_NO_OP, win);
}

int MPI_File_read_at_all(MPI_File fh, MPI_Offset offset, void *buf, int count, MPI_Datatype datatype,
                         MPI_Status *status)
{
    return spoil(end_of(buf, count, datatype),
                 PMPI_File_read_at_all(fh, offset, buf, count, datatype, status));
}

/* Spoils the buffer for the time of the call. */
int MPI_File_write_at_all(MPI_File fh, MPI_Offset offset, const void *buf, int count, MPI_Datatype datatype,
                          MPI_Status *status)
{
    unsigned char *end = getenv("CORRUPT_WRITES") ? end_of((void *)buf, count, datatype) : NULL;
    spoil(end, 0);
    return spoil(end, PMPI_File_write_at_all(fh, offset, buf, count, datatype, status));
}
