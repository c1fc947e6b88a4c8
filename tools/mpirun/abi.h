/* --abi: runs programs that were built for another MPI. */
#pragma once

#include "tools/mpirun/options.h"

/* Adds the settings that load the library for each program that asks for MPICH's ABI. */
int abi_select(struct options *options);
