/* What the constructors' entry points share. */
#pragma once

#include "ompi/api.h"
#include "ompi/object/datatype/recipe.h"

/* The layout function of MPI_Type_dup. */
int ompi_layout_copy(const struct ompi_constructor *call, struct datatype *layout);

/* The body of a constructor's entry point, whose parameters include `newtype`. */
#define OMPI_CONSTRUCT(combiner, large, types, lay_out, ...) \
    OMPI_CALL(MPI_COMM_SELF, \
              ompi_type_construct(&(struct ompi_constructor){(combiner), (large), \
                                                             (struct ompi_argument[]){__VA_ARGS__, {0}}, \
                                                             (types), newtype, false}, \
                                  (lay_out)))
