/* The path that every constructor takes. */
#include "ompi/object/datatype/recipe.h"

#include <stdio.h>

static int check_argument(const struct ompi_argument *argument)
{
    if (argument->length > 0)
        OPAL_TRY(ompi_check_pointer(argument->name, argument->values.values));
    if (argument->role == OMPI_COUNT)
        return ompi_check_count(argument->name, ompi_argument_at(argument, 0));
    for (MPI_Count i = 0; argument->role == OMPI_LENGTH && i < argument->length; i++) {
        MPI_Count value = ompi_argument_at(argument, i);
        if (value < 0 && argument->is_array)
            return OPAL_ERROR(MPI_ERR_ARG, "%s[%" PRId64 "] is %" PRId64 ", but must not be negative",
                              argument->name, i, value);
        if (value < 0)
            return OPAL_ERROR(MPI_ERR_ARG, "%s is %" PRId64 ", but must not be negative", argument->name,
                              value);
    }
    return MPI_SUCCESS;
}

static MPI_Count count_types(const struct ompi_constructor *call)
{
    return call->combiner == MPI_COMBINER_STRUCT ? ompi_argument_at(&call->arguments[0], 0) : 1;
}

static int check_call(const struct ompi_constructor *call)
{
    struct ompi_type *type;
    for (const struct ompi_argument *argument = call->arguments; argument->name; argument++)
        OPAL_TRY(check_argument(argument));
    OPAL_TRY(ompi_check_pointer("newtype", call->newtype));
    if (call->combiner != MPI_COMBINER_STRUCT)
        return ompi_type_get("oldtype", call->types[0], &type);
    for (MPI_Count i = 0, count = count_types(call); i < count; i++) {
        OPAL_TRY(ompi_check_pointer("array_of_types", call->types));
        if (ompi_type_find(call->types[i]))
            continue;
        char name[48];
        snprintf(name, sizeof name, "array_of_types[%" PRId64 "]", i);
        return ompi_type_get(name, call->types[i], &type);
    }
    return MPI_SUCCESS;
}

static enum ompi_recipe_list list_of(const struct ompi_constructor *call,
                                     const struct ompi_argument *argument)
{
    if (call->large && argument->role != OMPI_ALWAYS_INT)
        return OMPI_LIST_LARGE_COUNTS;
    return argument->role == OMPI_ADDRESS ? OMPI_LIST_ADDRESSES : OMPI_LIST_INTEGERS;
}

/* NULL if there is no memory. */
static struct ompi_recipe *record(const struct ompi_constructor *call, ompi_layout_fn *lay_out)
{
    size_t count = 0, size = sizeof(struct ompi_argument);
    for (const struct ompi_argument *argument = call->arguments; argument->name; argument++, count++)
        size += sizeof *argument + (size_t)argument->length * argument->values.width;
    struct ompi_recipe *recipe = malloc(sizeof *recipe + size);
    if (!recipe)
        return NULL;
    *recipe =
        (struct ompi_recipe){call->combiner, {[OMPI_LIST_DATATYPES] = count_types(call)}, .lay_out = lay_out};
    char *end = mempcpy(recipe->arguments, call->arguments, (count + 1) * sizeof *call->arguments);
    for (int list = OMPI_LIST_DATATYPES - 1; list >= 0;
         list--) { /* the widest first, so that all are aligned */
        recipe->lists[list] = end;
        for (struct ompi_argument *argument = recipe->arguments; argument->name; argument++)
            if (list_of(call, argument) == (enum ompi_recipe_list)list && argument->length > 0) {
                assert(argument->values.width == ompi_recipe_width(list));
                size_t bytes = (size_t)argument->length * ompi_recipe_width(list);
                argument->values.values = memcpy(end, argument->values.values, bytes);
                end += bytes;
                recipe->lengths[list] += argument->length;
            }
    }
    return recipe;
}

static int describe(const struct ompi_constructor *call, ompi_layout_fn *lay_out, struct ompi_type *type)
{
    MPI_Count count = count_types(call);
    type->recipe = record(call, lay_out);
    type->signature.members = calloc((size_t)OPAL_MAX(count, 1), sizeof(struct ompi_member));
    if (!type->recipe || !type->signature.members)
        return OPAL_ERROR(MPI_ERR_NO_MEM, "no memory to record the new type's arguments");
    for (MPI_Count i = 0; i < count; i++) {
        struct ompi_type *member = ompi_type_find(call->types[i]);
        if (call->combiner == MPI_COMBINER_STRUCT)
            ompi_signature_append(type, member, ompi_argument_at(&call->arguments[1], i));
        else
            ompi_signature_append(type, member, type->layout.size / OPAL_MAX(member->layout.size, 1));
    }
    return MPI_SUCCESS;
}

int ompi_type_construct(const struct ompi_constructor *call, ompi_layout_fn *lay_out)
{
    OPAL_TRY(check_call(call));
    struct ompi_constructor checked = *call;
    for (MPI_Count i = 0, count = count_types(call); i < count && !checked.outline; i++)
        checked.outline = ompi_type_is_costly_to_copy(ompi_type_find(call->types[i]));
    struct datatype layout;
    OPAL_TRY(lay_out(&checked, &layout));
    struct ompi_type *type = ompi_type_create();
    type->layout = layout;
    int error = describe(call, lay_out, type);
    if (error)
        ompi_type_release(type);
    else
        *call->newtype = type->handle;
    return error;
}

int ompi_type_replay(const struct ompi_type *type, const MPI_Datatype *types, struct datatype *layout)
{
    const struct ompi_recipe *recipe = type->recipe;
    struct ompi_constructor call = {
        .combiner = recipe->combiner, .arguments = recipe->arguments, .types = types};
    return recipe->lay_out(&call, layout);
}

int ompi_type_lay_out(const struct ompi_type *type, struct datatype *layout)
{
    const struct ompi_signature *signature = &type->signature;
    MPI_Datatype *types = opal_resize(NULL, (size_t)signature->member_count, sizeof(MPI_Datatype));
    for (int64_t i = 0; i < signature->member_count; i++)
        types[i] = signature->members[i].type->handle;
    int error = ompi_type_replay(type, types, layout);
    free(types);
    return error;
}

const struct ompi_argument *ompi_type_displacements(const struct ompi_type *type)
{
    return type->recipe->combiner == MPI_COMBINER_STRUCT ? &type->recipe->arguments[2] : NULL;
}

bool ompi_combiner_is_fortran_kind(int combiner)
{
    return combiner == MPI_COMBINER_F90_REAL || combiner == MPI_COMBINER_F90_COMPLEX ||
           combiner == MPI_COMBINER_F90_INTEGER;
}

bool ompi_type_is_predefined(const struct ompi_type *type)
{
    return !type->recipe || ompi_combiner_is_fortran_kind(type->recipe->combiner);
}
