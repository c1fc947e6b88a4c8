/* late RANK START END: that rank sleeps START seconds before it starts MPI, and END before it finalises.
 * With a fourth argument, the ranks use a session. */
#include "test/support/check_mpi.h"

#include <unistd.h>

int main(int argc, char **argv)
{
    CHECK(argc >= 4);
    bool late = strcmp(getenv("PMIX_RANK") ?: "", argv[1]) == 0;
    MPI_Session session = MPI_SESSION_NULL;
    MPI_Comm comm = MPI_COMM_WORLD;
    sleep(late ? (unsigned)strtol(argv[2], NULL, 10) : 0);
    if (argc > 4) {
        MPI_Group group;
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
        MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
        MPI_Comm_create_from_group(group, "late", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
        MPI_Group_free(&group);
    } else {
        MPI_Init(NULL, NULL);
    }
    int ranks = 1;
    MPI_Allreduce(MPI_IN_PLACE, &ranks, 1, MPI_INT, MPI_SUM, comm);
    if (late) {
        sleep((unsigned)strtol(argv[3], NULL, 10));
        printf("%d ranks\n", ranks);
    }
    return argc > 4 ? MPI_Session_finalize(&session) : MPI_Finalize();
}
