/* Error handlers, and the raising of errors. */
#pragma once

#include "ompi/api.h"

struct ompi_errhandler;

/* The handler that the predefined communicators start with. It needs no release. */
struct ompi_errhandler *ompi_errhandler_initial(void);
bool ompi_errhandler_ends_job(const struct ompi_errhandler *errhandler);
/* Checks that the handler suits objects of that kind. */
int ompi_errhandler_get(const char *argument, MPI_Errhandler handle, enum ompi_kind kind,
                        struct ompi_errhandler **errhandler);
/* Returns its argument. */
struct ompi_errhandler *ompi_errhandler_retain(struct ompi_errhandler *errhandler);
void ompi_errhandler_release(struct ompi_errhandler *errhandler);

/* Makes `owner` a live object of that kind, whose errors go to `errhandler` by way of `comm`. */
void ompi_errhandler_lend(struct ompi_owner *owner, enum ompi_kind kind, struct ompi_comm *comm,
                          struct ompi_errhandler *errhandler);
/* For a call that failed to create an object of that kind: sends the failure to the handler that it was
 * given for the object, if that is a valid one. The handler is called with `null_handle`. */
void ompi_errhandler_blame(MPI_Errhandler handle, enum ompi_kind kind, void *null_handle);
/* The communicator that keeps the handler of a communicator, file, session or window, or of
 * MPI_FILE_NULL. NULL for any other handle. */
struct ompi_comm *ompi_errhandler_holder(void *handle);

/* Invokes the handler of `comm`, or the initial one if it is NULL, for the failure that
 * opal_error_text describes. Returns the code that the entry point `call` should return. The lock
 * is dropped around a user's handler. */
int ompi_error_raise(struct ompi_comm *comm, int error, const char *call);
