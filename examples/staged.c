/* A producer that refills its one buffer as soon as it may, and stays at most WINDOW batches ahead of the
 * consumer. Run it with two ranks. */
#include <mpi.h>
#include <stdio.h>

enum { BATCHES = 20, WINDOW = 4, LENGTH = 1000 };

static void produce(void)
{
    int batch[LENGTH];
    MPI_Request reusable, taken[WINDOW];
    for (int number = 0; number < BATCHES; number++) {
        if (number >= WINDOW)
            MPI_Wait(&taken[number % WINDOW], MPI_STATUS_IGNORE);
        for (int i = 0; i < LENGTH; i++)
            batch[i] = number;
        MPIX_Isend_staged(batch, LENGTH, MPI_INT, 1, 0, MPI_COMM_WORLD, MPIX_COMPLETE_MATCHED, &reusable,
                          &taken[number % WINDOW]);
        MPI_Wait(&reusable, MPI_STATUS_IGNORE);
    }
    MPI_Waitall(WINDOW, taken, MPI_STATUSES_IGNORE);
}

static void consume(void)
{
    int batch[LENGTH], sum = 0;
    for (int number = 0; number < BATCHES; number++) {
        MPI_Recv(batch, LENGTH, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (int i = 0; i < LENGTH; i++)
            sum += batch[i];
    }
    printf("The batches add up to %d\n", sum);
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0)
        produce();
    else if (rank == 1)
        consume();
    return MPI_Finalize();
}
