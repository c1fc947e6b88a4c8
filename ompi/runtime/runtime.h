/* The life of the library, and what else the runtime does for other chapters. */
#pragma once

#include "ompi/api.h"

enum ompi_phase { OMPI_BEFORE_INIT, OMPI_RUNNING, OMPI_FINALIZED };

/* The library runs while the world model or any session is open, so it can go back to running. */
OPAL_INTERNAL extern _Atomic enum ompi_phase ompi_phase;
OPAL_INTERNAL extern _Atomic enum ompi_phase ompi_world_phase;
/* The highest level that has been provided since the library last began to run. */
OPAL_INTERNAL extern int ompi_thread_level;

/* Starts the library if need be, without waiting for any other process. */
int ompi_runtime_open_session(int required, int *provided);
int ompi_runtime_close_session(void);

/* These wait, however long it takes, until all ranks are in MPI_Init, or in MPI_Finalize. After the first,
 * their addresses can be fetched. After the second, none needs this process any more. */
int ompi_meet_at_start(void);
int ompi_meet_at_end(void);

/* MPI_Alloc_mem. opal_mappable_free undoes it. */
int ompi_alloc_mem(MPI_Aint size, MPI_Info info, void *baseptr);
/* The power of two that the hints ask memory to be aligned to, or 1. */
int ompi_alloc_alignment(MPI_Info info, size_t *alignment);

/* The last two do nothing unless the thread is wanted, and then need the lock, which stopping drops. */
bool ompi_progress_thread_wanted(void);
void ompi_progress_thread_start(void);
void ompi_progress_thread_stop(void);
