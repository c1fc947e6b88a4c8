/* The calls that choose a predefined type by its properties. */
#include "ompi/api.h"
#include "ompi/datatype/construct.h"

#include <float.h>

/* ---- Fortran kinds: unnamed predefined types, one for each combiner and arguments ---- */

/* From the smallest, with the decimal precision and exponent range that each can hold. */
static const struct kind_row {
    int combiner, precision, range;
    MPI_Datatype handle;
} kinds[] = {
    {MPI_COMBINER_F90_INTEGER, 0, 2, MPI_INTEGER1},
    {MPI_COMBINER_F90_INTEGER, 0, 4, MPI_INTEGER2},
    {MPI_COMBINER_F90_INTEGER, 0, 9, MPI_INTEGER4},
    {MPI_COMBINER_F90_INTEGER, 0, 18, MPI_INTEGER8},
    {MPI_COMBINER_F90_INTEGER, 0, 38, MPI_INTEGER16},
    {MPI_COMBINER_F90_REAL, 6, 37, MPI_REAL4},
    {MPI_COMBINER_F90_REAL, 15, 307, MPI_REAL8},
    {MPI_COMBINER_F90_REAL, LDBL_DIG, -LDBL_MIN_10_EXP, MPI_LONG_DOUBLE},
    {MPI_COMBINER_F90_REAL, 33, 4931, MPI_REAL16},
    {MPI_COMBINER_F90_COMPLEX, 6, 37, MPI_COMPLEX8},
    {MPI_COMBINER_F90_COMPLEX, 15, 307, MPI_COMPLEX16},
    {MPI_COMBINER_F90_COMPLEX, LDBL_DIG, -LDBL_MIN_10_EXP, MPI_C_LONG_DOUBLE_COMPLEX},
    {MPI_COMBINER_F90_COMPLEX, 33, 4931, MPI_COMPLEX32},
};

/* The kinds that have been asked for: the same question must get the same handle. */
static struct known_kind {
    struct known_kind *next;
    int combiner, p, r;
    MPI_Datatype handle;
} * known_kinds;

static int create_kind(const struct kind_row *kind, int p, int r, MPI_Datatype *newtype)
{
    struct ompi_argument arguments[] = {OMPI_ONE(OMPI_ALWAYS_INT, p), OMPI_ONE(OMPI_ALWAYS_INT, r), {0}};
    struct ompi_constructor call = {kind->combiner, false, arguments, &kind->handle, newtype, false};
    if (kind->combiner == MPI_COMBINER_F90_INTEGER)
        call.arguments++;
    OPAL_TRY(ompi_type_construct(&call, ompi_layout_copy));
    struct ompi_type *type = ompi_type_find(*newtype);
    type->committed = true;
    type->handles = 0;
    struct known_kind *known = opal_alloc(sizeof *known);
    *known = (struct known_kind){known_kinds, kind->combiner, p, r, *newtype};
    known_kinds = known;
    return MPI_SUCCESS;
}

/* MPI_UNDEFINED is negative, so as p or r it asks for nothing. */
static int get_kind(int combiner, int p, int r, MPI_Datatype *newtype)
{
    OPAL_TRY(ompi_check_pointer("newtype", newtype));
    for (const struct known_kind *known = known_kinds; known; known = known->next)
        if (known->combiner == combiner && known->p == p && known->r == r) {
            *newtype = known->handle;
            return MPI_SUCCESS;
        }
    bool is_specified = p != MPI_UNDEFINED || r != MPI_UNDEFINED;
    for (size_t i = 0; is_specified && i < OPAL_COUNT_OF(kinds); i++)
        if (kinds[i].combiner == combiner && p <= kinds[i].precision && r <= kinds[i].range)
            return create_kind(&kinds[i], p, r, newtype);
    if (combiner == MPI_COMBINER_F90_INTEGER)
        return OPAL_ERROR(MPI_ERR_ARG, "r is %d, which selects no Fortran kind", r);
    return OPAL_ERROR(MPI_ERR_ARG, "p is %d and r is %d, which select no Fortran kind", p, r);
}

OMPI_API(Type_match_size, int typeclass, int size, MPI_Datatype *datatype)
{
    return OMPI_CALL(MPI_COMM_SELF, ompi_type_match_size(typeclass, size, datatype));
}

OMPI_API(Type_get_value_index, MPI_Datatype value_type, MPI_Datatype index_type, MPI_Datatype *pair_type)
{
    return OMPI_CALL(MPI_COMM_SELF, ompi_type_get_value_index(value_type, index_type, pair_type));
}

OMPI_API(Type_create_f90_integer, int r, MPI_Datatype *newtype)
{
    return OMPI_CALL(MPI_COMM_SELF, get_kind(MPI_COMBINER_F90_INTEGER, MPI_UNDEFINED, r, newtype));
}

OMPI_API(Type_create_f90_real, int p, int r, MPI_Datatype *newtype)
{
    return OMPI_CALL(MPI_COMM_SELF, get_kind(MPI_COMBINER_F90_REAL, p, r, newtype));
}

OMPI_API(Type_create_f90_complex, int p, int r, MPI_Datatype *newtype)
{
    return OMPI_CALL(MPI_COMM_SELF, get_kind(MPI_COMBINER_F90_COMPLEX, p, r, newtype));
}
