/* Forwards the ranks' standard output and error to mpirun's, in whole lines. */
#pragma once

#include "opal/base.h"

void output_init(int ranks, bool tagged);
/* Makes the channel from a rank to `destination`, which is STDOUT_FILENO or STDERR_FILENO. The
 * caller hands `*writer` to the rank and closes it. */
int output_open(int rank, int destination, int *writer);
/* Starts forwarding, in a thread, so that a stalled reader cannot delay the end of a failed job. */
int output_start(void);
/* Waits until every writer has closed its channel, or `patience` nanoseconds have passed. */
void output_await_writers(uint64_t patience);
/* Forwards what has been written, and stops. Fails if output was lost. */
int output_finish(void);
