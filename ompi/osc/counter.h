/* A 64-bit counter that the members of a communicator share. It lives in rank 0, which must be in MPI for an
 * update from another node to finish, but not for one from its own. */
#pragma once

#include "ompi/object/comm.h"

struct osc_counter;

/* Collective. It starts at 0. */
int osc_counter_create(struct ompi_comm *comm, struct osc_counter **counter);
/* Atomic and blocking. `op` is MPI_SUM, MPI_REPLACE or MPI_NO_OP. */
int osc_counter_update(struct osc_counter *counter, MPI_Op op, int64_t operand, int64_t *previous);
/* A lock that goes with the counter, and does not hinder updates. `lock_type` is MPI_LOCK_SHARED or
 * MPI_LOCK_EXCLUSIVE. Only one thread of a process may ask for it or hold it at a time. */
void osc_counter_lock(struct osc_counter *counter, int lock_type);
void osc_counter_unlock(struct osc_counter *counter, int lock_type);
/* Collective. */
int osc_counter_free(struct osc_counter *counter);
