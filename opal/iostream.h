/* Flushes the standard streams of C++, in a program that has libstdc++. After sync_with_stdio(false) they
 * have buffers that stdio knows nothing of, and no lock. */
#pragma once

#include "opal/base.h"

/* Another thread may be printing meanwhile. Two threads must not call this at once. */
void opal_iostream_flush(void);
/* In a signal handler: whether it has interrupted a stream that was writing out its buffer. */
bool opal_iostream_is_interrupted(void);
