/* Checks of plain arguments, and ways to read and write them. `argument` is the standard's name for one. */
#pragma once

#include "opal/error.h"

#include <inttypes.h>

static inline int ompi_check_pointer(const char *argument, const void *pointer)
{
    return OPAL_LIKELY(pointer) ? MPI_SUCCESS : OPAL_ERROR(MPI_ERR_ARG, "%s is NULL", argument);
}

/* For a string that must fit `capacity` bytes. */
int ompi_check_text(const char *argument, const char *text, size_t capacity, int error_class);

static inline int ompi_check_count(const char *argument, MPI_Count count)
{
    if (OPAL_UNLIKELY(count < 0))
        return OPAL_ERROR(MPI_ERR_COUNT, "%s is %" PRId64 ", but must not be negative", argument, count);
    return MPI_SUCCESS;
}

/* Whether a buffer's check failed only because there is no memory or no datatype. Programs often make neither
 * for a neighbour that does not exist. */
static inline bool ompi_buffer_is_absent(int error, MPI_Datatype type)
{
    return error == MPI_ERR_BUFFER || (error == MPI_ERR_TYPE && type == MPI_DATATYPE_NULL);
}

/* Checks that an argument is one of `size` ranks. */
int ompi_check_rank(const char *argument, int rank, int size);
/* The same for one element of an array. */
int ompi_check_rank_at(const char *argument, const int *ranks, int index, int size);
/* The same for each of `count` elements of an array, which may be NULL if there are none. */
int ompi_check_ranks(const char *argument, const int *ranks, int count, int size);
/* The same for the neighbours in a topology, which may also be MPI_PROC_NULL. */
int ompi_check_neighbors(const char *argument, const int *ranks, int count, int size);
/* Checks the length of an array, and that the array exists unless it is empty. */
int ompi_check_array(const char *argument, const void *array, const char *length_argument, int length);

/* Checks an output argument, and stores `value` in it. */
static inline int ompi_give_int(const char *argument, int value, int *result)
{
    OPAL_TRY(ompi_check_pointer(argument, result));
    *result = value;
    return MPI_SUCCESS;
}

/* The name of an object is allocated, or NULL while it is empty. */
int ompi_name_set(const char *argument, const char *text, char **name);
int ompi_name_get(const char *argument, const char *name, char *text, int *resultlen);

/* An array of int, MPI_Aint or MPI_Count, so that one body serves a call and its _c twin. */
struct ompi_integers {
    const void *values;
    size_t width;
};

#define OMPI_INTEGERS(array) ((struct ompi_integers){(array), sizeof *(array)})

static inline MPI_Count ompi_integer_at(struct ompi_integers array, MPI_Count index)
{
    return array.width == sizeof(int) ? ((const int *)array.values)[index]
                                      : ((const MPI_Count *)array.values)[index];
}
