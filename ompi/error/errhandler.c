/* Error handlers. A handler's references are the user's handles and the objects that use it; the
 * predefined ones are not counted. */
#include "ompi/error/errhandler.h"

#include "ompi/comm/comm.h"
#include "ompi/error/code.h"
#include "ompi/runtime/foreign.h"
#include "opal/pool.h"
#include "opal/rte.h"

#include <pthread.h>

/* A handler of any kind of object. It is converted back before it is called. */
typedef void any_function(void);

struct ompi_errhandler {
    struct ompi_object object;
    MPI_Errhandler handle;
    int32_t user_handles;
    any_function *function; /* NULL if it is predefined */
    enum ompi_kind kind;    /* of the objects that `function` is for */
};

static struct ompi_errhandler errors_are_fatal = {.handle = MPI_ERRORS_ARE_FATAL},
                              errors_abort = {.handle = MPI_ERRORS_ABORT},
                              errors_return = {.handle = MPI_ERRORS_RETURN};

static struct ompi_comm null_file_holder = {
    .object.references = 1, .errhandler = &errors_return, .owner_kind = OMPI_FILE, .owner = MPI_FILE_NULL};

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

bool ompi_errhandler_ends_job(const struct ompi_errhandler *errhandler)
{
    return errhandler == &errors_are_fatal || errhandler == &errors_abort;
}

static int find(const char *argument, MPI_Errhandler handle, struct ompi_errhandler **errhandler)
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

/* The standard's name for an argument of that kind, and ours for the kind. */
struct words {
    const char *argument, *what;
};

static struct words words_for(enum ompi_kind kind)
{
    return kind == OMPI_COMM      ? (struct words){"comm", "communicator"}
           : kind == OMPI_FILE    ? (struct words){"file", "file"}
           : kind == OMPI_SESSION ? (struct words){"session", "session"}
                                  : (struct words){"win", "window"};
}

int ompi_errhandler_get(const char *argument, MPI_Errhandler handle, enum ompi_kind kind,
                        struct ompi_errhandler **errhandler)
{
    OPAL_TRY(find(argument, handle, errhandler));
    if ((*errhandler)->function && (*errhandler)->kind != kind)
        return OPAL_ERROR(MPI_ERR_ERRHANDLER, "%s was created for a %s, not for a %s", argument,
                          words_for((*errhandler)->kind).what, words_for(kind).what);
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

static void replace(struct ompi_comm *holder, struct ompi_errhandler *errhandler)
{
    struct ompi_errhandler *previous = holder->errhandler;
    holder->errhandler = ompi_errhandler_retain(errhandler);
    ompi_errhandler_release(previous);
}

void ompi_errhandler_lend(struct ompi_owner *owner, enum ompi_kind kind, struct ompi_comm *comm,
                          struct ompi_errhandler *errhandler)
{
    *owner = (struct ompi_owner){{kind, 1}, comm};
    comm->owner_kind = kind;
    comm->owner = owner;
    replace(comm, errhandler);
}

void ompi_errhandler_blame(MPI_Errhandler handle, enum ompi_kind kind, void *null_handle)
{
    static _Thread_local struct ompi_comm holder = {.object.references = 1};
    char *reason = opal_strdup(opal_error_text());
    if (ompi_errhandler_get("errhandler", handle, kind, &holder.errhandler) == MPI_SUCCESS) {
        holder.owner = null_handle;
        ompi_blame(&holder);
    }
    opal_error_describe("%s", reason);
    free(reason);
}

struct ompi_comm *ompi_errhandler_holder(void *handle)
{
    if (ompi_is_object(handle, OMPI_FILE) || ompi_is_object(handle, OMPI_SESSION) ||
        ompi_is_object(handle, OMPI_WIN))
        return ((struct ompi_owner *)handle)->comm;
    return handle == MPI_FILE_NULL ? &null_file_holder : ompi_comm_find_early(handle);
}

static int holder_get(enum ompi_kind kind, void *handle, struct ompi_comm **holder)
{
    *holder = ompi_errhandler_holder(handle);
    if (*holder && ((*holder)->owner ? (*holder)->owner_kind : OMPI_COMM) == kind)
        return MPI_SUCCESS;
    ompi_describe_bad_handle(words_for(kind).argument, handle, words_for(kind).what);
    return kind == OMPI_COMM      ? MPI_ERR_COMM
           : kind == OMPI_FILE    ? MPI_ERR_FILE
           : kind == OMPI_SESSION ? MPI_ERR_SESSION
                                  : MPI_ERR_WIN;
}

static int call_function(any_function *function, enum ompi_kind kind, void *handle, int code)
{
    opal_unlock();
    if (ompi_foreign.call_errhandler)
        code = ompi_foreign.call_errhandler(function, kind, handle, code);
    else if (kind == OMPI_COMM)
        ((MPI_Comm_errhandler_function *)function)(&(MPI_Comm){handle}, &code);
    else if (kind == OMPI_FILE)
        ((MPI_File_errhandler_function *)function)(&(MPI_File){handle}, &code);
    else if (kind == OMPI_SESSION)
        ((MPI_Session_errhandler_function *)function)(&(MPI_Session){handle}, &code);
    else
        ((MPI_Win_errhandler_function *)function)(&(MPI_Win){handle}, &code);
    opal_lock();
    return code;
}

/* Returns the code, which a user's handler may have changed. */
static int invoke(const struct ompi_comm *comm, int code, const char *call)
{
    const struct ompi_errhandler *errhandler = comm ? comm->errhandler : ompi_errhandler_initial();
    if (comm && errhandler->function)
        return call_function(errhandler->function, errhandler->kind, comm->owner ? comm->owner : comm->handle,
                             code);
    if (errhandler != &errors_return)
        opal_rte_abort(code, opal_format("%s: %s (%s)", call, opal_error_text(), ompi_code_label(code)));
    return code;
}

int ompi_error_raise(struct ompi_comm *comm, int error, const char *call)
{
    ompi_code_remember(error, call);
    return invoke(comm == &ompi_comm_self && !self_has_own_handler ? &ompi_comm_world : comm, error, call);
}

static int call_errhandler(enum ompi_kind kind, void *handle, int errorcode, const char *call)
{
    struct ompi_comm *holder;
    OPAL_TRY(holder_get(kind, handle, &holder));
    ompi_code_remember(errorcode, NULL);
    opal_error_describe("the program raised an error");
    invoke(holder, errorcode, call);
    return MPI_SUCCESS;
}

static int create_errhandler(enum ompi_kind kind, any_function *function, MPI_Errhandler *handle)
{
    if (!function)
        return OPAL_ERROR(MPI_ERR_ARG, "%s_errhandler_fn is NULL", words_for(kind).argument);
    OPAL_TRY(ompi_check_pointer("errhandler", handle));
    pthread_mutex_lock(&counts_lock);
    struct ompi_errhandler *errhandler = opal_pool_take(&pool);
    pthread_mutex_unlock(&counts_lock);
    *handle = (MPI_Errhandler)errhandler;
    *errhandler = (struct ompi_errhandler){.object = {OMPI_ERRHANDLER, 1},
                                           .handle = *handle,
                                           .user_handles = 1,
                                           .function = function,
                                           .kind = kind};
    return MPI_SUCCESS;
}

static int set_errhandler(enum ompi_kind kind, void *object, MPI_Errhandler handle)
{
    struct ompi_comm *holder;
    struct ompi_errhandler *errhandler;
    OPAL_TRY(holder_get(kind, object, &holder));
    OPAL_TRY(ompi_errhandler_get("errhandler", handle, kind, &errhandler));
    replace(holder, errhandler);
    self_has_own_handler |= holder == &ompi_comm_self;
    return MPI_SUCCESS;
}

static int get_errhandler(enum ompi_kind kind, void *object, MPI_Errhandler *handle)
{
    struct ompi_comm *holder;
    OPAL_TRY(holder_get(kind, object, &holder));
    OPAL_TRY(ompi_check_pointer("errhandler", handle));
    add_references(holder->errhandler, 0, 1);
    *handle = holder->errhandler->handle;
    return MPI_SUCCESS;
}

/* The four calls that each kind of object has. */
#define ERRHANDLER_CALLS(Kind, KIND, object) \
    OMPI_API(Kind##_call_errhandler, MPI_##Kind object, int errorcode) \
    { \
        return OMPI_CALL(object, call_errhandler(KIND, object, errorcode, OMPI_NAME)); \
    } \
    OMPI_API(Kind##_create_errhandler, MPI_##Kind##_errhandler_function *object##_errhandler_fn, \
             MPI_Errhandler *errhandler) \
    { \
        return OMPI_CALL_ANYTIME( \
            create_errhandler(KIND, (any_function *)object##_errhandler_fn, errhandler)); \
    } \
    OMPI_API(Kind##_set_errhandler, MPI_##Kind object, MPI_Errhandler errhandler) \
    { \
        return OMPI_CALL(object, set_errhandler(KIND, object, errhandler)); \
    } \
    OMPI_API(Kind##_get_errhandler, MPI_##Kind object, MPI_Errhandler *errhandler) \
    { \
        return OMPI_CALL(object, get_errhandler(KIND, object, errhandler)); \
    }

ERRHANDLER_CALLS(Comm, OMPI_COMM, comm)
ERRHANDLER_CALLS(File, OMPI_FILE, file)
ERRHANDLER_CALLS(Session, OMPI_SESSION, session)
ERRHANDLER_CALLS(Win, OMPI_WIN, win)

/* A predefined handler may be freed too, as MPI_Comm_get_errhandler's result must be. */
static int errhandler_free(MPI_Errhandler *handle)
{
    struct ompi_errhandler *errhandler;
    OPAL_TRY(ompi_check_pointer("errhandler", handle));
    OPAL_TRY(find("errhandler", *handle, &errhandler));
    add_references(errhandler, 0, -1);
    *handle = MPI_ERRHANDLER_NULL;
    return MPI_SUCCESS;
}

OMPI_API(Errhandler_free, MPI_Errhandler *errhandler)
{
    return OMPI_CALL_ANYTIME(errhandler_free(errhandler));
}
