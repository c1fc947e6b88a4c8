/* Watching long waits, for the sake of deadlock reports. */
#pragma once

#include "opal/hang.h"

/* Begins to watch, once all processes have started. It may be called again. */
void hang_watch(void);

/* Set while this thread waits for all ranks to enter MPI_Finalize. */
extern _Thread_local bool hang_finalizing;

/* Calls `start`. The threads that libraries make meanwhile never call MPI, and so cannot end a deadlock. */
int hang_run_with_helpers(int start(void));
/* The threads of this process that might call MPI. */
int hang_count_callers(void);

/* Fills in the MPI call that this thread is in, and where the program made it. */
void hang_find_call(struct opal_hang_wait *wait);
