/* The API boundary. An entry point takes the lock, runs a body that checks its arguments and
 * returns an error class, and leaves through one exit that invokes the error handler:
 *
 *     OMPI_API(Comm_rank, MPI_Comm comm, int *rank)
 *     {
 *         return OMPI_CALL(comm, comm_rank(comm, rank));
 *     }
 *
 * The library never calls its own entry points, so a profiling tool sees only the user's calls. */
#pragma once

#include "opal/error.h"
#include "opal/progress.h"

#include <inttypes.h>

/* Starts the definition of PMPI_name, and makes MPI_name a weak alias of it. */
#define OMPI_API_RETURNING(result, name, ...) \
    OPAL_EXPORT result MPI_##name(__VA_ARGS__) __attribute__((weak, alias("PMPI_" #name))); \
    OPAL_EXPORT result PMPI_##name(__VA_ARGS__)
#define OMPI_API(name, ...) OMPI_API_RETURNING(int, name, __VA_ARGS__)

/* The same for MPIX_name. */
#define OMPI_EXTENSION(name, ...) \
    OPAL_EXPORT int MPIX_##name(__VA_ARGS__) __attribute__((weak, alias("PMPIX_" #name))); \
    OPAL_EXPORT int PMPIX_##name(__VA_ARGS__)

/* The user's name for the entry point that is being defined. */
#define OMPI_NAME (&__func__[1])

/* Evaluates `body` inside the library. A failure goes to the handler of `handle`, a communicator, file,
 * session or window, which `body` must not change; a call that has none gives MPI_COMM_SELF. */
#define OMPI_CALL(handle, body) (ompi_enter(OMPI_NAME), ompi_leave((body), (handle), OMPI_NAME))
/* The same for a call that communicates. A program may repeat it for ever without waiting or testing, and
 * others must be served meanwhile. Receives need not use this, since they end in a wait once nothing has
 * arrived. */
#define OMPI_COMMUNICATE(handle, body) OMPI_CALL(handle, (opal_progress_now_and_then(), body))
/* The same for calls that are legal before MPI_Init and after MPI_Finalize, from any thread. */
#define OMPI_CALL_ANYTIME(body) (opal_lock_threaded(), ompi_leave_anytime((body), OMPI_NAME))

/* True while MPI is initialised and needs no lock, so that the usual case costs one branch. */
OPAL_INTERNAL extern bool ompi_unguarded;

/* Takes the lock, or ends the process if MPI is not initialised. */
void ompi_enter_guarded(const char *call);
/* Raises `error`, if it is one, and drops the lock. Returns what the entry point should. */
int ompi_leave_guarded(int error, void *handle, const char *call);
int ompi_leave_anytime(int error, const char *call);

static inline void ompi_enter(const char *call)
{
    if (OPAL_UNLIKELY(!ompi_unguarded))
        ompi_enter_guarded(call);
}

static inline int ompi_leave(int error, void *handle, const char *call)
{
    return OPAL_LIKELY(!error && ompi_unguarded) ? MPI_SUCCESS : ompi_leave_guarded(error, handle, call);
}

struct ompi_comm;
/* Sends the failure that the body is about to return to this communicator's handler, for calls
 * such as MPI_Wait that learn their communicator on the way. No user's code may run in between. */
void ompi_blame(struct ompi_comm *comm);

/* ---- Objects behind handles ---- */

/* Unlikely values, so that a stray pointer is rarely taken for a handle. */
enum ompi_kind {
    OMPI_FREED = 0,
    OMPI_COMM = 0x7e4a0001,
    OMPI_DATATYPE,
    OMPI_ERRHANDLER,
    OMPI_FILE,
    OMPI_GROUP,
    OMPI_INFO,
    OMPI_MESSAGE,
    OMPI_OP,
    OMPI_REQUEST,
    OMPI_SESSION,
    OMPI_WIN,
    OMPI_UNFINISHED, /* a communicator that cannot communicate yet */
};

/* The first member of every object. Objects come from an opal_pool, so a freed one can be read. */
struct ompi_object {
    enum ompi_kind kind; /* OMPI_FREED once the user holds no handle to it */
    int32_t references;  /* the user's handles and the library's uses */
};

/* The first member of a file, a session or a window. Its private communicator keeps its error handler,
 * so that requests on it blame the right one: see ompi_errhandler_lend. */
struct ompi_owner {
    struct ompi_object object;
    struct ompi_comm *comm;
};

static inline bool ompi_is_predefined(const void *handle)
{
    return (uintptr_t)handle < 4096;
}

/* Whether `handle` is the address of a live object of that kind. */
static inline bool ompi_is_object(const void *handle, enum ompi_kind kind)
{
    return !ompi_is_predefined(handle) && ((const struct ompi_object *)handle)->kind == kind;
}

/* Describes a handle that is null, freed or of another kind. `what` is, say, "communicator". */
OPAL_COLD void ompi_describe_bad_handle(const char *argument, const void *handle, const char *what);

/* ---- Checks of plain arguments. `argument` is the standard's name for it. ---- */

static inline int ompi_check_pointer(const char *argument, const void *pointer)
{
    return OPAL_LIKELY(pointer) ? MPI_SUCCESS : OPAL_ERROR(MPI_ERR_ARG, "%s is NULL", argument);
}

/* For a string that must fit `capacity` bytes. */
int ompi_check_text(const char *argument, const char *text, size_t capacity, int error_class);

static inline int ompi_check_count(const char *argument, MPI_Count count)
{
    if (OPAL_UNLIKELY(count < 0))
        return OPAL_ERROR(MPI_ERR_COUNT, "%s is %" PRId64 ", but must not be negative", argument, count);
    return MPI_SUCCESS;
}

/* Whether a buffer's check failed only because there is no memory or no datatype. Programs often make neither
 * for a neighbour that does not exist. */
static inline bool ompi_buffer_is_absent(int error, MPI_Datatype type)
{
    return error == MPI_ERR_BUFFER || (error == MPI_ERR_TYPE && type == MPI_DATATYPE_NULL);
}

/* Checks that an argument is one of `size` ranks. */
int ompi_check_rank(const char *argument, int rank, int size);
/* The same for one element of an array. */
int ompi_check_rank_at(const char *argument, const int *ranks, int index, int size);
/* The same for each of `count` elements of an array, which may be NULL if there are none. */
int ompi_check_ranks(const char *argument, const int *ranks, int count, int size);
/* The same for the neighbours in a topology, which may also be MPI_PROC_NULL. */
int ompi_check_neighbors(const char *argument, const int *ranks, int count, int size);
/* Checks the length of an array, and that the array exists unless it is empty. */
int ompi_check_array(const char *argument, const void *array, const char *length_argument, int length);

/* Checks an output argument, and stores `value` in it. */
static inline int ompi_give_int(const char *argument, int value, int *result)
{
    OPAL_TRY(ompi_check_pointer(argument, result));
    *result = value;
    return MPI_SUCCESS;
}

/* The name of an object is allocated, or NULL while it is empty. */
int ompi_name_set(const char *argument, const char *text, char **name);
int ompi_name_get(const char *argument, const char *name, char *text, int *resultlen);

/* An array of int, MPI_Aint or MPI_Count, so that one body serves a call and its _c twin. */
struct ompi_integers {
    const void *values;
    size_t width;
};

#define OMPI_INTEGERS(array) ((struct ompi_integers){(array), sizeof *(array)})

static inline MPI_Count ompi_integer_at(struct ompi_integers array, MPI_Count index)
{
    return array.width == sizeof(int) ? ((const int *)array.values)[index]
                                      : ((const MPI_Count *)array.values)[index];
}
