/* Calls that do not communicate work on a communicator whose MPI_Comm_idup has not completed, and what they
 * set stays. Rank 1 starts each duplication only once rank 0 has made its calls. */
// run: -n 2
#include "test/support/check_mpi.h"

static int rank;

static void hold_back_rank_1(void)
{
    if (rank == 1)
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void release_rank_1(void)
{
    if (rank == 0)
        MPI_Send(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
}

static void check_like(MPI_Comm copy, MPI_Comm parent)
{
    int (*const queries[])(MPI_Comm, int *) = {MPI_Comm_rank, MPI_Comm_size, MPI_Comm_test_inter,
                                               MPI_Topo_test};
    int ours, theirs;
    for (size_t i = 0; i < OPAL_COUNT_OF(queries); i++) {
        CHECK_EQUAL(queries[i](copy, &ours), MPI_SUCCESS);
        queries[i](parent, &theirs);
        CHECK_EQUAL(ours, theirs);
    }
    CHECK_EQUAL(MPI_Comm_compare(copy, parent, &ours), MPI_SUCCESS);
    CHECK_EQUAL(ours, MPI_CONGRUENT);
}

static void settings_stay(MPI_Comm parent)
{
    MPI_Comm copy;
    MPI_Request request;
    int key, found, length, *value;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    hold_back_rank_1();
    MPI_Comm_idup(parent, &copy, &request);
    MPI_Comm_set_errhandler(copy, MPI_ERRORS_RETURN);
    CHECK_EQUAL(MPI_Comm_set_name(copy, "early"), MPI_SUCCESS);
    CHECK_EQUAL(MPI_Comm_set_attr(copy, key, &rank), MPI_SUCCESS);
    check_like(copy, parent);
    if (rank == 0)
        CHECK_ERROR(MPI_Barrier(copy), MPI_ERR_COMM, "creation has not finished");
    release_rank_1();
    MPI_Wait(&request, MPI_STATUS_IGNORE);

    char name[MPI_MAX_OBJECT_NAME];
    MPI_Comm_get_name(copy, name, &length);
    MPI_Comm_get_attr(copy, key, &value, &found);
    CHECK(strcmp(name, "early") == 0 && found && value == &rank);
    CHECK_ERROR(MPI_Comm_rank(copy, NULL), MPI_ERR_ARG, "rank is NULL");
    check_like(copy, parent);
    CHECK_EQUAL(MPI_Barrier(copy), MPI_SUCCESS);
    MPI_Comm_free(&copy);
    MPI_Comm_free_keyval(&key);
}

static void freed_early(void)
{
    MPI_Comm copy;
    MPI_Request request;
    hold_back_rank_1();
    MPI_Comm_idup(MPI_COMM_WORLD, &copy, &request);
    MPI_Comm stale = copy;
    MPI_Comm_free(&copy);
    release_rank_1();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_Barrier(stale), MPI_ERR_COMM, "has been freed");
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm line, inter;
    MPI_Cart_create(MPI_COMM_WORLD, 1, (int[]){2}, (int[]){0}, 0, &line);
    MPI_Intercomm_create(MPI_COMM_SELF, 0, MPI_COMM_WORLD, 1 - rank, 0, &inter);
    settings_stay(line);
    settings_stay(inter);
    freed_early();
    MPI_Comm_free(&line);
    MPI_Comm_free(&inter);
    return MPI_Finalize();
}
