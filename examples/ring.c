/* Every rank's number travels once around a ring, and each rank adds up those that pass by.
 *
 *     mpicc ring.c -o ring && mpirun -n 4 ./ring */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);

    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const int next = (rank + 1) % size, previous = (rank + size - 1) % size, tag = 0;

    int passing = rank;
    long sum = 0;
    for (int step = 0; step < size; step++) {
        /* One call for both directions: a ring of plain sends could wait for ever. */
        MPI_Sendrecv_replace(&passing, 1, MPI_INT, next, tag, previous, tag, MPI_COMM_WORLD,
                             MPI_STATUS_IGNORE);
        sum += passing;
    }
    printf("Rank %d: the ranks add up to %ld\n", rank, sum);

    MPI_Finalize();
    return 0;
}
