/* Virtual topologies. */
#pragma once

#include "ompi/comm/comm.h"

/* A process's neighbours, in the order of the neighbourhood collectives. Entries may repeat, and
 * may be MPI_PROC_NULL. */
struct ompi_neighbors {
    int in_degree, out_degree;
    int *sources, *destinations;
    /* Block i that is sent along a Cartesian dimension arrives as block i ^ 1, which matters when
     * both neighbours are the same process. */
    bool cartesian;
};

/* Fails with MPI_ERR_TOPOLOGY if the communicator has none. The result lives as long as `comm`. */
int ompi_topo_neighbors(const struct ompi_comm *comm, const struct ompi_neighbors **neighbors);
