/* Jobs that reach beyond this host, which another launcher runs. */
#pragma once

#include "tools/mpirun/options.h"

/* Whether the options name another host, or name none inside a Slurm allocation. */
bool handoff_is_needed(const struct options *options);
/* Replaces this process with srun or prterun. It returns only on failure. */
int handoff_run(struct options *options);
