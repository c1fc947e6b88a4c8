/* The life of the library: what has happened so far, for the calls that are legal at any time. */
#pragma once

#include "ompi/api.h"

enum ompi_phase { OMPI_BEFORE_INIT, OMPI_RUNNING, OMPI_FINALIZED };

OPAL_INTERNAL extern _Atomic enum ompi_phase ompi_phase;
OPAL_INTERNAL extern int ompi_thread_level;
