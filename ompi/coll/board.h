/* A board is a segment of shared memory in which each member of a communicator posts a flag and its data, for
 * all the others to read. A small collective on a board takes one step, so each rank needs the processor only
 * once. */
#pragma once

#include "ompi/coll/reduce.h"

/* The most that a member can post. */
enum { COLL_BOARD_BYTES = 16 << 10 };

/* Whether the calls below may be used; all members get the same answer. The team must be a whole
 * intracommunicator whose members share memory, and the schedule not persistent, since those may
 * start in any order. A communicator gets its board in a blocking call, once it has proved busy. */
bool coll_board_usable(struct sched *sched, const struct sched_team *team);

/* For a collective whose data is too large for the board. A member that disagrees may be waiting there, so
 * this one takes the turn too, and posts a summary of its counts. */
void coll_board_compare(struct sched *sched, uint64_t summary);

void coll_board_barrier(struct sched *sched);
/* The result has the same bits as that of recursive doubling. */
void coll_board_allreduce(struct sched *sched, const struct coll_reduction *reduction);
/* `mine` is NULL in place. */
void coll_board_allgather(struct sched *sched, const struct convertor *mine, const struct convertor *all);
void coll_board_alltoall(struct sched *sched, const struct convertor *send, const struct convertor *recv);

void coll_board_cleanup(struct ompi_comm *comm);
