/* The node's processors, caches and memory, as hwloc sees them. I/O devices are left out. */
#pragma once

#include "opal/base.h"

#include <hwloc.h>

/* Loads the topology on first use, which callers serialise. It lasts as long as the process, and
 * nobody changes it. It covers the process's whole cgroup, whatever the process is bound to. */
int opal_topology(hwloc_topology_t *topology);
