/* The private part of an MPI_Status: the size of the message in bytes, and whether it was cancelled. */
#pragma once

#include "ompi/api.h"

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
