/* Results whose width depends on the form of the call. */
#pragma once

#include "ompi/api.h"

#include <limits.h>

/* Where a result goes: an int, an MPI_Aint or an MPI_Count. */
struct ompi_output {
    const char *name;
    void *address;
    size_t width;
};

#define OMPI_OUTPUT(pointer) ((struct ompi_output){#pointer, (pointer), sizeof *(pointer)})

/* An int that cannot hold the value gets MPI_UNDEFINED, as the standard says of sizes and counts. */
static inline int ompi_output_set(struct ompi_output output, MPI_Count value)
{
    OPAL_TRY(ompi_check_pointer(output.name, output.address));
    if (output.width == sizeof(int))
        *(int *)output.address = value <= INT_MAX ? (int)value : MPI_UNDEFINED;
    else
        *(MPI_Count *)output.address = value;
    return MPI_SUCCESS;
}
