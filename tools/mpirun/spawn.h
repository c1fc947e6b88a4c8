/* Jobs that the ranks spawn. Each has a further mpirun, which is a child of this one and writes to the
 * same files. This one outlasts them, and fails if one of them does. */
#pragma once

#include "tools/mpirun/job.h"

#include <pmix_server.h>

/* For the many parameters of PMIx's callbacks. */
/* Adds the callbacks for spawning and for service names. */
void spawn_serve(const struct job *job, pmix_server_module_t *callbacks);
/* Collects those that have ended. Returns the exit status of one that failed, or 0. */
int spawn_collect(void);
bool spawn_any_running(void);
void spawn_signal(int signal);

/* options_parse, which also knows the command line of a further mpirun: see opal/spawn.h. */
int spawn_parse_options(char **argv, struct job *job);
