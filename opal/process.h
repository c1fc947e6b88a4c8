/* What /proc tells of other processes. A process that has ended, or that /proc hides, has nothing to tell. */
#pragma once

#include "opal/base.h"

#include <sys/types.h>

struct opal_process {
    pid_t pid, parent, group;
    uint64_t birth; /* tells it from a later process with the same number */
    char name[16];
    bool ended;    /* it only waits to be collected */
    bool debugged; /* a debugger has stopped it */
};

struct opal_thread {
    pid_t id;
    char name[16];
};

/* False if /proc is missing, or numbers the processes of another PID namespace. */
bool opal_processes_are_visible(void);
bool opal_process_read(pid_t pid, struct opal_process *process);
/* Finds a thread by the start of its name. */
bool opal_process_find_thread(pid_t pid, const char *prefix, struct opal_thread *thread);
/* Whether the process was started with the value of the variable that the caller has. */
bool opal_process_shares_variable(pid_t pid, const char *name);
