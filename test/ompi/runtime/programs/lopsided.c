/* Rank 0 sends ten small messages to each other rank, and a large one to the last. Rank 1 alone probes. */
#include <mpi.h>
#include <unistd.h>

static int nested(MPI_Comm comm, int key, void *attribute, void *state)
{
    (void)attribute, (void)state;
    return MPI_Comm_test_inter(comm, &key);
}

int main(void)
{
    static char bytes[1 << 20];
    int rank, size, key;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, nested, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    MPI_Comm_delete_attr(MPI_COMM_SELF, key);
    if (rank == 1) {
        MPI_Send(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
        MPI_Probe(0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    if (rank == 0) {
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        usleep(100000);
    }
    for (int peer = 1; peer < size; peer++) {
        for (int i = 0; i < 10 + (peer == size - 1); i++) {
            int length = i < 10 ? 8 : (int)sizeof bytes;
            if (rank == 0)
                MPI_Send(bytes, length, MPI_BYTE, peer, 0, MPI_COMM_WORLD);
            else if (rank == peer)
                MPI_Recv(bytes, length, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
    }
    return MPI_Finalize();
}
