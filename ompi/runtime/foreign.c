/* The core's side of a library with another ABI. */
#include "ompi/runtime/foreign.h"

#include "ompi/topo/topo.h"

static struct ompi_shape shape_of(MPI_Comm handle)
{
    const struct ompi_comm *comm = ompi_comm_find(handle);
    if (!comm || !comm->remote.group)
        return (struct ompi_shape){.rank = MPI_UNDEFINED};
    struct ompi_neighbors neighbors = comm->topo ? comm->topo->neighbors : (struct ompi_neighbors){0};
    return (struct ompi_shape){comm->rank, comm->remote.group->size, neighbors.in_degree,
                               neighbors.out_degree};
}

struct ompi_foreign ompi_foreign = {.bsend_overhead = MPI_BSEND_OVERHEAD,
                                    .spawn_error = MPI_ERR_SPAWN,
                                    .default_darg = MPI_DISTRIBUTE_DFLT_DARG,
                                    .shape_of = shape_of};
