/* How many ranks there are, and which CPUs each may use. Mapping deals the ranks to the objects of
 * one level of the topology; binding divides each object among the ranks that it got. Only the
 * CPUs that mpirun itself may use are counted. */
#include "opal/error.h"
#include "opal/topology.h"
#include "tools/mpirun/job.h"

/* The CPUs of each object of a level, in the topology's order. */
struct parts {
    hwloc_cpuset_t *sets;
    int count;
};

/* A level that the machine lacks counts as the nearest that every machine has. */
static struct parts parts_of(hwloc_topology_t topology, hwloc_const_cpuset_t whole, hwloc_obj_type_t level)
{
    if (hwloc_get_nbobjs_by_type(topology, level) <= 0)
        level = level == HWLOC_OBJ_CORE ? HWLOC_OBJ_PU : HWLOC_OBJ_MACHINE;
    struct parts parts = {
        .sets = opal_alloc_zeroed(hwloc_get_nbobjs_by_type(topology, level), sizeof(hwloc_cpuset_t))};
    hwloc_cpuset_t left = hwloc_bitmap_dup(whole); /* two kinds of memory may share their CPUs */
    for (hwloc_obj_t object = NULL; (object = hwloc_get_next_obj_by_type(topology, level, object));) {
        if (!hwloc_bitmap_intersects(object->cpuset, left))
            continue;
        hwloc_cpuset_t set = parts.sets[parts.count++] = hwloc_bitmap_alloc();
        hwloc_bitmap_and(set, object->cpuset, left);
        hwloc_bitmap_andnot(left, left, set);
    }
    hwloc_bitmap_free(left);
    assert(parts.count > 0);
    return parts;
}

static void parts_free(struct parts parts)
{
    for (int i = 0; i < parts.count; i++)
        hwloc_bitmap_free(parts.sets[i]);
    free(parts.sets);
}

/* The number of ranks that the options other than -n suggest, or else one per core. */
static int64_t count_slots(const struct options *options, int cores, int objects)
{
    const struct hosts *hosts = &options->hosts;
    if (options->mapping.ranks_per_object)
        return (int64_t)options->mapping.ranks_per_object * objects;
    if (hosts->count && hosts->list[0]->slots)
        return hosts_capacity(hosts, options->ranks_per_node);
    if (options->ranks_per_node)
        return options->ranks_per_node;
    return OPAL_MAX(cores / OPAL_MAX(options->mapping.cpus_per_rank, 1), 1);
}

static int create_ranks(struct job *job, int64_t slots)
{
    struct options *options = &job->options;
    int size;
    OPAL_TRY(options_count_ranks(options, slots, &size));
    if (options->hosts.count)
        OPAL_TRY(hosts_deal(&options->hosts, size, 0, false));
    job->ranks = opal_alloc_zeroed(size, sizeof *job->ranks);
    for (int app = 0; app < options->app_count; app++)
        for (int i = 0; i < options->apps[app].ranks; i++)
            job->ranks[job->size++].app = app;
    job->universe_size = (int)OPAL_MIN(OPAL_MAX(size, slots), MAX_RANKS);
    return MPI_SUCCESS;
}

/* The CPUs of the `index`th of the `sharers` ranks in `object`, or NULL to leave it unbound. */
static hwloc_cpuset_t divide(const struct job *job, hwloc_const_cpuset_t object, int index, int sharers)
{
    const struct options *options = &job->options;
    bool explicit = options->binding.policy == BIND_LEVEL;
    int width = OPAL_MAX(options->mapping.cpus_per_rank, 1);
    int64_t needed = (int64_t)sharers * width;
    struct parts units = parts_of(job->topology, object, HWLOC_OBJ_CORE);
    if (explicit ? options->binding.level == HWLOC_OBJ_PU : needed > units.count) {
        parts_free(units);
        units = parts_of(job->topology, object, HWLOC_OBJ_PU);
    }
    int64_t first = (int64_t)index * width;
    if (!explicit && !options->mapping.cpus_per_rank) {
        /* Spreading the leftover units between the shares keeps the sockets evenly loaded. */
        width = units.count / sharers;
        first = (int64_t)index * units.count / sharers;
    }
    hwloc_cpuset_t cpus = explicit || needed <= units.count ? hwloc_bitmap_alloc() : NULL;
    for (int i = 0; cpus && i < OPAL_MIN(width, units.count); i++)
        hwloc_bitmap_or(cpus, cpus, units.sets[(first + i) % units.count]);
    parts_free(units);
    return cpus;
}

static void widen(hwloc_cpuset_t cpus, struct parts objects)
{
    for (int i = 0; i < objects.count; i++)
        if (hwloc_bitmap_intersects(cpus, objects.sets[i]))
            hwloc_bitmap_or(cpus, cpus, objects.sets[i]);
}

static void bind_ranks(struct job *job, hwloc_const_cpuset_t allowed, struct parts objects)
{
    const struct binding *binding = &job->options.binding;
    bool explicit = binding->policy == BIND_LEVEL;
    if (binding->policy == BIND_NONE || (!explicit && job->size > hwloc_bitmap_weight(allowed)))
        return;
    struct parts targets = parts_of(job->topology, allowed, explicit ? binding->level : HWLOC_OBJ_PU);
    int block = job->options.mapping.ranks_per_object;
    for (int rank = 0; rank < job->size; rank++) {
        int object = block ? rank / block : rank % objects.count;
        int index = block ? rank % block : rank / objects.count;
        int sharers = block ? block : (job->size - object + objects.count - 1) / objects.count;
        job->ranks[rank].cpus = divide(job, objects.sets[object], index, sharers);
        if (explicit)
            widen(job->ranks[rank].cpus, targets);
    }
    parts_free(targets);
}

static void report_bindings(const struct job *job)
{
    for (int rank = 0; rank < job->size; rank++) {
        char list[512] = "";
        if (job->ranks[rank].cpus)
            hwloc_bitmap_list_snprintf(list, sizeof list, job->ranks[rank].cpus);
        opal_warn("rank %d is %s%s", rank, *list ? "bound to CPUs " : "not bound", list);
    }
}

int placement_plan(struct job *job)
{
    OPAL_TRY(opal_topology(&job->topology));
    hwloc_const_cpuset_t machine = hwloc_topology_get_topology_cpuset(job->topology);
    hwloc_cpuset_t allowed = hwloc_bitmap_alloc();
    if (hwloc_get_cpubind(job->topology, allowed, HWLOC_CPUBIND_THREAD) != 0 ||
        !hwloc_bitmap_intersects(allowed, machine))
        hwloc_bitmap_fill(allowed);
    hwloc_bitmap_and(allowed, allowed, machine);

    /* A rank with several cores fits in no single one, so core:PE=N means consecutive cores. */
    const struct mapping *mapping = &job->options.mapping;
    bool spans = mapping->cpus_per_rank > 1 && !mapping->ranks_per_object &&
                 (mapping->level == HWLOC_OBJ_CORE || mapping->level == HWLOC_OBJ_PU);
    struct parts objects = parts_of(job->topology, allowed, spans ? HWLOC_OBJ_MACHINE : mapping->level);
    struct parts cores = parts_of(job->topology, allowed, HWLOC_OBJ_CORE);
    int result = create_ranks(job, count_slots(&job->options, cores.count, objects.count));
    if (result == MPI_SUCCESS)
        bind_ranks(job, allowed, objects);
    if (job->options.report_bindings)
        report_bindings(job);
    parts_free(cores);
    parts_free(objects);
    hwloc_bitmap_free(allowed);
    return result;
}
