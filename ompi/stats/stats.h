/* The report of `mpirun --stats`. */
#pragma once

#include "opal/base.h"

/* While it is set, calls must take the guarded way through the API boundary, which times them. */
OPAL_INTERNAL extern bool ompi_stats_on;

/* Starts the clock, if the parameter `stats` is set. */
void ompi_stats_start(void);
/* These two bracket a call. The second needs the lock. */
void ompi_stats_enter(const char *call);
void ompi_stats_leave(void);
/* Has rank 0 print the figures of all. Every process calls it, in MPI_Finalize. */
void ompi_stats_report(void);
