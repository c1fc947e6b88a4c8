/* Error handlers, and the raising of errors. */
#pragma once

#include "ompi/api.h"

struct ompi_errhandler;

/* The handler that the predefined communicators start with. It needs no release. */
struct ompi_errhandler *ompi_errhandler_initial(void);
int ompi_errhandler_get(const char *argument, MPI_Errhandler handle, struct ompi_errhandler **errhandler);
/* Returns its argument. */
struct ompi_errhandler *ompi_errhandler_retain(struct ompi_errhandler *errhandler);
void ompi_errhandler_release(struct ompi_errhandler *errhandler);

/* Invokes the handler of `comm`, or the initial one if it is NULL, for the failure that
 * opal_error_text describes. Returns the code that the entry point `call` should return. The lock
 * is dropped around a user's handler. */
int ompi_error_raise(struct ompi_comm *comm, int error, const char *call);

/* The value of the MPI_LASTUSEDCODE attribute. */
OPAL_INTERNAL extern int ompi_last_used_code;
