/* Forwards the ranks' standard output and error to mpirun's, in whole lines. */
#pragma once

#include "opal/base.h"

void output_init(int ranks, bool tagged);
/* Makes the channel from a rank to `destination`, which is STDOUT_FILENO or STDERR_FILENO. The
 * caller hands `*writer` to the rank and closes it. */
int output_open(int rank, int destination, int *writer);
/* Starts forwarding, in a thread, so that a stalled reader cannot delay the end of a failed job. */
int output_start(void);
/* Lets each rank write much more before it blocks, so that it can flush while the reader is slow. */
void output_make_room(void);
/* Has the thread forward what has been written so far, and end. */
void output_stop(void);
/* Whether the thread has ended, which it also does when every writer has closed its channel. It then raises
 * SERVER_SIGNAL. */
bool output_has_ended(void);
/* After the thread has ended: fails if output was lost. */
int output_result(void);
