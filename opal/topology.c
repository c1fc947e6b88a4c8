/* Loads hwloc's topology once, without the parts of discovery that take most of the time. */
#include "opal/topology.h"

#include "opal/error.h"

#include <errno.h>
#include <unistd.h>

static hwloc_topology_t loaded;

/* hwloc's plug-ins find only I/O devices, yet pull in X11, OpenCL and libxml2, and nothing but the
 * environment turns them off. setenv could free the array under another thread's getenv, so hwloc
 * is shown a longer copy, which is never freed for the same reason. */
static int init_without_plugins(hwloc_topology_t *topology)
{
    static char **volatile extended; /* volatile, so that leak checkers find it stored */
    char **original = environ;
    size_t count = 0;
    while (original && original[count])
        count++;
    extended = opal_alloc_zeroed(count + 2, sizeof *extended);
    for (size_t i = 0; i < count; i++)
        extended[i] = original[i];
    extended[count] = "HWLOC_PLUGINS_PATH=";
    environ = extended;
    int result = hwloc_topology_init(topology);
    environ = original;
    return result;
}

int opal_topology(hwloc_topology_t *topology)
{
    if (!loaded) {
        hwloc_topology_t fresh;
        if (init_without_plugins(&fresh) != 0)
            return OPAL_ERROR(MPI_ERR_OTHER, "cannot start hwloc: %s", strerror(errno));
        /* The x86 back end visits every CPU to learn what Linux has already told. */
        hwloc_topology_set_components(fresh, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
        if (hwloc_topology_load(fresh) != 0) {
            opal_error_describe("hwloc cannot read this machine's topology: %s", strerror(errno));
            hwloc_topology_destroy(fresh);
            return MPI_ERR_OTHER;
        }
        loaded = fresh;
    }
    *topology = loaded;
    return MPI_SUCCESS;
}
