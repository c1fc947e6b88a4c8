/* What other calls need of the calls on requests. */
#pragma once

#include "ompi/object/request.h"

/* Checks an array_of_requests. MPI_REQUEST_NULL is allowed. */
int ompi_requests_check(const char *count_name, int count, const MPI_Request *handles);
/* MPI_Wait, for a blocking call that is built on a request. */
int ompi_request_wait(MPI_Request handle, MPI_Status *status);
