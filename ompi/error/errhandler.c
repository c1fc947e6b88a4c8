/* Error handlers. A handler's references are the user's handles and the objects that use it; the
 * predefined ones are not counted. */
#include "ompi/error/errhandler.h"

#include "ompi/comm/comm.h"
#include "ompi/error/code.h"
#include "opal/pool.h"
#include "opal/rte.h"

#include <pthread.h>

struct ompi_errhandler {
    struct ompi_object object;
    MPI_Errhandler handle;
    int32_t user_handles;
    MPI_Comm_errhandler_function *comm_function; /* NULL if it is not a user's handler for communicators */
};

static struct ompi_errhandler errors_are_fatal = {.handle = MPI_ERRORS_ARE_FATAL},
                              errors_abort = {.handle = MPI_ERRORS_ABORT},
                              errors_return = {.handle = MPI_ERRORS_RETURN};

static struct opal_pool pool = OPAL_POOL_INIT(struct ompi_errhandler);
/* Guards the pool and the counts. Any thread may call MPI_Errhandler_free at any thread level, so it
 * can overlap a call that takes no lock. */
static pthread_mutex_t counts_lock = PTHREAD_MUTEX_INITIALIZER;

/* Errors that have no communicator went to MPI_COMM_WORLD until MPI 4.0, and many programs set only its
 * handler. So that one stands in for MPI_COMM_SELF's until the program sets the latter. */
static bool self_has_own_handler;

struct ompi_errhandler *ompi_errhandler_initial(void)
{
    return &errors_are_fatal;
}

int ompi_errhandler_get(const char *argument, MPI_Errhandler handle, struct ompi_errhandler **errhandler)
{
    if (handle == MPI_ERRORS_ARE_FATAL) {
        *errhandler = &errors_are_fatal;
    } else if (handle == MPI_ERRORS_ABORT) {
        *errhandler = &errors_abort;
    } else if (handle == MPI_ERRORS_RETURN) {
        *errhandler = &errors_return;
    } else if (ompi_is_object(handle, OMPI_ERRHANDLER)) {
        *errhandler = (struct ompi_errhandler *)handle;
    } else {
        ompi_describe_bad_handle(argument, handle, "error handler");
        return MPI_ERR_ERRHANDLER;
    }
    return MPI_SUCCESS;
}

static void add_references(struct ompi_errhandler *errhandler, int uses, int handles)
{
    if (ompi_is_predefined(errhandler->handle))
        return;
    pthread_mutex_lock(&counts_lock);
    errhandler->user_handles += handles;
    errhandler->object.references += uses + handles;
    /* MPI_Comm_get_errhandler can bring a freed handle back. */
    enum ompi_kind kind = errhandler->user_handles ? OMPI_ERRHANDLER : OMPI_FREED;
    if (errhandler->object.kind != kind)
        errhandler->object.kind = kind;
    if (errhandler->object.references == 0)
        opal_pool_give(&pool, errhandler);
    pthread_mutex_unlock(&counts_lock);
}

struct ompi_errhandler *ompi_errhandler_retain(struct ompi_errhandler *errhandler)
{
    add_references(errhandler, 1, 0);
    return errhandler;
}

void ompi_errhandler_release(struct ompi_errhandler *errhandler)
{
    add_references(errhandler, -1, 0);
}

static void invoke(struct ompi_comm *comm, int code, const char *call)
{
    const struct ompi_errhandler *errhandler = comm ? comm->errhandler : ompi_errhandler_initial();
    if (comm && errhandler->comm_function) {
        /* Without the lock, the handler and the communicator may be freed. */
        MPI_Comm_errhandler_function *function = errhandler->comm_function;
        MPI_Comm handle = comm->handle;
        opal_unlock();
        function(&handle, &code);
        opal_lock();
    } else if (errhandler != &errors_return) {
        opal_rte_abort(code, opal_format("%s: %s (%s)", call, opal_error_text(), ompi_code_label(code)));
    }
}

int ompi_error_raise(struct ompi_comm *comm, int error, const char *call)
{
    ompi_code_remember(error, call);
    invoke(comm == &ompi_comm_self && !self_has_own_handler ? &ompi_comm_world : comm, error, call);
    return error;
}

static int comm_call_errhandler(MPI_Comm handle, int errorcode, const char *call)
{
    struct ompi_comm *comm;
    OPAL_TRY(ompi_comm_get("comm", handle, &comm));
    ompi_code_remember(errorcode, NULL);
    opal_error_describe("the program raised an error");
    invoke(comm, errorcode, call);
    return MPI_SUCCESS;
}

OMPI_API(Comm_call_errhandler, MPI_Comm comm, int errorcode)
{
    return OMPI_CALL(comm, comm_call_errhandler(comm, errorcode, OMPI_NAME));
}

static int comm_create_errhandler(MPI_Comm_errhandler_function *function, MPI_Errhandler *handle)
{
    if (!function)
        return OPAL_ERROR(MPI_ERR_ARG, "comm_errhandler_fn is NULL");
    OPAL_TRY(ompi_check_pointer("errhandler", handle));
    pthread_mutex_lock(&counts_lock);
    struct ompi_errhandler *errhandler = opal_pool_take(&pool);
    pthread_mutex_unlock(&counts_lock);
    *handle = (MPI_Errhandler)errhandler;
    *errhandler = (struct ompi_errhandler){
        .object = {OMPI_ERRHANDLER, 1}, .handle = *handle, .user_handles = 1, .comm_function = function};
    return MPI_SUCCESS;
}

OMPI_API(Comm_create_errhandler, MPI_Comm_errhandler_function *comm_errhandler_fn, MPI_Errhandler *errhandler)
{
    return OMPI_CALL(MPI_COMM_SELF, comm_create_errhandler(comm_errhandler_fn, errhandler));
}

static int comm_set_errhandler(MPI_Comm comm_handle, MPI_Errhandler handle)
{
    struct ompi_comm *comm;
    struct ompi_errhandler *errhandler;
    OPAL_TRY(ompi_comm_get("comm", comm_handle, &comm));
    OPAL_TRY(ompi_errhandler_get("errhandler", handle, &errhandler));
    struct ompi_errhandler *previous = comm->errhandler;
    comm->errhandler = ompi_errhandler_retain(errhandler);
    ompi_errhandler_release(previous);
    self_has_own_handler |= comm == &ompi_comm_self;
    return MPI_SUCCESS;
}

OMPI_API(Comm_set_errhandler, MPI_Comm comm, MPI_Errhandler errhandler)
{
    return OMPI_CALL(comm, comm_set_errhandler(comm, errhandler));
}

static int comm_get_errhandler(MPI_Comm comm_handle, MPI_Errhandler *handle)
{
    struct ompi_comm *comm;
    OPAL_TRY(ompi_comm_get("comm", comm_handle, &comm));
    OPAL_TRY(ompi_check_pointer("errhandler", handle));
    add_references(comm->errhandler, 0, 1);
    *handle = comm->errhandler->handle;
    return MPI_SUCCESS;
}

OMPI_API(Comm_get_errhandler, MPI_Comm comm, MPI_Errhandler *errhandler)
{
    return OMPI_CALL(comm, comm_get_errhandler(comm, errhandler));
}

/* A predefined handler may be freed too, as MPI_Comm_get_errhandler's result must be. */
static int errhandler_free(MPI_Errhandler *handle)
{
    struct ompi_errhandler *errhandler;
    OPAL_TRY(ompi_check_pointer("errhandler", handle));
    OPAL_TRY(ompi_errhandler_get("errhandler", *handle, &errhandler));
    add_references(errhandler, 0, -1);
    *handle = MPI_ERRHANDLER_NULL;
    return MPI_SUCCESS;
}

OMPI_API(Errhandler_free, MPI_Errhandler *errhandler)
{
    return OMPI_CALL_ANYTIME(errhandler_free(errhandler));
}
