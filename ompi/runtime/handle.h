/* Handles of any kind as integers. A predefined handle is its own number, and an object has that of its
 * place in the pools. Neither direction takes a lock, and a handle that is not valid stays so. */
#pragma once

#include "ompi/request/request.h"
#include "opal/pool.h"

/* Two requests are the only objects behind an address that lie in no pool. */
enum { OMPI_NUMBER_SENT = 4096, OMPI_NUMBER_PROC_NULL, OMPI_NUMBER_POOLED };

static inline int ompi_handle_to_int(const void *handle)
{
    if (ompi_is_predefined(handle))
        return (int)(uintptr_t)handle;
    if (handle == &ompi_request_sent)
        return OMPI_NUMBER_SENT;
    if (handle == &ompi_request_proc_null)
        return OMPI_NUMBER_PROC_NULL;
    return (int)(OMPI_NUMBER_POOLED + opal_pool_number(handle));
}

/* NULL, which is no valid handle, for a number that was never given out. */
static inline void *ompi_handle_from_int(int number)
{
    if ((unsigned)number >= OMPI_NUMBER_POOLED)
        return opal_pool_place((unsigned)number - OMPI_NUMBER_POOLED);
    if (number < OMPI_NUMBER_SENT)
        return (void *)(uintptr_t)number;
    return number == OMPI_NUMBER_SENT ? &ompi_request_sent : &ompi_request_proc_null;
}
