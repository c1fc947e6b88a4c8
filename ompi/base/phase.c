/* The state of the library as a whole. */
#include "ompi/base/phase.h"

_Atomic enum ompi_phase ompi_phase, ompi_world_phase;
int ompi_thread_level;
