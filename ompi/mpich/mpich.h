/* The library with MPICH's ABI. Each entry point translates its arguments, calls the core and translates
 * the results; generate.py writes nearly all of them. "In" is from MPICH's values to the standard's.
 *
 * The core checks the arguments. So a null pointer stays null, an invalid value stays invalid, and an
 * output that the core leaves alone is left alone here. */
#pragma once

#include "ompi/base/foreign.h"
#include "ompi/object/status.h"

#include "ompi/mpich/generated.h"

#include <limits.h>

/* Starts the definition of PMPI_name, and makes MPI_name a weak alias of it. In C they need other names,
 * because mpi.h declares these with the standard's types. */
#define MPICH_DEFINE(attribute, result, prefix, name, ...) \
    OPAL_EXPORT __attribute__((attribute)) result mpich_P##name(__VA_ARGS__) __asm__("P" #prefix #name); \
    OPAL_EXPORT __attribute__((attribute)) result mpich_##name(__VA_ARGS__) __asm__(#prefix #name) \
        __attribute__((weak, alias("P" #prefix #name))); \
    result mpich_P##name(__VA_ARGS__)
#define MPICH_API(name, ...) MPICH_DEFINE(cold, int, MPI_, name, __VA_ARGS__)

/* The core's entry points, and their names in the same order, each ended by a null character. */
OPAL_INTERNAL extern struct mpich_core mpich_core;
OPAL_INTERNAL extern const char mpich_core_names[];
OPAL_INTERNAL extern struct ompi_foreign *mpich_foreign;

/* Ends the process if memory runs out. */
void *mpich_resize(void *array, size_t count, size_t size);

/* ---- Handles. An object's is the core's number for it, under two bits that no predefined one has. ---- */

#define MPICH_OBJECT_BITS 0xc0000000U

/* Indexed by the standard's handle. */
OPAL_INTERNAL extern const int mpich_predefined[];

static inline bool mpich_is_object(int handle)
{
    return (unsigned)handle >= MPICH_OBJECT_BITS;
}

/* The core numbers all kinds of object alike. */
static inline void *mpich_object_in(int handle)
{
    return mpich_core.Request_fromint((int)((unsigned)handle - MPICH_OBJECT_BITS));
}

static inline int mpich_handle_out(void *handle)
{
    return ompi_is_predefined(handle) ? mpich_predefined[(uintptr_t)handle]
                                      : (int)((unsigned)mpich_core.Request_toint(handle) + MPICH_OBJECT_BITS);
}

/* A file is a pointer in both ABIs. */
static inline MPI_File mpich_File_in(MPI_File file)
{
    return file ? file : MPI_FILE_NULL;
}

static inline MPI_File mpich_File_out(MPI_File file)
{
    return file == MPI_FILE_NULL ? NULL : file;
}

static inline struct ompi_shape mpich_shape(int comm)
{
    return mpich_foreign->shape_of(mpich_Comm_in(comm));
}

/* ---- Values ---- */

/* What an output holds until the core writes it. */
#define MPICH_UNSET INT_MIN

int mpich_code_in(int code);
int mpich_failure_out(int code);

static inline int mpich_code_out(int code)
{
    return OPAL_LIKELY(code == MPI_SUCCESS) ? code : mpich_failure_out(code);
}

/* MPI_IN_PLACE and MPI_BUFFER_AUTOMATIC differ in sign. */
static inline void *mpich_address_in(const void *address)
{
    return (void *)((uintptr_t)address >= (uintptr_t)MPICH_BUFFER_AUTOMATIC ? -(uintptr_t)address
                                                                            : (uintptr_t)address);
}

static inline MPI_Offset mpich_displacement_in(MPI_Offset value)
{
    return value == MPICH_DISPLACEMENT_CURRENT ? MPI_DISPLACEMENT_CURRENT
           : value == MPI_DISPLACEMENT_CURRENT ? MPICH_DISPLACEMENT_CURRENT
                                               : value;
}

/* These translate in place what a call has just written. */
void mpich_address_out(void *buffer_addr);
void mpich_attribute_out(int keyval, void *attribute_val, int found);
void mpich_contents_out(int datatype, int *integers);

/* ---- Statuses ---- */

struct mpich_status {
    uint32_t low_bytes;
    uint32_t high_bytes_and_cancelled; /* the flag is the lowest bit */
    int source, tag, error;
};

#define MPICH_UNSET_STATUS ((MPI_Status){.MPI_SOURCE = MPICH_UNSET, .MPI_ERROR = MPICH_UNSET})

static inline bool mpich_is_status(const struct mpich_status *status)
{
    return (uintptr_t)status > MPICH_STATUS_IGNORE;
}

MPI_Status mpich_status_in(const struct mpich_status *theirs);

/* The core writes the error by itself, and the other fields together. */
static inline void mpich_status_out(const MPI_Status *ours, struct mpich_status *theirs)
{
    if (ours->MPI_ERROR != MPICH_UNSET)
        theirs->error = mpich_code_out(ours->MPI_ERROR);
    if (ours->MPI_SOURCE == MPICH_UNSET)
        return;
    uint64_t bytes = (uint64_t)ompi_status_bytes(ours);
    theirs->low_bytes = (uint32_t)bytes;
    theirs->high_bytes_and_cancelled =
        (uint32_t)(bytes >> 32 << 1) | (ours->MPI_internal[OMPI_STATUS_CANCELLED] & 1);
    theirs->source = mpich_rank_out(ours->MPI_SOURCE);
    theirs->tag = mpich_tag_out(ours->MPI_TAG);
}

/* ---- Arrays ---- */

/* 0 if the counts are missing, negative or too large, which the core reports. */
static inline MPI_Count mpich_sum(const int *counts, int length)
{
    MPI_Count sum = 0;
    for (int i = 0; counts && i < length; i++) {
        if (counts[i] < 0)
            return 0;
        sum += counts[i];
    }
    return sum <= INT_MAX ? sum : 0;
}

/* Holds a short array on the stack. */
struct mpich_room {
    _Alignas(max_align_t) char bytes[2048];
};

static inline void *mpich_room_take(struct mpich_room *room, MPI_Count count, size_t size)
{
    return count <= (MPI_Count)(sizeof *room / size) ? room : mpich_resize(NULL, (size_t)count, size);
}

static inline void mpich_room_give(struct mpich_room *room, void *array)
{
    if (array != room)
        free(array);
}

/* ---- The core's way to the user's functions: see struct ompi_foreign ---- */

void mpich_call_reduction(void (*function)(void), void *in, void *inout, void *length, MPI_Datatype type);
int mpich_call_errhandler(void (*function)(void), enum ompi_kind kind, void *handle, int code);
