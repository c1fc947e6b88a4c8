/* Prints what the library learnt from its launcher, after every pair of ranks has swapped a large message. */
#include "test/support/check_mpi.h"

static int world_attribute(int key)
{
    int *value, found;
    MPI_Comm_get_attr(MPI_COMM_WORLD, key, &value, &found);
    return found ? *value : -1;
}

int main(int argc, char **argv)
{
    enum { COUNT = 1 << 18 };
    static int numbers[COUNT];
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int step = 1; step < size; step++) {
        int source = (rank + size - step) % size;
        numbers[COUNT - 1] = rank;
        MPI_Sendrecv_replace(numbers, COUNT, MPI_INT, (rank + step) % size, 0, source, 0, MPI_COMM_WORLD,
                             MPI_STATUS_IGNORE);
        CHECK_EQUAL(numbers[COUNT - 1], source);
    }
    printf("rank %d of %d, app %d, universe %d\n", rank, size, world_attribute(MPI_APPNUM),
           world_attribute(MPI_UNIVERSE_SIZE));
    MPI_Finalize();
    return 0;
}
