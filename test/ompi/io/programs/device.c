/* Device buffers on every path to and from a file. */
#include "test/cuda/programs/common.h"
#include "test/ompi/io/common.h"

enum { COUNT = 300000, SIZE = COUNT * sizeof(int) }; /* more than one bounce buffer */

/* The ranks take turns in the file, `block` ints each. */
static void set_block_view(MPI_File fh, int block, const char *datarep)
{
    MPI_Datatype filetype;
    MPI_Type_create_subarray(1, &(int){block * ranks}, &block, &(int){block * rank}, MPI_ORDER_C, MPI_INT,
                             &filetype);
    set_view(fh, 0, MPI_INT, filetype, datarep);
}

/* The other direction uses host memory, so that two mistakes cannot cancel. */
static void check_path(MPI_File fh, void *device, bool together, MPI_Datatype type)
{
    static int seed;
    unsigned char *host = pattern(SIZE, UNWRITTEN);
    fill(device, SIZE, ++seed + rank);
    OK((together ? MPI_File_write_at_all : MPI_File_write_at)(fh, 0, device, 1, type, MPI_STATUS_IGNORE));
    OK(MPI_File_read_at(fh, 0, host, 1, type, MPI_STATUS_IGNORE));
    CHECK(holds(host, SIZE, seed + rank));
    fill(device, SIZE, UNWRITTEN);
    OK((together ? MPI_File_read_at_all : MPI_File_read_at)(fh, 0, device, 1, type, MPI_STATUS_IGNORE));
    CHECK(holds(device, SIZE, seed + rank));
    free(host);
}

/* One rank's device fails in the middle of a collective, which the other completes. */
static void check_fault(MPI_File fh, void *device)
{
    set_block_view(fh, 100, "native");
    for (int writing = 0; writing < 2; writing++) {
        if (rank == 1)
            stand_in_fail("cuMemcpyAsync", 2, CUDA_ERROR_ILLEGAL_ADDRESS);
        int code = writing ? MPI_File_write_at_all(fh, 0, device, COUNT, MPI_INT, MPI_STATUS_IGNORE)
                           : MPI_File_read_at_all(fh, 0, device, COUNT, MPI_INT, MPI_STATUS_IGNORE);
        rank == 1 ? CHECK_ERROR(code, MPI_ERR_OTHER, "cuMemcpyAsync") : OK(code);
    }
}

int main(void)
{
    use_device(0);
    start(MPI_THREAD_SINGLE);
    void *device = on_device(SIZE);
    MPI_Datatype whole, swapped;
    MPI_Type_contiguous(COUNT, MPI_INT, &whole);
    MPI_Type_create_indexed_block(2, COUNT / 2, (int[]){COUNT / 2, 0}, MPI_INT, &swapped);
    MPI_Type_commit(&whole);
    MPI_Type_commit(&swapped);
    MPI_File fh = open_scratch();
    for (int path = 0; path < 12; path++) {
        set_block_view(fh, path / 4 == 0 ? COUNT : 100, path / 4 == 2 ? "external32" : "native");
        check_path(fh, device, path & 1, path & 2 ? swapped : whole);
    }
    CHECK_EQUAL(test_counter("io_aggregated_accesses"), 8);
    if (stand_in_fail)
        check_fault(fh, device);
    OK(MPI_File_close(&fh));
    MPI_Type_free(&whole);
    MPI_Type_free(&swapped);
    release(device);
    return MPI_Finalize();
}
