/* Meets a fatal error handler in the way that its argument names. The last rank fails; the others wait. */
#include <mpi.h>
#include <string.h>

int main(int argc, char **argv)
{
    const char *how = argv[1];
    if (strcmp(how, "before") == 0)
        MPI_Info_create(NULL);
    int rank, size, code;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (strcmp(how, "abort") == 0)
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ABORT);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    if (rank == size - 1 && strcmp(how, "added") == 0) {
        MPI_Add_error_class(&code); /* 16384, whose low byte is zero */
        MPI_Add_error_string(code, "the mesh is 100%n tangled");
        MPI_Comm_call_errhandler(MPI_COMM_WORLD, code);
    } else if (rank == size - 1 && strcmp(how, "after") != 0) {
        MPI_Send(NULL, 0, MPI_INT, 7, 0, MPI_COMM_WORLD);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    if (strcmp(how, "after") == 0)
        MPI_Info_create(NULL);
    return 0;
}
