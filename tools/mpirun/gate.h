/* The gate before the PMIx server's port, which lets only the job's own processes through. */
#pragma once

#include "tools/mpirun/job.h"

/* These two enclose PMIx_server_init. A caller must state `job_name`, which is therefore a secret. */
void gate_prepare(const struct job *job, const char *job_name);
/* Fails if PMIx has opened its port by some way that the gate does not guard. */
int gate_confirm(void);

/* Whether that is the job's name. It takes the same time wherever they differ. */
bool gate_is_job_name(const char *name);
