/* Questions about the library and the machine: versions, the host's name and the time. All are answered
 * before MPI_Init and after MPI_Finalize too. */
#include "config.h"
#include "ompi/api.h"
#include "ompi/object/info.h"

#include <float.h>
#include <sys/utsname.h>
#include <time.h>

/* The clock has no origin of the process's own, so that the ranks of a node agree on it. */
OMPI_API_RETURNING(double, Wtime, void)
{
    return (double)opal_now() * 1e-9;
}

OMPI_API_RETURNING(double, Wtick, void)
{
    struct timespec resolution;
    clock_getres(CLOCK_MONOTONIC, &resolution);
    /* After some months of uptime, a double is coarser than the clock. */
    double rounding = (double)opal_now() * 1e-9 * DBL_EPSILON;
    double tick = (double)resolution.tv_sec + (double)resolution.tv_nsec * 1e-9;
    return OPAL_MAX(tick, rounding);
}

static int get_version(int *version, int *subversion)
{
    OPAL_TRY(ompi_give_int("version", MPI_VERSION, version));
    return ompi_give_int("subversion", MPI_SUBVERSION, subversion);
}

OMPI_API(Get_version, int *version, int *subversion)
{
    return OMPI_CALL_ANYTIME(get_version(version, subversion));
}

static int abi_get_version(int *abi_major, int *abi_minor)
{
    OPAL_TRY(ompi_give_int("abi_major", MPI_ABI_VERSION, abi_major));
    return ompi_give_int("abi_minor", MPI_ABI_SUBVERSION, abi_minor);
}

OMPI_API(Abi_get_version, int *abi_major, int *abi_minor)
{
    return OMPI_CALL_ANYTIME(abi_get_version(abi_major, abi_minor));
}

static int abi_get_info(MPI_Info *handle)
{
    static_assert(sizeof(MPI_Aint) == 8 && sizeof(MPI_Count) == 8 && sizeof(MPI_Offset) == 8,
                  "as stated below");
    OPAL_TRY(ompi_check_pointer("info", handle));
    struct ompi_info *info = ompi_info_copy(NULL);
    ompi_info_set(info, "mpi_aint_size", "8");
    ompi_info_set(info, "mpi_count_size", "8");
    ompi_info_set(info, "mpi_offset_size", "8");
    *handle = ompi_info_handle(info);
    return MPI_SUCCESS;
}

OMPI_API(Abi_get_info, MPI_Info *info)
{
    return OMPI_CALL_ANYTIME(abi_get_info(info));
}

OMPI_API(Get_library_version, char *version, int *resultlen)
{
    return OMPI_CALL_ANYTIME(ompi_name_get("version", "Tern " PACKAGE_VERSION, version, resultlen));
}

OMPI_API(Get_processor_name, char *name, int *resultlen)
{
    struct utsname machine;
    uname(&machine);
    return OMPI_CALL_ANYTIME(ompi_name_get("name", machine.nodename, name, resultlen));
}

/* The standard gives this call no effect: it is there for profiling libraries to replace. */
OMPI_API(Pcontrol, const int level, ...)
{
    (void)level;
    return MPI_SUCCESS;
}
