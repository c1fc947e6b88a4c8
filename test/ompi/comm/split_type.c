/* MPI_Comm_split_type on one node. hwloc is told that two of the real CPUs are cores in different NUMA
 * nodes of one package, and the ranks bind themselves to one CPU or to both. */
// run: -n 4 --host localhost --bind-to none
#include "test/ompi/comm/members.h"

#include <dirent.h>
#include <sched.h>

#define RESOURCE "mpi_hw_resource_type"

static int rank, cpus[2];

static bool describe_machine(void)
{
    cpu_set_t allowed;
    int found = 0;
    CHECK_EQUAL(sched_getaffinity(0, sizeof allowed, &allowed), 0);
    for (int cpu = 0; cpu < CPU_SETSIZE && found < 2; cpu++)
        if (CPU_ISSET(cpu, &allowed))
            cpus[found++] = cpu;
    if (found < 2)
        return false;
    char machine[100];
    snprintf(machine, sizeof machine, "package:1 numanode:2 core:2 pu:1(indexes=%d,%d,%d,%d)", cpus[0],
             cpus[1] + 1, cpus[1], cpus[1] + 2);
    setenv("HWLOC_SYNTHETIC", machine, true);
    setenv("HWLOC_THISSYSTEM", "1", true);
    return true;
}

/* A process is bound where any of its threads is, the launcher's client included. */
static void bind_to(int first, int last)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(cpus[first], &set);
    CPU_SET(cpus[last], &set);
    DIR *threads = opendir("/proc/self/task");
    CHECK(threads);
    for (struct dirent *entry; (entry = readdir(threads));)
        if (entry->d_name[0] != '.')
            CHECK_EQUAL(sched_setaffinity((pid_t)strtol(entry->d_name, NULL, 10), sizeof set, &set), 0);
    closedir(threads);
}

static MPI_Comm split(MPI_Comm parent, int type, const char *key, const char *value)
{
    MPI_Comm comm;
    MPI_Info info = info_of(key, value);
    MPI_Comm_split_type(parent, type, 0, info, &comm);
    MPI_Info_free(&info);
    return comm;
}

static MPI_Comm guided(const char *resource)
{
    return split(MPI_COMM_WORLD, MPI_COMM_TYPE_HW_GUIDED, RESOURCE, resource);
}

static void test_shared(void)
{
    MPI_Comm comm, world = MPI_COMM_WORLD;
    MPI_Comm_split_type(world, MPI_COMM_TYPE_SHARED, -rank, MPI_INFO_NULL, &comm);
    check_and_free(comm, every(3, -1));
    comm = split(world, rank ? MPI_COMM_TYPE_SHARED : MPI_UNDEFINED, "mpi_assert_no_any_source", "true");
    CHECK_EQUAL(comm == MPI_COMM_NULL, rank == 0);
    if (rank) {
        check_hint(comm, "mpi_assert_no_any_source", "true");
        check_and_free(comm, every(1, 1));
    }
    check_and_free(guided("mpi_shared_memory"), every(0, 1));
}

static void test_process_sets(void)
{
    MPI_Comm comm, world = MPI_COMM_WORLD;
    check_and_free(split(world, MPI_COMM_TYPE_RESOURCE_GUIDED, "mpi_pset_name", "mpi://WORLD"), every(0, 1));
    check_and_free(split(world, MPI_COMM_TYPE_RESOURCE_GUIDED, "mpi_pset_name", "mpi://SELF"), only(rank));
    CHECK(split(world, MPI_COMM_TYPE_RESOURCE_GUIDED, "mpi_pset_name", "app://ocean") == MPI_COMM_NULL);
    MPI_Info both = info_of("mpi_pset_name", "mpi://SELF");
    MPI_Info_set(both, RESOURCE, "hwloc://Core");
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_Comm_split_type(MPI_COMM_SELF, MPI_COMM_TYPE_RESOURCE_GUIDED, 0, both, &comm),
                MPI_ERR_INFO, "info has both");
    MPI_Info_free(&both);
}

static void test_guided(void)
{
    MPI_Comm comm;
    bind_to(rank % 2, rank % 2);
    check_and_free(guided("hwloc://Machine"), every(0, 1));
    check_and_free(guided("hwloc://Package"), every(0, 1));
    check_and_free(guided("hwloc://NUMANode"), every(rank % 2, 2));
    check_and_free(guided("core"), every(rank % 2, 2));
    comm = split(MPI_COMM_WORLD, MPI_COMM_TYPE_RESOURCE_GUIDED, RESOURCE, "hwloc://PU");
    check_hint(comm, RESOURCE, "hwloc://PU");
    check_and_free(comm, every(rank % 2, 2));
    CHECK(guided("hwloc://L3Cache") == MPI_COMM_NULL);
    CHECK(guided("teapot") == MPI_COMM_NULL);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_HW_GUIDED, 0, MPI_INFO_NULL, &comm);
    CHECK(comm == MPI_COMM_NULL);

    bind_to(rank == 0 ? 0 : 1, 1);
    check_and_free(guided("hwloc://Package"), every(0, 1));
    comm = guided("hwloc://Core");
    CHECK_EQUAL(comm == MPI_COMM_NULL, rank == 0);
    if (rank)
        check_and_free(comm, every(1, 1));
}

static void test_resource_info(int last_cpu)
{
    MPI_Info info;
    bind_to(0, last_cpu);
    MPI_Get_hw_resource_info(&info);
    check_info(info, "hwloc://Package", "true");
    check_info(info, "hwloc://NUMANode", last_cpu ? "false" : "true");
    check_info(info, "hwloc://Core", last_cpu ? "false" : "true");
    check_info(info, "hwloc://L3Cache", NULL);
    MPI_Info_free(&info);
}

static MPI_Comm unguided(MPI_Comm parent, const char *expected_level)
{
    MPI_Comm comm;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Comm_split_type(parent, MPI_COMM_TYPE_HW_UNGUIDED, 0, info, &comm);
    check_info(info, RESOURCE, expected_level);
    CHECK_EQUAL(comm == MPI_COMM_NULL, !expected_level);
    MPI_Info_free(&info);
    return comm;
}

static void test_unguided(void)
{
    bind_to(rank % 2, rank % 2);
    MPI_Comm comm = unguided(MPI_COMM_WORLD, "hwloc://NUMANode");
    check_hint(comm, RESOURCE, "hwloc://NUMANode");
    unguided(comm, NULL);
    check_and_free(comm, every(rank % 2, 2));

    if (rank == 0)
        MPI_Comm_split_type(MPI_COMM_WORLD, MPI_UNDEFINED, 0, MPI_INFO_NULL, &comm);
    else
        check_and_free(unguided(MPI_COMM_WORLD, "hwloc://Machine"), every(1, 1));
    bind_to(0, 1);
    unguided(MPI_COMM_WORLD, NULL);
}

int main(void)
{
    bool described = describe_machine();
    MPI_Init(NULL, NULL);
    rank = rank_in(MPI_COMM_WORLD);
    test_shared();
    test_process_sets();
    if (!described)
        test_skip("hardware levels need two CPUs");
    test_guided();
    test_unguided();
    test_resource_info(0);
    test_resource_info(1);
    return MPI_Finalize();
}
