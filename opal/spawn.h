/* Starting another job. A launcher is asked through PMIx. Tern's own then does what a process without a
 * launcher does itself: it starts a further mpirun for the new job. */
#pragma once

#include "opal/base.h"

#include <sys/types.h>

/* Tells a spawned job's ranks where their parents wait. */
#define OPAL_PARENT_VARIABLE "TERN_PARENT_PORT"

/* The further mpirun is started as
 *
 *     mpirun --spawned-by PID [OPTIONS] =PROGRAM =ARGUMENT ... : ...
 *
 * PID is the mpirun that supervises it, or 0. The mark keeps any word from being taken for ":". The table
 * of service names is open on a fixed descriptor. */
#define OPAL_SPAWNED_OPTION "--spawned-by"
enum { OPAL_SPAWNED_MARK = '=', OPAL_SPAWNED_NAMES_FILE = 3 };

struct opal_program {
    char **argv;
    int ranks;
    char *directory;
    const char *hosts; /* or NULL */
};

struct opal_spawn {
    struct opal_program *programs;
    int program_count;
    char **environment;
    /* Of the job that asks. */
    int size, universe_size;
    pid_t supervisor;
    bool tag_output;
};

int opal_spawn_mpirun(const char *mpirun, const struct opal_spawn *spawn, pid_t *pid);
/* Has the programs started, with `port` in their environment. `mpirun` becomes the process that this one
 * has started for that, or 0. The lock is dropped meanwhile. */
int opal_spawn_job(struct opal_program *programs, int count, const char *port, pid_t *mpirun);
/* Whether that process has ended, after which it must not be asked about again. */
bool opal_spawn_has_ended(pid_t mpirun);
/* Leaves it to be collected by a later spawn. */
void opal_spawn_let_go(pid_t mpirun);
