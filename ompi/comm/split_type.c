/* MPI_Comm_split_type, and the resources that it knows. A process's colour names the instance of a resource
 * that holds all the CPUs to which it is bound: the node in the high half, and the instance's first CPU in
 * the low half. */
#include "ompi/api.h"
#include "ompi/comm/create.h"
#include "ompi/object/info.h"
#include "opal/topology.h"

#include <stdio.h>

#define RESOURCE_KEY "mpi_hw_resource_type"
#define HWLOC_SCHEME "hwloc://"

static bool is_self(opal_proc proc)
{
    return proc == opal_job.rank;
}

static bool is_of_this_job(opal_proc proc)
{
    return !opal_proc_is_outsider(proc);
}

/* A colour for the processes that share something with this one, which holds across jobs. */
static int first_that(const struct ompi_comm *parent, bool (*shares)(opal_proc))
{
    int index = 0;
    while (!shares(ompi_comm_inhabitant(parent, index)))
        index++;
    return index;
}

/* Within a job the node's own number will do, and spares the questions about other nodes. */
static int64_t node_color(const struct ompi_comm *parent)
{
    bool mixed =
        ompi_group_has_outsiders(parent->local.group) || ompi_group_has_outsiders(parent->remote.group);
    return (int64_t)(mixed ? first_that(parent, opal_proc_is_local) : (int)opal_proc_node(opal_job.rank))
           << 32;
}

/* The object at `depth` that holds this process, or NULL. Machines that hwloc cannot read have none. */
static hwloc_obj_t enclosing_object(hwloc_topology_t topology, int depth)
{
    hwloc_obj_t object = NULL;
    hwloc_bitmap_t bound = hwloc_bitmap_alloc();
    if (bound && hwloc_get_cpubind(topology, bound, HWLOC_CPUBIND_PROCESS) == 0) {
        hwloc_bitmap_and(bound, bound, hwloc_topology_get_topology_cpuset(topology));
        do
            object = hwloc_get_next_obj_by_depth(topology, depth, object);
        while (object && !(object->cpuset && hwloc_bitmap_intersects(bound, object->cpuset) &&
                           hwloc_bitmap_isincluded(bound, object->cpuset)));
    }
    hwloc_bitmap_free(bound);
    return object;
}

/* Logical indexes would not do: they differ between processes that a batch system confines differently. */
static int64_t object_color(const struct ompi_comm *parent, hwloc_obj_t object)
{
    return object ? node_color(parent) | hwloc_bitmap_first(object->complete_cpuset) : MPI_UNDEFINED;
}

static int resource_color(const struct ompi_comm *parent, const char *resource, int64_t *color)
{
    if (strcmp(resource, "mpi_shared_memory") == 0) {
        *color = node_color(parent);
        return MPI_SUCCESS;
    }
    if (strncmp(resource, HWLOC_SCHEME, strlen(HWLOC_SCHEME)) == 0)
        resource += strlen(HWLOC_SCHEME);
    hwloc_topology_t topology;
    int depth;
    OPAL_TRY(opal_topology(&topology));
    if (hwloc_type_sscanf_as_depth(resource, NULL, topology, &depth) == 0)
        *color = object_color(parent, enclosing_object(topology, depth));
    return MPI_SUCCESS;
}

static int split_guided(struct ompi_comm *parent, int split_type, int key, const struct ompi_info *info,
                        struct ompi_comm **created)
{
    const char *resource = ompi_info_lookup(info, RESOURCE_KEY);
    const char *set =
        split_type == MPI_COMM_TYPE_RESOURCE_GUIDED ? ompi_info_lookup(info, "mpi_pset_name") : NULL;
    int64_t color = MPI_UNDEFINED;
    if (resource && set)
        return OPAL_ERROR(MPI_ERR_INFO, "info has both " RESOURCE_KEY " and mpi_pset_name");
    if (resource)
        OPAL_TRY(resource_color(parent, resource, &color));
    else if (set && strcmp(set, "mpi://WORLD") == 0)
        color = first_that(parent, is_of_this_job);
    else if (set && strcmp(set, "mpi://SELF") == 0)
        color = first_that(parent, is_self);
    OPAL_TRY(ompi_comm_split(parent, color, key, created));
    if (*created && resource)
        ompi_comm_set_hint(*created, RESOURCE_KEY, resource);
    return MPI_SUCCESS;
}

enum { LONGEST_RESOURCE = 64 };

static void name_resource(hwloc_obj_t object, char resource[LONGEST_RESOURCE])
{
    char type[32];
    hwloc_obj_type_snprintf(type, sizeof type, object, true);
    snprintf(resource, LONGEST_RESOURCE, HWLOC_SCHEME "%s", type);
}

static void name_level(hwloc_obj_t object, struct ompi_comm *comm, struct ompi_info *info)
{
    /* hwloc hangs a NUMA node beside the tree, from a nameless group if no other object has its CPUs. */
    if (object->type == HWLOC_OBJ_GROUP && object->memory_arity > 0)
        object = object->memory_first_child;
    char resource[LONGEST_RESOURCE];
    name_resource(object, resource);
    ompi_comm_set_hint(comm, RESOURCE_KEY, resource);
    if (info)
        ompi_info_set(info, RESOURCE_KEY, resource);
}

/* Descends from the whole node until a level divides the processes. Either all of them find that a level
 * does not, or none does, so they stop together. */
static int split_unguided(struct ompi_comm *parent, int key, struct ompi_info *info,
                          struct ompi_comm **created)
{
    hwloc_topology_t topology;
    OPAL_TRY(opal_topology(&topology));
    for (int depth = 0;; depth++) {
        hwloc_obj_t object = depth ? enclosing_object(topology, depth) : hwloc_get_root_obj(topology);
        OPAL_TRY(
            ompi_comm_split(parent, depth ? object_color(parent, object) : node_color(parent), key, created));
        struct ompi_comm *comm = *created;
        if (!comm)
            return MPI_SUCCESS;
        if (comm->local.group->size < parent->local.group->size ||
            comm->remote.group->size < parent->remote.group->size) {
            name_level(object, comm, info);
            return MPI_SUCCESS;
        }
        ompi_comm_release(comm);
    }
}

static int comm_split_type(MPI_Comm handle, int split_type, int key, MPI_Info info_handle, MPI_Comm *newcomm)
{
    struct ompi_comm *parent, *comm;
    struct ompi_info *info;
    OPAL_TRY(ompi_comm_clear_result("newcomm", newcomm));
    OPAL_TRY(ompi_comm_get("comm", handle, &parent));
    OPAL_TRY(ompi_info_get_hints("info", info_handle, &info));
    switch (split_type) {
    case MPI_UNDEFINED:
        OPAL_TRY(ompi_comm_split(parent, MPI_UNDEFINED, key, &comm));
        break;
    case MPI_COMM_TYPE_SHARED:
        OPAL_TRY(ompi_comm_split(parent, node_color(parent), key, &comm));
        break;
    case MPI_COMM_TYPE_HW_GUIDED:
    case MPI_COMM_TYPE_RESOURCE_GUIDED:
        OPAL_TRY(split_guided(parent, split_type, key, info, &comm));
        break;
    case MPI_COMM_TYPE_HW_UNGUIDED:
        OPAL_TRY(split_unguided(parent, key, info_handle == MPI_INFO_ENV ? NULL : info, &comm));
        break;
    default:
        return OPAL_ERROR(MPI_ERR_ARG, "split_type is %d, which is not an MPI_COMM_TYPE_ constant",
                          split_type);
    }
    if (comm)
        ompi_comm_set_hints(comm, info);
    *newcomm = ompi_comm_handle(comm);
    return MPI_SUCCESS;
}

OMPI_API(Comm_split_type, MPI_Comm comm, int split_type, int key, MPI_Info info, MPI_Comm *newcomm)
{
    return OMPI_CALL(comm, comm_split_type(comm, split_type, key, info, newcomm));
}

/* Each kind of resource is a key, whose value says whether this process is confined to one of them. */
static int get_hw_resource_info(MPI_Info *handle)
{
    hwloc_topology_t topology;
    OPAL_TRY(ompi_check_pointer("hw_info", handle));
    OPAL_TRY(opal_topology(&topology));
    struct ompi_info *info = ompi_info_copy(NULL);
    for (int level = 0, levels = hwloc_topology_get_depth(topology); level <= levels; level++) {
        int depth = level < levels ? level : HWLOC_TYPE_DEPTH_NUMANODE;
        char resource[LONGEST_RESOURCE];
        name_resource(hwloc_get_obj_by_depth(topology, depth, 0), resource);
        ompi_info_set(info, resource, enclosing_object(topology, depth) ? "true" : "false");
    }
    *handle = ompi_info_handle(info);
    return MPI_SUCCESS;
}

OMPI_API(Get_hw_resource_info, MPI_Info *hw_info)
{
    return OMPI_CALL(MPI_COMM_SELF, get_hw_resource_info(hw_info));
}
