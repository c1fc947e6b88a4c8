/* Groups: immutable, ordered sets of processes. A regular one takes constant memory. */
#pragma once

#include "ompi/api.h"
#include "opal/rte.h"

struct ompi_group {
    struct ompi_object object;
    int size;
    int rank; /* of this process, or MPI_UNDEFINED */
    /* Member i is table[i], or first + i * stride if there is no table. */
    opal_proc first;
    int stride;
    opal_proc *table;
};

static inline opal_proc ompi_group_proc(const struct ompi_group *group, int rank)
{
    return group->table ? group->table[rank] : group->first + rank * group->stride;
}
