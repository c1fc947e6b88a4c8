/* Dynamic processes. However two groups find each other, their roots meet at a port. */
#pragma once

#include "ompi/comm/meeting.h"

/* For MPI_Init: in a spawned job, connects MPI_COMM_WORLD to the parents. */
int ompi_dynamic_meet_parents(void);

/* Checks the arguments that matter at every process, and runs a meeting whose `open` sets its socket. */
int ompi_dynamic_meet(MPI_Comm comm, int root, struct ompi_meeting *meeting, const char *result_argument,
                      MPI_Comm *result);
