/* The life of a topology. */
#include "ompi/object/topo.h"

#include "opal/error.h"

struct ompi_topo *ompi_topo_new(int kind, size_t storage_count)
{
    struct ompi_topo *topo = opal_alloc_zeroed(1, sizeof *topo + storage_count * sizeof(int));
    topo->references = 1;
    topo->kind = kind;
    return topo;
}

struct ompi_topo *ompi_topo_retain(struct ompi_topo *topo)
{
    if (topo)
        topo->references++;
    return topo;
}

void ompi_topo_release(struct ompi_topo *topo)
{
    if (topo && --topo->references == 0)
        free(topo);
}
