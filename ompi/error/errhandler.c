/* The calls on error handlers. */
#include "ompi/api.h"
#include "ompi/object/code.h"
#include "ompi/object/holder.h"

static int call_errhandler(enum ompi_kind kind, void *handle, int errorcode, const char *call)
{
    struct ompi_comm *holder;
    OPAL_TRY(ompi_holder_get(kind, handle, &holder));
    ompi_code_remember(errorcode, NULL);
    opal_error_describe("the program raised an error");
    ompi_holder_invoke(holder, errorcode, call);
    return MPI_SUCCESS;
}

static int set_errhandler(enum ompi_kind kind, void *object, MPI_Errhandler handle)
{
    struct ompi_comm *holder;
    struct ompi_errhandler *errhandler;
    OPAL_TRY(ompi_holder_get(kind, object, &holder));
    OPAL_TRY(ompi_errhandler_get("errhandler", handle, kind, &errhandler));
    ompi_holder_set(holder, errhandler);
    return MPI_SUCCESS;
}

static int get_errhandler(enum ompi_kind kind, void *object, MPI_Errhandler *handle)
{
    struct ompi_comm *holder;
    OPAL_TRY(ompi_holder_get(kind, object, &holder));
    OPAL_TRY(ompi_check_pointer("errhandler", handle));
    *handle = ompi_errhandler_hand_out(holder->errhandler);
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
            ompi_errhandler_create(KIND, (ompi_any_function *)object##_errhandler_fn, errhandler)); \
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

OMPI_API(Errhandler_free, MPI_Errhandler *errhandler)
{
    return OMPI_CALL_ANYTIME(ompi_errhandler_free(errhandler));
}
