/* Collectives between the two groups of an intercommunicator, under the contract of coll.h. The
 * first ranks of the groups talk to each other, and each group runs an ordinary collective.
 *
 * `root` is MPI_ROOT, MPI_PROC_NULL or a rank of the remote group, as the user gave it. */
#pragma once

#include "ompi/coll/reduce.h"

struct coll_groups {
    struct sched_team local, remote;
};

void coll_inter_barrier(struct sched *sched, const struct coll_groups *groups);
void coll_inter_bcast(struct sched *sched, const struct coll_groups *groups, const struct convertor *data,
                      int root);
void coll_inter_gather(struct sched *sched, const struct coll_groups *groups, const struct convertor *mine,
                       const struct convertor *all, int root);
void coll_inter_scatter(struct sched *sched, const struct coll_groups *groups, const struct convertor *all,
                        const struct convertor *mine, int root);
void coll_inter_gatherv(struct sched *sched, const struct coll_groups *groups, const struct convertor *mine,
                        const struct coll_blocks *all, int root);
void coll_inter_scatterv(struct sched *sched, const struct coll_groups *groups, const struct coll_blocks *all,
                         const struct convertor *mine, int root);
void coll_inter_allgather(struct sched *sched, const struct coll_groups *groups, const struct convertor *mine,
                          const struct convertor *all);
void coll_inter_reduce(struct sched *sched, const struct coll_groups *groups,
                       const struct coll_reduction *reduction, int root);
void coll_inter_allreduce(struct sched *sched, const struct coll_groups *groups,
                          const struct coll_reduction *reduction);
void coll_inter_reduce_scatter(struct sched *sched, const struct coll_groups *groups,
                               const struct coll_reduction *reduction, const struct coll_blocks *shares);
