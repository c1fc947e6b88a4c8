/* An optional thread that makes progress while the program is outside MPI. */
#pragma once

#include "opal/base.h"

bool ompi_progress_thread_wanted(void);
/* These do nothing unless the thread is wanted. They need the lock, which stopping drops for a while. */
void ompi_progress_thread_start(void);
void ompi_progress_thread_stop(void);
