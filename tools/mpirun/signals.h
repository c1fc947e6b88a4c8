/* The signals that mpirun gets. While a job runs they are blocked, and taken one at a time. Before and after,
 * one that kills mpirun is named first. */
#pragma once

#include "tools/mpirun/job.h"

#define NEVER UINT64_MAX

/* From here on, mpirun says so when it dies of a signal. */
void signals_explain_death(void);
/* Blocks the signals that signals_await takes. Call it before any thread starts. */
void signals_block(void);
void signals_unblock(void);
/* In a forked rank: brings back the mask and the actions that mpirun was given. */
void signals_restore(void);

/* Sleeps until a signal comes, or until a time on opal_now's clock. Returns SIGCHLD, a signal that is to end
 * the job, or else 0. Signals that are only to be passed on to the ranks are dealt with here. */
int signals_await(const struct job *job, uint64_t until);
