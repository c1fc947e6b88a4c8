/* The checks of arguments that are not inline, and the names of objects. */
#include "ompi/base/argument.h"

#include <stdio.h>

int ompi_check_text(const char *argument, const char *text, size_t capacity, int error_class)
{
    if (!text)
        return OPAL_ERROR(error_class, "%s is NULL", argument);
    if (strnlen(text, capacity) == capacity)
        return OPAL_ERROR(error_class, "%s (\"%.20s...\") is longer than %zu characters", argument, text,
                          capacity - 1);
    return MPI_SUCCESS;
}

int ompi_check_rank(const char *argument, int rank, int size)
{
    if (rank >= 0 && rank < size)
        return MPI_SUCCESS;
    if (size == 0)
        return OPAL_ERROR(MPI_ERR_RANK, "%s is %d, but the group is empty", argument, rank);
    return OPAL_ERROR(MPI_ERR_RANK, "%s is %d, but the ranks are 0 to %d", argument, rank, size - 1);
}

int ompi_check_rank_at(const char *argument, const int *ranks, int index, int size)
{
    if (ranks[index] >= 0 && ranks[index] < size)
        return MPI_SUCCESS;
    char element[64];
    snprintf(element, sizeof element, "%s[%d]", argument, index);
    return ompi_check_rank(element, ranks[index], size);
}

int ompi_check_ranks(const char *argument, const int *ranks, int count, int size)
{
    if (count > 0)
        OPAL_TRY(ompi_check_pointer(argument, ranks));
    for (int i = 0; i < count; i++)
        OPAL_TRY(ompi_check_rank_at(argument, ranks, i, size));
    return MPI_SUCCESS;
}

int ompi_check_neighbors(const char *argument, const int *ranks, int count, int size)
{
    if (count > 0)
        OPAL_TRY(ompi_check_pointer(argument, ranks));
    for (int i = 0; i < count; i++)
        if (ranks[i] != MPI_PROC_NULL)
            OPAL_TRY(ompi_check_rank_at(argument, ranks, i, size));
    return MPI_SUCCESS;
}

int ompi_check_array(const char *argument, const void *array, const char *length_argument, int length)
{
    if (length < 0)
        return OPAL_ERROR(MPI_ERR_ARG, "%s is %d, but must not be negative", length_argument, length);
    return length > 0 ? ompi_check_pointer(argument, array) : MPI_SUCCESS;
}

int ompi_name_set(const char *argument, const char *text, char **name)
{
    OPAL_TRY(ompi_check_pointer(argument, text));
    int length = (int)strnlen(text, MPI_MAX_OBJECT_NAME - 1);
    while (length > 0 && text[length - 1] == ' ')
        length--;
    free(*name);
    *name = opal_format("%.*s", length, text);
    return MPI_SUCCESS;
}

int ompi_name_get(const char *argument, const char *name, char *text, int *resultlen)
{
    OPAL_TRY(ompi_check_pointer(argument, text));
    OPAL_TRY(ompi_check_pointer("resultlen", resultlen));
    *resultlen = (int)(stpcpy(text, name ?: "") - text);
    return MPI_SUCCESS;
}
