/* The one error type: an int that holds an MPI error class, with MPI_SUCCESS for none. The code
 * that finds a failure describes it; the text waits in the calling thread until the API boundary
 * reports it. */
#pragma once

#include "mpi.h"
#include "opal/base.h"

/* Describes a failure and evaluates to its class: return OPAL_ERROR(MPI_ERR_TAG, "tag is %d", tag).
 * The arguments may include opal_error_text(), to add context to an earlier description. */
#define OPAL_ERROR(class, ...) (opal_error_describe(__VA_ARGS__), (class))

/* No failure, and no class: the answer has not come yet, so the caller asks again after some progress. */
enum { OPAL_RETRY = -1 };

/* Returns from the calling function if `call` fails. */
#define OPAL_TRY(call) \
    do { \
        int failure_ = (call); \
        if (OPAL_UNLIKELY(failure_ != MPI_SUCCESS)) \
            return failure_; \
    } while (0)

OPAL_EXPORT OPAL_COLD OPAL_PRINTF(1, 2) void opal_error_describe(const char *format, ...);
/* The calling thread's latest description. */
OPAL_EXPORT const char *opal_error_text(void);

/* Writes one line to standard error, after the speaker's name. */
OPAL_EXPORT OPAL_COLD OPAL_PRINTF(1, 2) void opal_warn(const char *format, ...);
/* Ends the job, for a failure that no caller can be told of. */
OPAL_EXPORT _Noreturn OPAL_COLD OPAL_PRINTF(1, 2) void opal_fatal(const char *format, ...);

/* The name that starts each message: "tern" until a tool or a rank sets its own. */
extern const char *opal_speaker;
/* When set, opal_fatal passes its message here instead of printing it. It does not return. */
extern void (*opal_fatal_hook)(int status, const char *message);
