/* The virtual topology that a communicator may have. */
#pragma once

#include "opal/base.h"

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
