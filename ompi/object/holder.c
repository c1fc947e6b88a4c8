/* Finding the handler of an object, changing it, and raising an error on it. */
#include "ompi/object/holder.h"

#include "ompi/object/code.h"

static struct ompi_comm null_file_holder = {.object.references = 1,
                                            .errhandler = &ompi_errors_return,
                                            .owner_kind = OMPI_FILE,
                                            .owner = MPI_FILE_NULL};

/* Errors that have no communicator went to MPI_COMM_WORLD until MPI 4.0, and many programs set only its
 * handler. So that one stands in for MPI_COMM_SELF's until the program sets the latter. */
static bool self_has_own_handler;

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

struct ompi_comm *ompi_errhandler_holder(void *handle)
{
    if (ompi_is_object(handle, OMPI_FILE) || ompi_is_object(handle, OMPI_SESSION) ||
        ompi_is_object(handle, OMPI_WIN))
        return ((struct ompi_owner *)handle)->comm;
    return handle == MPI_FILE_NULL ? &null_file_holder : ompi_comm_find_early(handle);
}

int ompi_holder_get(enum ompi_kind kind, void *handle, struct ompi_comm **holder)
{
    *holder = ompi_errhandler_holder(handle);
    if (*holder && ((*holder)->owner ? (*holder)->owner_kind : OMPI_COMM) == kind)
        return MPI_SUCCESS;
    ompi_describe_bad_handle(ompi_words_for(kind).argument, handle, ompi_words_for(kind).what);
    return kind == OMPI_COMM      ? MPI_ERR_COMM
           : kind == OMPI_FILE    ? MPI_ERR_FILE
           : kind == OMPI_SESSION ? MPI_ERR_SESSION
                                  : MPI_ERR_WIN;
}

void ompi_holder_set(struct ompi_comm *holder, struct ompi_errhandler *errhandler)
{
    replace(holder, errhandler);
    self_has_own_handler |= holder == &ompi_comm_self;
}

int ompi_holder_invoke(const struct ompi_comm *holder, int code, const char *call)
{
    if (!holder)
        return ompi_errhandler_invoke(ompi_errhandler_initial(), NULL, code, call);
    return ompi_errhandler_invoke(holder->errhandler, holder->owner ? holder->owner : holder->handle, code,
                                  call);
}

int ompi_error_raise(struct ompi_comm *comm, int error, const char *call)
{
    ompi_code_remember(error, call);
    return ompi_holder_invoke(comm == &ompi_comm_self && !self_has_own_handler ? &ompi_comm_world : comm,
                              error, call);
}
