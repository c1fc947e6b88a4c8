/* For tests that use a transport directly, beside the PML. */
#pragma once

#include "mca/btl/btl.h"
#include "test/support/check_mpi.h"

static inline struct btl_endpoint *test_connect(const struct btl *btl, opal_proc to)
{
    struct btl_endpoint *endpoint;
    int error;
    while ((error = btl->connect(to, &endpoint)) == OPAL_RETRY)
        MPI_Iprobe(0, 0, MPI_COMM_SELF, &(int){0}, MPI_STATUS_IGNORE);
    CHECK_EQUAL(error, MPI_SUCCESS);
    return endpoint;
}
