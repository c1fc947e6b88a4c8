/* Tern's descriptors, beside the program's.
 *
 * A program may close its standard streams, and the kernel hands out the lowest free number. So whatever
 * makes a descriptor, in Tern or in a library that it calls, does so within OPAL_ABOVE_STDIO. Otherwise the
 * program's next printf could write into a socket or into shared memory. */
#pragma once

#include "opal/base.h"

/* Evaluates `call`, which gives an int, while the numbers 0, 1 and 2 are taken. It keeps the call's errno.
 * Uses may nest, and any thread may make them. */
#define OPAL_ABOVE_STDIO(call) (opal_fd_fill_stdio(), opal_fd_restore_stdio(call))
OPAL_EXPORT void opal_fd_fill_stdio(void);
OPAL_EXPORT int opal_fd_restore_stdio(int result);
/* Whether any of the three may be free. It takes one system call. */
OPAL_EXPORT bool opal_fd_stdio_has_gap(void);

/* A program may also use up all its descriptors. Work that needs one or two for a moment, and must not fail
 * for want of them, borrows spares that are kept from opal_fd_keep_spares(true) until (false). */
void opal_fd_keep_spares(bool keep);
/* Closes the spares, and says whether there were any. The next call makes them again. */
bool opal_fd_borrow_spares(void);
void opal_fd_return_spares(void);
