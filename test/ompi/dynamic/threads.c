/* Threads that spawn at once, from a session. */
// run: -n 1 --host localhost
#include "test/support/check_mpi.h"

#include <limits.h>
#include <pthread.h>

enum { THREADS = 3 };

static MPI_Session session;
static char self[PATH_MAX];

static void *spawn(void *tag)
{
    MPI_Group group;
    MPI_Comm alone, children;
    int letters[2];
    MPI_Group_from_session_pset(session, "mpi://SELF", &group);
    MPI_Comm_create_from_group(group, tag, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &alone);
    MPI_Comm_spawn(self, (char *[]){tag, NULL}, 2, MPI_INFO_NULL, 0, alone, &children, MPI_ERRCODES_IGNORE);
    MPI_Gather(NULL, 0, MPI_INT, letters, 1, MPI_INT, MPI_ROOT, children);
    CHECK(letters[0] == *(char *)tag && letters[1] == letters[0]);
    MPI_Comm_free(&children);
    MPI_Comm_free(&alone);
    MPI_Group_free(&group);
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc > 1) {
        MPI_Comm parent;
        MPI_Init(NULL, NULL);
        MPI_Comm_get_parent(&parent);
        MPI_Gather(&(int){*argv[1]}, 1, MPI_INT, NULL, 0, MPI_INT, 0, parent);
        MPI_Comm_free(&parent);
        return MPI_Finalize();
    }
    static char tags[THREADS][2] = {"a", "b", "c"};
    pthread_t threads[THREADS];
    MPI_Info info;
    CHECK(realpath("/proc/self/exe", self));
    MPI_Info_create(&info);
    MPI_Info_set(info, "thread_level", "MPI_THREAD_MULTIPLE");
    MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Info_free(&info);
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, spawn, tags[i]);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    return MPI_Session_finalize(&session);
}
