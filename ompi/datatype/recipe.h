/* How a constructor's arguments are checked, remembered for MPI_Type_get_contents and made into a type. */
#pragma once

#include "ompi/datatype/type.h"

/* What an argument means, which decides its check and the array that MPI_Type_get_contents returns it
 * in. A _c constructor's arguments are all large counts, apart from those that are always int. */
enum ompi_role {
    OMPI_ALWAYS_INT,
    OMPI_COUNT,  /* negative is MPI_ERR_COUNT */
    OMPI_LENGTH, /* negative is MPI_ERR_ARG */
    OMPI_INDEX,  /* a displacement in elements */
    OMPI_ADDRESS /* a displacement in bytes */
};

struct ompi_argument {
    const char *name;
    enum ompi_role role;
    struct ompi_integers values;
    MPI_Count length;
    bool is_array;
};

/* These take the name from the entry point's parameter. */
#define OMPI_ONE(role, value) \
    { \
#value, (role), {&(value), sizeof(value) }, 1, false \
    }
#define OMPI_MANY(role, array, length) \
    { \
#array, (role), {(array), sizeof *(array) }, (length), true \
    }

/* A call of a constructor. */
struct ompi_constructor {
    int combiner;
    bool large;
    /* In the order of the signature, ended by one without a name. An array comes after its length. */
    const struct ompi_argument *arguments;
    const MPI_Datatype *types; /* one, or for a struct as many as the first argument says */
    MPI_Datatype *newtype;
    bool outline; /* only the size and the bounds are wanted: see compile.c */
};

static inline MPI_Count ompi_argument_at(const struct ompi_argument *argument, MPI_Count index)
{
    return ompi_integer_at(argument->values, argument->is_array ? index : 0);
}

/* Compiles the layout of a call whose arguments have passed the checks of their roles. */
typedef int ompi_layout_fn(const struct ompi_constructor *call, struct datatype *layout);

/* Checks the call, and gives the user a new type. */
int ompi_type_construct(const struct ompi_constructor *call, ompi_layout_fn *lay_out);
/* The layout that a derived type would have if it had been made from `types` instead. */
int ompi_type_replay(const struct ompi_type *type, const MPI_Datatype *types, struct datatype *layout);
/* The same from its own members, which must be compiled. */
int ompi_type_lay_out(const struct ompi_type *type, struct datatype *layout);
/* The displacements of a struct's members, or NULL for any other type. */
const struct ompi_argument *ompi_type_displacements(const struct ompi_type *type);
/* The layout function of MPI_Type_dup. */
int ompi_layout_copy(const struct ompi_constructor *call, struct datatype *layout);

/* The body of a constructor's entry point, whose parameters include `newtype`. */
#define OMPI_CONSTRUCT(combiner, large, types, lay_out, ...) \
    OMPI_CALL(MPI_COMM_SELF, \
              ompi_type_construct(&(struct ompi_constructor){(combiner), (large), \
                                                             (struct ompi_argument[]){__VA_ARGS__, {0}}, \
                                                             (types), newtype, false}, \
                                  (lay_out)))

/* ---- compile.c ---- */

/* Whether a type that is made from this one should start as an outline. */
bool ompi_type_is_costly_to_copy(const struct ompi_type *type);
/* Makes a type an outline again if only other types need it, and one of those has its data compiled in. */
void ompi_type_shed_layout(struct ompi_type *type);

/* A zeroed, uncommitted type with one handle. */
struct ompi_type *ompi_type_create(void);
