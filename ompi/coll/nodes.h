/* How a communicator's ranks fall on nodes, and the algorithms that work in two levels: within each
 * node, and among one leader from each. Every rank works the layout out by itself. */
#pragma once

#include "ompi/coll/reduce.h"

/* Nodes are numbered in the order of their lowest ranks. */
struct coll_nodes {
    int count;     /* 0 if there is only one level: one node, or one rank on each */
    bool in_order; /* each node holds consecutive ranks */
    int *node_of;  /* by rank */
    int *ranks;    /* node by node, ascending within each */
    int *starts;   /* where each node begins in `ranks`, and where the last ends */
    int *leaders;  /* each node's lowest rank */
};

/* `labels` gives each rank a number below `size` that is equal within a node. Release with free. */
struct coll_nodes *coll_nodes_create(int size, const int *labels);
struct coll_nodes *coll_nodes_discover(const struct ompi_group *group);

/* NULL unless the team is the whole of its communicator's local group, and has two levels. */
static inline const struct coll_nodes *coll_nodes_of(const struct sched *sched, const struct sched_team *team)
{
    struct ompi_comm *comm = sched->comm;
    if (team->size <= 2 || !comm || team->size != comm->local.group->size || team->table)
        return NULL;
    if (OPAL_UNLIKELY(!comm->nodes))
        comm->nodes = coll_nodes_discover(comm->local.group);
    return comm->nodes->count > 0 ? comm->nodes : NULL;
}

void coll_barrier_two_level(struct sched *sched, const struct sched_team *team,
                            const struct coll_nodes *nodes);
void coll_bcast_two_level(struct sched *sched, const struct sched_team *team, const struct coll_nodes *nodes,
                          const struct convertor *data, int root);
void coll_allgather_two_level(struct sched *sched, const struct sched_team *team,
                              const struct coll_nodes *nodes, const struct convertor *mine,
                              const struct convertor *all);
/* These two keep rank order only if the nodes are in order. */
void coll_reduce_two_level(struct sched *sched, const struct sched_team *team, const struct coll_nodes *nodes,
                           const struct coll_reduction *reduction, int root);
void coll_allreduce_two_level(struct sched *sched, const struct sched_team *team,
                              const struct coll_nodes *nodes, const struct coll_reduction *reduction);
