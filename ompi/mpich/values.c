/* Values that no table translates, and the calls and variables whose answers depend on the ABI. */
#include "ompi/mpich/mpich.h"

#include <err.h>

/* ---- Error codes ---- */

/* The user's codes follow MPI_ERR_LASTCODE. The two ranges trade places, so that any int comes back. */
static int trade_added_codes(int code)
{
    enum { RANGE = 1 << 24, DISTANCE = MPICH_ERR_LASTCODE - MPI_ERR_LASTCODE };
    if (code >= MPI_ERR_LASTCODE && code < MPI_ERR_LASTCODE + RANGE)
        return code + DISTANCE;
    return code >= MPICH_ERR_LASTCODE && code < MPICH_ERR_LASTCODE + RANGE ? code - DISTANCE : code;
}

int mpich_code_in(int code)
{
    return trade_added_codes(mpich_class_in(code));
}

int mpich_failure_out(int code)
{
    return mpich_class_out(trade_added_codes(code));
}

/* ---- Statuses. Fortran's are laid out as C's. ---- */

MPI_Status mpich_status_in(const struct mpich_status *theirs)
{
    MPI_Status ours = {.MPI_ERROR = mpich_code_in(theirs->error)};
    uint64_t high = theirs->high_bytes_and_cancelled;
    ompi_status_set(&ours, mpich_rank_in(theirs->source), mpich_tag_in(theirs->tag),
                    high >> 1 << 32 | theirs->low_bytes, high & 1);
    return ours;
}

static int copy_status(const struct mpich_status *from, struct mpich_status *to)
{
    if (!mpich_is_status(from) || !mpich_is_status(to)) /* the core says which */
        return mpich_code_out(mpich_core.Status_c2f(mpich_is_status(from) ? &(MPI_Status){0} : NULL, NULL));
    *to = *from;
    return MPI_SUCCESS;
}

#define COPY_STATUS(name) \
    MPICH_API(name, const struct mpich_status *from, struct mpich_status *to) \
    { \
        return copy_status(from, to); \
    }

COPY_STATUS(Status_c2f)
COPY_STATUS(Status_f2c)
COPY_STATUS(Status_c2f08)
COPY_STATUS(Status_f082c)
COPY_STATUS(Status_f2f08)
COPY_STATUS(Status_f082f)

/* ---- Results that are pointers, or strings with less room ---- */

void mpich_address_out(void *buffer_addr)
{
    void **address = buffer_addr;
    if (*address == MPI_BUFFER_AUTOMATIC)
        *address = (void *)MPICH_BUFFER_AUTOMATIC;
}

/* A predefined attribute is the address of an int. */
void mpich_attribute_out(int keyval, void *attribute_val, int found)
{
    static const int negatives[] = {0, -1, -2, -3}, positives[] = {0, 1, 2, 3, 4};
    static _Atomic int last_used_code;
    const int **value = attribute_val;
    switch (found ? mpich_keyval_in(keyval) : MPI_KEYVAL_INVALID) {
    case MPI_HOST:
    case MPI_IO:
        *value = **value < 0 ? &negatives[-mpich_rank_out(**value)] : *value;
        break;
    case MPI_WIN_CREATE_FLAVOR:
        *value = &positives[mpich_flavor_out(**value)];
        break;
    case MPI_WIN_MODEL:
        *value = &positives[mpich_model_out(**value)];
        break;
    case MPI_LASTUSEDCODE:
        last_used_code = mpich_code_out(**value);
        *value = (const int *)&last_used_code;
    }
}

static int port_out(int error, const char *ours, char *port_name)
{
    if (error || !port_name)
        return mpich_code_out(error);
    if (strlen(ours) < MPICH_MAX_PORT_NAME) {
        memcpy(port_name, ours, strlen(ours) + 1);
        return MPI_SUCCESS;
    }
    warnx("tern: port %s is longer than the %d characters that MPICH's ABI allows", ours,
          MPICH_MAX_PORT_NAME - 1);
    mpich_core.Comm_call_errhandler(MPI_COMM_SELF, MPI_ERR_PORT);
    return mpich_code_out(MPI_ERR_PORT);
}

MPICH_API(Open_port, int info, char *port_name)
{
    char ours[MPI_MAX_PORT_NAME];
    return port_out(mpich_core.Open_port(mpich_Info_in(info), port_name ? ours : NULL), ours, port_name);
}

MPICH_API(Lookup_name, const char *service_name, int info, char *port_name)
{
    char ours[MPI_MAX_PORT_NAME];
    return port_out(mpich_core.Lookup_name(service_name, mpich_Info_in(info), port_name ? ours : NULL), ours,
                    port_name);
}

static_assert(HOST_NAME_MAX < MPICH_MAX_PROCESSOR_NAME, "the processor's name fits");

/* ---- Files as integers, of which 0 is the null handle ---- */

#define FILE_CONVERSIONS(to, from) \
    MPICH_API(File_##to, MPI_File file) \
    { \
        return file ? mpich_core.File_toint(file) : 0; \
    } \
    MPICH_DEFINE(cold, MPI_File, MPI_, File_##from, int file) \
    { \
        return mpich_core.File_fromint(file); \
    }

FILE_CONVERSIONS(c2f, f2c)
FILE_CONVERSIONS(toint, fromint)

/* ---- Questions ---- */

/* The standard's answer for a library with another ABI. */
MPICH_API(Abi_get_version, int *abi_major, int *abi_minor)
{
    int error = mpich_core.Abi_get_version(abi_major, abi_minor);
    if (!error)
        *abi_major = *abi_minor = -1;
    return mpich_code_out(error);
}

MPICH_API(Pcontrol, const int level, ...)
{
    return mpich_core.Pcontrol(level);
}

/* MPICH's programs ask these before they pass a device buffer. */
MPICH_DEFINE(cold, int, MPIX_, Query_cuda_support, void)
{
    return mpich_core.Query_cuda_support();
}

MPICH_DEFINE(cold, int, MPIX_, Query_hip_support, void)
{
    return false;
}

MPICH_DEFINE(cold, int, MPIX_, Query_ze_support, void)
{
    return false;
}

MPICH_DEFINE(cold, int, MPIX_, GPU_query_support, int kind, int *flag)
{
    enum { CUDA = 0 };
    *flag = kind == CUDA && mpich_core.Query_cuda_support();
    return MPI_SUCCESS;
}

/* ---- Constants that MPICH has as variables, so that they can simply hold the core's values ---- */

#define VARIABLE(name, value) OPAL_EXPORT const void *mpich_##name __asm__("MPI_" #name) = (value)

VARIABLE(UNWEIGHTED, MPI_UNWEIGHTED);
VARIABLE(WEIGHTS_EMPTY, MPI_WEIGHTS_EMPTY);
VARIABLE(T_PVAR_ALL_HANDLES, MPI_T_PVAR_ALL_HANDLES);
VARIABLE(F_STATUS_IGNORE, NULL);
VARIABLE(F_STATUSES_IGNORE, NULL);
VARIABLE(F08_STATUS_IGNORE, NULL);
VARIABLE(F08_STATUSES_IGNORE, NULL);
