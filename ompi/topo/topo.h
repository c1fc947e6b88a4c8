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

/* Immutable once attached, so duplicates of a communicator share it. The arrays lie in `storage`. */
struct ompi_topo {
    int references;
    int kind; /* MPI_CART, MPI_GRAPH or MPI_DIST_GRAPH */
    struct ompi_neighbors neighbors;
    union {
        struct ompi_cart {
            int ndims;
            int *dims, *periods;
        } cart;
        struct ompi_graph {
            int nnodes;
            int *starts; /* node i has edges[starts[i]] up to edges[starts[i + 1]] */
            int *edges;
        } graph;
        struct ompi_weights {
            int *in, *out; /* NULL in a graph without weights */
        } weights;
    };
    int storage[];
};

struct ompi_topo *ompi_topo_new(int kind, size_t storage_count);
/* Both accept NULL. */
struct ompi_topo *ompi_topo_retain(struct ompi_topo *topo);
void ompi_topo_release(struct ompi_topo *topo);

/* Checks that the argument `comm` has a topology of that kind. */
int ompi_topo_get(MPI_Comm handle, int kind, struct ompi_comm **comm);
/* The rank of this process in a topology of `nnodes` laid over `comm`, or MPI_UNDEFINED. */
int ompi_topo_map(const struct ompi_comm *comm, int nnodes);
/* Makes a communicator of the processes that ompi_topo_map places. The others get NULL. */
int ompi_topo_split(struct ompi_comm *comm, int nnodes, struct ompi_comm **created);
/* Copies as many of `count` values as fit the user's array, after checking it. */
int ompi_topo_copy_out(const int *values, int count, const char *length_argument, int length,
                       const char *argument, int *array);

/* Fails with MPI_ERR_TOPOLOGY if the communicator has none. The result lives as long as `comm`. */
int ompi_topo_neighbors(const struct ompi_comm *comm, const struct ompi_neighbors **neighbors);
