/* What a program learns about the state of MPI and about its threads. */
// run: -n 1 -- 0
// run: -n 1 -- 1
// run: -n 1 -- 2
// run: -n 1 -- 3
#include "test/support/check_mpi.h"

#include <pthread.h>

static int flag_from(int query(int *))
{
    int flag = -1;
    CHECK_EQUAL(query(&flag), MPI_SUCCESS);
    return flag;
}

static void *other_thread(void *level)
{
    CHECK(flag_from(MPI_Initialized) && !flag_from(MPI_Finalized) && !flag_from(MPI_Is_thread_main));
    CHECK_EQUAL(flag_from(MPI_Query_thread), *(int *)level);
    return NULL;
}

/* MPI_Finalize deletes the attributes of MPI_COMM_SELF while MPI still works. */
static int on_delete(MPI_Comm comm, int keyval, void *value, void *deleted)
{
    CHECK(comm == MPI_COMM_SELF && keyval != MPI_KEYVAL_INVALID && !value && !flag_from(MPI_Finalized));
    ++*(int *)deleted;
    return MPI_SUCCESS;
}

int main(int argc, char **argv)
{
    static const int levels[] = {MPI_THREAD_SINGLE, MPI_THREAD_FUNNELED, MPI_THREAD_SERIALIZED,
                                 MPI_THREAD_MULTIPLE};
    int required = levels[argv[1][0] - '0'], provided, keyval, deleted = 0;
    CHECK(!flag_from(MPI_Initialized) && !flag_from(MPI_Finalized));
    MPI_Init_thread(&argc, &argv, required, &provided);
    CHECK(provided == required && flag_from(MPI_Query_thread) == required && flag_from(MPI_Is_thread_main));
    if (provided != MPI_THREAD_SINGLE) {
        pthread_t thread;
        CHECK_EQUAL(pthread_create(&thread, NULL, other_thread, &provided), 0);
        pthread_join(thread, NULL);
    }
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &keyval, &deleted);
    MPI_Comm_set_attr(MPI_COMM_SELF, keyval, NULL);
    MPI_Comm_free_keyval(&keyval);
    MPI_Finalize();
    CHECK(flag_from(MPI_Initialized) && flag_from(MPI_Finalized) && deleted == 1);
    return 0;
}
