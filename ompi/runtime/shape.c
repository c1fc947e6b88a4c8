/* Tells a library with another ABI how long the arrays of a collective call are. */
#include "ompi/base/foreign.h"
#include "ompi/object/comm.h"

static struct ompi_shape shape_of(MPI_Comm handle)
{
    const struct ompi_comm *comm = ompi_comm_find(handle);
    if (!comm || !comm->remote.group)
        return (struct ompi_shape){.rank = MPI_UNDEFINED};
    struct ompi_neighbors neighbors = comm->topo ? comm->topo->neighbors : (struct ompi_neighbors){0};
    return (struct ompi_shape){comm->rank, comm->remote.group->size, neighbors.in_degree,
                               neighbors.out_degree};
}

__attribute__((constructor)) static void register_shape_of(void)
{
    ompi_foreign.shape_of = shape_of;
}
