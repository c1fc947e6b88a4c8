/* The collectives that only move data, beyond those of coll.h and under the same contract.
 *
 * `mine` is this member's own block, or NULL if that is in place in `all`. In a rooted collective
 * only the root's `all` is read. Functions that say so accept the remote team of an intercommunicator. */
#pragma once

#include "ompi/coll/blocks.h"
#include "ompi/coll/coll.h"

void coll_gather(struct sched *sched, const struct sched_team *team, const struct convertor *mine,
                 const struct convertor *all, int root);
void coll_scatter(struct sched *sched, const struct sched_team *team, const struct convertor *all,
                  const struct convertor *mine, int root);
/* The root talks to every member itself. The team may be remote, with `root` equal to its `rank`. */
void coll_gatherv(struct sched *sched, const struct sched_team *team, const struct convertor *mine,
                  const struct coll_blocks *all, int root);
void coll_scatterv(struct sched *sched, const struct sched_team *team, const struct coll_blocks *all,
                   const struct convertor *mine, int root);
/* Passes each subtree's blocks down the binomial tree, and leaves the last sends pending. */
void coll_scatter_down(struct sched *sched, const struct sched_team *team, const struct coll_blocks *blocks,
                       int origin, int root);

void coll_allgather_from(struct sched *sched, const struct sched_team *team, const struct convertor *mine,
                         const struct convertor *all);
void coll_allgatherv(struct sched *sched, const struct sched_team *team, const struct convertor *mine,
                     const struct coll_blocks *all);
/* Member `complete` has all blocks already and receives nothing; COLL_NOBODY if none has. */
enum { COLL_NOBODY = -1 };
void coll_allgather_ring(struct sched *sched, const struct sched_team *team, const struct convertor *mine,
                         const struct coll_blocks *all, int complete);
/* The blocks must be consecutive. */
void coll_allgather_bruck(struct sched *sched, const struct sched_team *team, const struct convertor *mine,
                          const struct coll_blocks *all, int complete);

void coll_alltoall_in_place(struct sched *sched, const struct sched_team *team, const struct convertor *data);
/* `peers` is `team` itself, or the remote team. */
void coll_alltoallv(struct sched *sched, const struct sched_team *team, const struct sched_team *peers,
                    const struct coll_blocks *send, const struct coll_blocks *recv);
void coll_alltoallv_in_place(struct sched *sched, const struct sched_team *team,
                             const struct coll_blocks *data);

struct ompi_neighbors;
void coll_neighbor_exchange(struct sched *sched, const struct sched_team *team,
                            const struct ompi_neighbors *neighbors, const struct coll_blocks *send,
                            const struct coll_blocks *recv);
