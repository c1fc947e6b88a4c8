/* The holder of an object is the communicator that keeps its error handler. A communicator is its own holder.
 * A file, a session or a window has a private one, so a request needs to remember only a communicator. */
#pragma once

#include "ompi/object/comm.h"
#include "ompi/object/errhandler.h"

/* Makes `owner` a live object of that kind, whose errors go to `errhandler` by way of `comm`. */
void ompi_errhandler_lend(struct ompi_owner *owner, enum ompi_kind kind, struct ompi_comm *comm,
                          struct ompi_errhandler *errhandler);
/* The communicator that keeps the handler of a communicator, file, session or window, or of
 * MPI_FILE_NULL. NULL for any other handle. */
struct ompi_comm *ompi_errhandler_holder(void *handle);
/* The same for an argument, which must be an object of that kind. */
int ompi_holder_get(enum ompi_kind kind, void *handle, struct ompi_comm **holder);
/* Changes the handler at the user's request. */
void ompi_holder_set(struct ompi_comm *holder, struct ompi_errhandler *errhandler);
/* Invokes the holder's own handler, or the initial one if `holder` is NULL. */
int ompi_holder_invoke(const struct ompi_comm *holder, int code, const char *call);

/* Invokes the handler of `comm`, or the initial one if it is NULL, for the failure that
 * opal_error_text describes. Returns the code that the entry point `call` should return. The lock
 * is dropped around a user's handler. */
int ompi_error_raise(struct ompi_comm *comm, int error, const char *call);
