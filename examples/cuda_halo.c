/* Exchanges the halo of a grid that lives in device memory. Each rank has a strip of columns, with a
 * ghost column on either side. A column is a strided datatype, and MPI takes the device pointer as it is.
 *
 *     mpicc -I/usr/local/cuda/include cuda_halo.c -o cuda_halo -lcuda && mpirun -n 2 ./cuda_halo */
#include <cuda.h>
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 512, COLUMNS = 64, WIDTH = COLUMNS + 2 };

static void require(int holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "cuda_halo: %s failed\n", what);
    MPI_Abort(MPI_COMM_WORLD, 1);
    exit(1);
}

#define CUDA(call) require((call) == CUDA_SUCCESS, #call)

static void choose_device(int rank)
{
    int count;
    CUdevice device;
    CUcontext context;
    CUDA(cuInit(0));
    CUDA(cuDeviceGetCount(&count));
    CUDA(cuDeviceGet(&device, rank % count));
    CUDA(cuDevicePrimaryCtxRetain(&context, device));
    CUDA(cuCtxPushCurrent(context));
}

static double cell(int rank, int row, int column)
{
    return (rank * ROWS + row) * (double)WIDTH + column;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    require(MPIX_Query_cuda_support(), "MPIX_Query_cuda_support()");
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const int right = (rank + 1) % size, left = (rank + size - 1) % size;
    choose_device(rank);

    static double host[ROWS][WIDTH];
    for (int row = 0; row < ROWS; row++)
        for (int column = 1; column <= COLUMNS; column++)
            host[row][column] = cell(rank, row, column);
    CUdeviceptr memory;
    CUDA(cuMemAlloc(&memory, sizeof host));
    /* This, like a kernel in the default stream, needs no synchronisation before a call to MPI. */
    CUDA(cuMemcpyHtoD(memory, host, sizeof host));

    double *grid = (double *)(uintptr_t)memory;
    MPI_Datatype column;
    MPI_Type_vector(ROWS, 1, WIDTH, MPI_DOUBLE, &column);
    MPI_Type_commit(&column);
    MPI_Request requests[4];
    MPI_Irecv(grid, 1, column, left, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(grid + COLUMNS + 1, 1, column, right, 1, MPI_COMM_WORLD, &requests[1]);
    MPI_Isend(grid + COLUMNS, 1, column, right, 0, MPI_COMM_WORLD, &requests[2]);
    MPI_Isend(grid + 1, 1, column, left, 1, MPI_COMM_WORLD, &requests[3]);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);

    CUDA(cuMemcpyDtoH(host, memory, sizeof host));
    for (int row = 0; row < ROWS; row++)
        require(host[row][0] == cell(left, row, COLUMNS) && host[row][COLUMNS + 1] == cell(right, row, 1),
                "the exchange");
    printf("Rank %d: both halos are right\n", rank);

    MPI_Type_free(&column);
    CUDA(cuMemFree(memory));
    MPI_Finalize();
    return 0;
}
