/* Threads that each have sessions of their own, alone and under a world model of a lower level. */
// run: -n 3 -- alone
// run: -n 3 -- world
#include "test/support/check_mpi.h"

#include <pthread.h>

enum { THREADS = 3, ROUNDS = 10 };

static MPI_Session open_at(const char *required, const char *expected)
{
    MPI_Session session;
    MPI_Info info;
    char provided[32];
    int flag;
    MPI_Info_create(&info);
    MPI_Info_set(info, "thread_level", required);
    MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Info_free(&info);
    MPI_Session_get_info(session, &info);
    MPI_Info_get_string(info, "thread_level", &(int){sizeof provided}, provided, &flag);
    CHECK(flag && strcmp(provided, expected) == 0);
    MPI_Info_free(&info);
    return session;
}

static void *work(void *tag)
{
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Session session = open_at("MPI_THREAD_MULTIPLE", "MPI_THREAD_MULTIPLE");
        MPI_Group group;
        MPI_Comm comm;
        int value = *(const char *)tag + round, sum, size;
        MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
        MPI_Comm_create_from_group(group, tag, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
        MPI_Comm_size(comm, &size);
        MPI_Allreduce(&value, &sum, 1, MPI_INT, MPI_SUM, comm);
        CHECK_EQUAL(sum, size * value);
        MPI_Comm_free(&comm);
        MPI_Group_free(&group);
        MPI_Session_finalize(&session);
    }
    return NULL;
}

/* The main thread might be inside MPI with no lock, so this one cannot raise the level. */
static void *ask_too_much(void *unused)
{
    MPI_Session session = open_at("MPI_THREAD_MULTIPLE", "MPI_THREAD_FUNNELED");
    MPI_Session_finalize(&session);
    return unused;
}

int main(int argc, char **argv)
{
    static char tags[THREADS][2] = {"a", "b", "c"};
    pthread_t threads[THREADS];
    MPI_Session outer = MPI_SESSION_NULL;
    int level;
    if (argc > 1 && strcmp(argv[1], "world") == 0) {
        MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &level);
        pthread_create(&threads[0], NULL, ask_too_much, NULL);
        pthread_join(threads[0], NULL);
        outer = open_at("MPI_THREAD_MULTIPLE", "MPI_THREAD_MULTIPLE");
        MPI_Query_thread(&level);
        CHECK_EQUAL(level, MPI_THREAD_FUNNELED);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, work, tags[i]);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    if (outer != MPI_SESSION_NULL) {
        MPI_Session_finalize(&outer);
        MPI_Finalize();
    }
    return 0;
}
