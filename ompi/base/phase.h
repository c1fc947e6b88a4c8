/* Whether the library is running, and at what level of thread support. ompi/runtime sets these. */
#pragma once

#include "opal/base.h"

enum ompi_phase { OMPI_BEFORE_INIT, OMPI_RUNNING, OMPI_FINALIZED };

/* The library runs while the world model or any session is open, so it can go back to running. */
OPAL_INTERNAL extern _Atomic enum ompi_phase ompi_phase;
OPAL_INTERNAL extern _Atomic enum ompi_phase ompi_world_phase;
/* The highest level that has been provided since the library last began to run. */
OPAL_INTERNAL extern int ompi_thread_level;
