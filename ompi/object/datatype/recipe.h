/* How a constructor's arguments are checked, remembered for MPI_Type_get_contents and made into a type. */
#pragma once

#include "ompi/object/datatype/type.h"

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

/* The arrays that MPI_Type_get_contents_c fills. */
enum ompi_recipe_list {
    OMPI_LIST_INTEGERS,
    OMPI_LIST_ADDRESSES,
    OMPI_LIST_LARGE_COUNTS,
    OMPI_LIST_DATATYPES,
    OMPI_LISTS
};

/* The size of an entry in a list of numbers. */
static inline size_t ompi_recipe_width(enum ompi_recipe_list list)
{
    return list == OMPI_LIST_INTEGERS    ? sizeof(int)
           : list == OMPI_LIST_ADDRESSES ? sizeof(MPI_Aint)
                                         : sizeof(MPI_Count);
}

/* The datatypes themselves are the members of the type's signature. */
struct ompi_recipe {
    int combiner;
    MPI_Count lengths[OMPI_LISTS];
    char *lists[OMPI_LIST_DATATYPES]; /* of numbers; they follow the arguments */
    ompi_layout_fn *lay_out;
    struct ompi_argument arguments[]; /* as in the call, but their values lie in the lists */
};

/* Whether the combiner is that of a Fortran kind, which is predefined but has a recipe. */
bool ompi_combiner_is_fortran_kind(int combiner);

/* Checks the call, and gives the user a new type. */
int ompi_type_construct(const struct ompi_constructor *call, ompi_layout_fn *lay_out);
/* The layout that a derived type would have if it had been made from `types` instead. */
int ompi_type_replay(const struct ompi_type *type, const MPI_Datatype *types, struct datatype *layout);
/* The same from its own members, which must be compiled. */
int ompi_type_lay_out(const struct ompi_type *type, struct datatype *layout);
/* The displacements of a struct's members, or NULL for any other type. */
const struct ompi_argument *ompi_type_displacements(const struct ompi_type *type);

/* ---- compile.c ---- */

/* Whether a type that is made from this one should start as an outline. */
bool ompi_type_is_costly_to_copy(const struct ompi_type *type);
/* Makes a type an outline again if only other types need it, and one of those has its data compiled in. */
void ompi_type_shed_layout(struct ompi_type *type);

/* A zeroed, uncommitted type with one handle. */
struct ompi_type *ompi_type_create(void);
