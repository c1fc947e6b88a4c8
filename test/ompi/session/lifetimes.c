/* Sessions before, beside and after one another and the world model. Each letter of the argument is a step:
 * I and F are MPI_Init and MPI_Finalize, ( and ) open and close a session, x is an exchange in the newest,
 * z lets one rank fall behind, and l makes it slow to leave the launcher. */
// run: -n 3 -- z(x)(x)((x)x)
// run: -n 3 -- (x)I(x)F(x)(x)
// run: -n 3 -- (xIxFx)
// run: -n 3 -- IFz(x)
// run: -n 3 --mca btl self,tcp -- z(x)I(xFx)z(x)
// run: -n 3 --mca btl self,tcp -- IF(x)
// run: -n 3 -- lIF(x)
// run: -n 3 --mca btl self,tcp -- lIF(x)
#include "test/support/check_mpi.h"

#include <dlfcn.h>
#include <unistd.h>

enum { LARGE = 1 << 18 };

static MPI_Session sessions[8];
static int depth;
static bool leaves_slowly;

static void fall_behind(void)
{
    if (strcmp(getenv("PMIX_RANK") ?: "", "1") == 0)
        usleep(100000);
}

/* Takes the place of PMIx's own, so that the others ask for this rank's next address before it has left. */
int PMIx_Finalize(const void *info, size_t count);
int PMIx_Finalize(const void *info, size_t count)
{
    if (leaves_slowly)
        fall_behind();
    return ((__typeof__(PMIx_Finalize) *)dlsym(RTLD_NEXT, "PMIx_Finalize"))(info, count);
}

/* The send is left to MPI_Session_finalize, and so is the communicator every other time. */
static void exchange(MPI_Session session)
{
    static int out[LARGE], in[LARGE], turn;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Request request;
    int rank, size;
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "exchange", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&group);
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    out[LARGE - 1] = rank;
    in[LARGE - 1] = -1;
    MPI_Isend(out, LARGE, MPI_INT, (rank + 1) % size, 0, comm, &request);
    MPI_Request_free(&request);
    if (rank == 0)
        usleep(20000);
    MPI_Recv(in, LARGE, MPI_INT, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE);
    CHECK_EQUAL(in[LARGE - 1], (rank + size - 1) % size);
    if (turn++ % 2)
        MPI_Comm_free(&comm);
}

int main(int argc, char **argv)
{
    CHECK_EQUAL(argc, 2);
    for (const char *step = argv[1]; *step; step++) {
        if (*step == 'I')
            MPI_Init(NULL, NULL);
        else if (*step == 'F')
            MPI_Finalize();
        else if (*step == '(')
            MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &sessions[depth++]);
        else if (*step == ')')
            MPI_Session_finalize(&sessions[--depth]);
        else if (*step == 'x')
            exchange(sessions[depth - 1]);
        else if (*step == 'l')
            leaves_slowly = true;
        else
            fall_behind();
        int initialized, finalized;
        MPI_Initialized(&initialized);
        MPI_Finalized(&finalized);
        CHECK_EQUAL(initialized, memchr(argv[1], 'I', step + 1 - argv[1]) != NULL);
        CHECK_EQUAL(finalized, memchr(argv[1], 'F', step + 1 - argv[1]) != NULL);
    }
    return 0;
}
