/* The calls that commit, free, duplicate and ask about a type. */
#include "ompi/api.h"
#include "ompi/datatype/construct.h"
#include "ompi/datatype/output.h"

/* The layout is compiled by the constructor, or else at the first use. */
static int commit(const MPI_Datatype *datatype)
{
    struct ompi_type *type;
    OPAL_TRY(ompi_check_pointer("datatype", datatype));
    OPAL_TRY(ompi_type_get("datatype", *datatype, &type));
    type->committed = true;
    return MPI_SUCCESS;
}

static int free_handle(MPI_Datatype *datatype)
{
    struct ompi_type *type;
    OPAL_TRY(ompi_check_pointer("datatype", datatype));
    OPAL_TRY(ompi_type_get("datatype", *datatype, &type));
    if (type->handles == 0)
        return OPAL_ERROR(MPI_ERR_TYPE, "datatype is %s, which is predefined and cannot be freed",
                          type->recipe ? "a Fortran kind" : type->default_name);
    if (type->handles == 1)
        OPAL_TRY(ompi_attrs_clear(&type->attrs, type->handle));
    ompi_type_take_back(type);
    *datatype = MPI_DATATYPE_NULL;
    return MPI_SUCCESS;
}

static int duplicate(MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    struct ompi_constructor call = {MPI_COMBINER_DUP, false,   &(struct ompi_argument){0},
                                    &oldtype,         newtype, false};
    OPAL_TRY(ompi_type_construct(&call, ompi_layout_copy));
    struct ompi_type *old = ompi_type_find(oldtype), *copy = ompi_type_find(*newtype);
    copy->committed = old->committed;
    int error = ompi_attrs_copy(&old->attrs, oldtype, &copy->attrs);
    if (error) {
        (void)ompi_attrs_clear(&copy->attrs, copy->handle);
        ompi_type_release(copy);
        *newtype = MPI_DATATYPE_NULL;
    }
    return error;
}

static int get_size(MPI_Datatype datatype, struct ompi_output size)
{
    struct ompi_type *type;
    OPAL_TRY(ompi_type_get("datatype", datatype, &type));
    return ompi_output_set(size, type->layout.size);
}

static int get_extent(MPI_Datatype datatype, MPI_Count *lb, MPI_Count *extent)
{
    struct ompi_type *type;
    OPAL_TRY(ompi_type_get("datatype", datatype, &type));
    OPAL_TRY(ompi_output_set(OMPI_OUTPUT(lb), type->layout.lb));
    return ompi_output_set(OMPI_OUTPUT(extent), type->layout.extent);
}

static int get_true_extent(MPI_Datatype datatype, MPI_Count *true_lb, MPI_Count *true_extent)
{
    struct ompi_type *type;
    OPAL_TRY(ompi_type_get("datatype", datatype, &type));
    OPAL_TRY(ompi_output_set(OMPI_OUTPUT(true_lb), type->layout.true_lb));
    return ompi_output_set(OMPI_OUTPUT(true_extent), type->layout.true_extent);
}

static int set_name(MPI_Datatype datatype, const char *type_name)
{
    struct ompi_type *type;
    OPAL_TRY(ompi_type_get("datatype", datatype, &type));
    return ompi_name_set("type_name", type_name, &type->name);
}

static int get_name(MPI_Datatype datatype, char *type_name, int *resultlen)
{
    const char *name = "MPI_DATATYPE_NULL";
    if (datatype != MPI_DATATYPE_NULL) {
        struct ompi_type *type;
        OPAL_TRY(ompi_type_get("datatype", datatype, &type));
        name = type->name ? type->name : type->default_name;
    }
    return ompi_name_get("type_name", name, type_name, resultlen);
}

OMPI_API(Type_commit, MPI_Datatype *datatype)
{
    return OMPI_CALL(MPI_COMM_SELF, commit(datatype));
}

OMPI_API(Type_free, MPI_Datatype *datatype)
{
    return OMPI_CALL(MPI_COMM_SELF, free_handle(datatype));
}

OMPI_API(Type_dup, MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    return OMPI_CALL(MPI_COMM_SELF, duplicate(oldtype, newtype));
}

OMPI_API(Type_size, MPI_Datatype datatype, int *size)
{
    return OMPI_CALL(MPI_COMM_SELF, get_size(datatype, OMPI_OUTPUT(size)));
}

OMPI_API(Type_size_c, MPI_Datatype datatype, MPI_Count *size)
{
    return OMPI_CALL(MPI_COMM_SELF, get_size(datatype, OMPI_OUTPUT(size)));
}

OMPI_API(Type_size_x, MPI_Datatype datatype, MPI_Count *size)
{
    return OMPI_CALL(MPI_COMM_SELF, get_size(datatype, OMPI_OUTPUT(size)));
}

OMPI_API(Type_get_extent, MPI_Datatype datatype, MPI_Aint *lb, MPI_Aint *extent)
{
    return OMPI_CALL(MPI_COMM_SELF, get_extent(datatype, lb, extent));
}

OMPI_API(Type_get_extent_c, MPI_Datatype datatype, MPI_Count *lb, MPI_Count *extent)
{
    return OMPI_CALL(MPI_COMM_SELF, get_extent(datatype, lb, extent));
}

OMPI_API(Type_get_extent_x, MPI_Datatype datatype, MPI_Count *lb, MPI_Count *extent)
{
    return OMPI_CALL(MPI_COMM_SELF, get_extent(datatype, lb, extent));
}

OMPI_API(Type_get_true_extent, MPI_Datatype datatype, MPI_Aint *true_lb, MPI_Aint *true_extent)
{
    return OMPI_CALL(MPI_COMM_SELF, get_true_extent(datatype, true_lb, true_extent));
}

OMPI_API(Type_get_true_extent_c, MPI_Datatype datatype, MPI_Count *true_lb, MPI_Count *true_extent)
{
    return OMPI_CALL(MPI_COMM_SELF, get_true_extent(datatype, true_lb, true_extent));
}

OMPI_API(Type_get_true_extent_x, MPI_Datatype datatype, MPI_Count *true_lb, MPI_Count *true_extent)
{
    return OMPI_CALL(MPI_COMM_SELF, get_true_extent(datatype, true_lb, true_extent));
}

OMPI_API(Type_set_name, MPI_Datatype datatype, const char *type_name)
{
    return OMPI_CALL(MPI_COMM_SELF, set_name(datatype, type_name));
}

OMPI_API(Type_get_name, MPI_Datatype datatype, char *type_name, int *resultlen)
{
    return OMPI_CALL(MPI_COMM_SELF, get_name(datatype, type_name, resultlen));
}

OMPI_API(Get_address, const void *location, MPI_Aint *address)
{
    return OMPI_CALL(MPI_COMM_SELF, ompi_output_set(OMPI_OUTPUT(address), (MPI_Aint)location));
}

OMPI_API_RETURNING(MPI_Aint, Aint_add, MPI_Aint base, MPI_Aint disp)
{
    return (MPI_Aint)((uintptr_t)base + (uintptr_t)disp);
}

OMPI_API_RETURNING(MPI_Aint, Aint_diff, MPI_Aint addr1, MPI_Aint addr2)
{
    return (MPI_Aint)((uintptr_t)addr1 - (uintptr_t)addr2);
}
