/* The private part of an MPI_Status: the size of the message in bytes, and whether it was cancelled. */
#pragma once

#include "ompi/base/argument.h"
#include "ompi/base/handle.h"

enum { OMPI_STATUS_BYTES = 0 /* and 1 */, OMPI_STATUS_CANCELLED = 2 };

static inline MPI_Count ompi_status_bytes(const MPI_Status *status)
{
    MPI_Count bytes;
    memcpy(&bytes, &status->MPI_internal[OMPI_STATUS_BYTES], sizeof bytes);
    return bytes;
}

static inline void ompi_status_set_bytes(MPI_Status *status, MPI_Count bytes)
{
    memcpy(&status->MPI_internal[OMPI_STATUS_BYTES], &bytes, sizeof bytes);
}

/* Sets all but MPI_ERROR, which only calls that complete several requests may change. `status` may
 * be MPI_STATUS_IGNORE. */
static inline void ompi_status_set(MPI_Status *status, int source, int tag, size_t bytes, bool cancelled)
{
    if (status == MPI_STATUS_IGNORE)
        return;
    status->MPI_SOURCE = source;
    status->MPI_TAG = tag;
    ompi_status_set_bytes(status, (MPI_Count)bytes);
    status->MPI_internal[OMPI_STATUS_CANCELLED] = cancelled;
}

static inline void ompi_status_set_no_message(MPI_Status *status)
{
    ompi_status_set(status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0, false);
}

static inline void ompi_status_set_proc_null(MPI_Status *status)
{
    ompi_status_set(status, MPI_PROC_NULL, MPI_ANY_TAG, 0, false);
}
