/* The run-time environment: who the processes are, and the launcher's key-value store. It is
 * PMIx under a launcher, and a job of one process without. */
#pragma once

#include "opal/base.h"

/* This process's number for a (job, rank). The ranks of its own job come first, in order, so the
 * numbers are dense and regular groups stay regular. */
typedef int32_t opal_proc;

/* How the names of the jobs that mpirun itself serves begin. */
#define OPAL_OWN_JOB_PREFIX "tern-"
/* Overrides the launcher's number for a rank's part of "a : b", which Slurm does not count. */
#define OPAL_APP_VARIABLE "TERN_APP_NUMBER"

struct opal_job {
    int rank, size;
    int local_size; /* ranks on this node */
    int app;        /* which part of an "a : b" command line this is */
    int universe_size;
    /* This process has come to its last fence, after which peers may close their connections. */
    _Atomic bool finishing;
};
OPAL_EXPORT extern struct opal_job opal_job;

/* Fails if a launcher started several processes but offers no PMIx server. From here on opal_fatal
 * ends the whole job, and so does the loss of the launcher. */
int opal_rte_init(void);
void opal_rte_finalize(void);
/* Ends the job. mpirun, or else this process, prints the one-line `reason`. */
_Noreturn void opal_rte_abort(int status, const char *reason);

/* A number that is equal for processes on the same node. The lock must be held. */
OPAL_EXPORT uint32_t opal_proc_node(opal_proc proc);
OPAL_EXPORT bool opal_proc_is_local(opal_proc proc);
/* The name of the process's host. The caller frees it. */
OPAL_EXPORT char *opal_proc_host(opal_proc proc);

/* Offers a value to other processes. They can fetch it after opal_rte_share. */
OPAL_EXPORT int opal_rte_publish(const char *key, const void *value, size_t size);
/* Copies a published value, which must have exactly `size` bytes. */
OPAL_EXPORT int opal_rte_fetch(opal_proc proc, const char *key, size_t size, void *value);
/* Waits for all processes of the job, making progress meanwhile. The lock must be held. */
int opal_rte_fence(void);
/* A fence that makes the published values available. Every process calls it, once. */
int opal_rte_share(void);
