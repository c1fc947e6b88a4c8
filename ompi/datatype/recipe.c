/* The path that every constructor takes, and the decoding calls that give its arguments back. */
#include "ompi/datatype/recipe.h"

#include "ompi/datatype/output.h"

#include <stdio.h>

/* The arrays that MPI_Type_get_contents_c fills. */
enum list { INTEGERS, ADDRESSES, LARGE_COUNTS, DATATYPES, LISTS };

static const size_t list_widths[DATATYPES] = {sizeof(int), sizeof(MPI_Aint), sizeof(MPI_Count)};
static const char *const list_names[LISTS] = {"integers", "addresses", "large_counts", "datatypes"};

/* The datatypes themselves are the members of the type's signature. */
struct ompi_recipe {
    int combiner;
    MPI_Count lengths[LISTS];
    char *lists[DATATYPES]; /* of numbers; they follow the arguments */
    ompi_layout_fn *lay_out;
    struct ompi_argument arguments[]; /* as in the call, but their values lie in the lists */
};

/* ---- Construction ---- */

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

static enum list list_of(const struct ompi_constructor *call, const struct ompi_argument *argument)
{
    if (call->large && argument->role != OMPI_ALWAYS_INT)
        return LARGE_COUNTS;
    return argument->role == OMPI_ADDRESS ? ADDRESSES : INTEGERS;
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
    *recipe = (struct ompi_recipe){call->combiner, {[DATATYPES] = count_types(call)}, .lay_out = lay_out};
    char *end = mempcpy(recipe->arguments, call->arguments, (count + 1) * sizeof *call->arguments);
    for (int list = DATATYPES - 1; list >= 0; list--) { /* the widest first, so that all are aligned */
        recipe->lists[list] = end;
        for (struct ompi_argument *argument = recipe->arguments; argument->name; argument++)
            if (list_of(call, argument) == (enum list)list && argument->length > 0) {
                assert(argument->values.width == list_widths[list]);
                size_t bytes = (size_t)argument->length * list_widths[list];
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

/* ---- Decoding ---- */

static bool is_fortran_kind(int combiner)
{
    return combiner == MPI_COMBINER_F90_REAL || combiner == MPI_COMBINER_F90_COMPLEX ||
           combiner == MPI_COMBINER_F90_INTEGER;
}

bool ompi_type_is_predefined(const struct ompi_type *type)
{
    return !type->recipe || is_fortran_kind(type->recipe->combiner);
}

/* Copies the head of a type's recipe, as far as the calling form can express it. */
static int get_recipe(MPI_Datatype datatype, bool large, struct ompi_type **type, struct ompi_recipe *head)
{
    OPAL_TRY(ompi_type_get("datatype", datatype, type));
    *head = (*type)->recipe ? *(*type)->recipe : (struct ompi_recipe){.combiner = MPI_COMBINER_NAMED};
    if (is_fortran_kind(head->combiner))
        head->lengths[DATATYPES] = 0; /* the member that it stands for was no argument */
    if (!large && (head->lengths[LARGE_COUNTS] > 0 || head->lengths[INTEGERS] > INT_MAX))
        return OPAL_ERROR(MPI_ERR_TYPE, "datatype (%p) has large counts, so it needs this call's _c form",
                          (void *)datatype);
    return MPI_SUCCESS;
}

/* `lengths` has no name for a list that the calling form lacks. */
static int get_envelope(MPI_Datatype datatype, const struct ompi_output lengths[LISTS], int *combiner)
{
    struct ompi_type *type;
    struct ompi_recipe head;
    OPAL_TRY(get_recipe(datatype, lengths[LARGE_COUNTS].name != NULL, &type, &head));
    for (enum list list = 0; list < LISTS; list++)
        if (lengths[list].name)
            OPAL_TRY(ompi_output_set(lengths[list], head.lengths[list]));
    return ompi_output_set(OMPI_OUTPUT(combiner), head.combiner);
}

static int get_contents(MPI_Datatype datatype, bool large, const MPI_Count room[LISTS],
                        void *const arrays[LISTS])
{
    struct ompi_type *type;
    struct ompi_recipe head;
    OPAL_TRY(get_recipe(datatype, large, &type, &head));
    if (!type->recipe)
        return OPAL_ERROR(MPI_ERR_TYPE, "datatype is %s, and a named type has no contents",
                          type->default_name);
    for (enum list list = 0; list < LISTS; list++) {
        if (room[list] < head.lengths[list])
            return OPAL_ERROR(MPI_ERR_ARG, "max_%s is %" PRId64 ", but the type has %" PRId64,
                              list_names[list], room[list], head.lengths[list]);
        if (head.lengths[list] > 0 && !arrays[list])
            return OPAL_ERROR(MPI_ERR_ARG, "array_of_%s is NULL", list_names[list]);
    }
    for (enum list list = 0; list < DATATYPES; list++)
        if (head.lengths[list] > 0)
            memcpy(arrays[list], head.lists[list], (size_t)head.lengths[list] * list_widths[list]);
    MPI_Datatype *handles = arrays[DATATYPES];
    for (MPI_Count i = 0; i < head.lengths[DATATYPES]; i++)
        handles[i] = ompi_type_hand_out(type->signature.members[i].type);
    return MPI_SUCCESS;
}

OMPI_API(Type_get_envelope, MPI_Datatype datatype, int *num_integers, int *num_addresses, int *num_datatypes,
         int *combiner)
{
    struct ompi_output lengths[] = {
        OMPI_OUTPUT(num_integers), OMPI_OUTPUT(num_addresses), {0}, OMPI_OUTPUT(num_datatypes)};
    return OMPI_CALL(MPI_COMM_SELF, get_envelope(datatype, lengths, combiner));
}

OMPI_API(Type_get_envelope_c, MPI_Datatype datatype, MPI_Count *num_integers, MPI_Count *num_addresses,
         MPI_Count *num_large_counts, MPI_Count *num_datatypes, int *combiner)
{
    struct ompi_output lengths[] = {OMPI_OUTPUT(num_integers), OMPI_OUTPUT(num_addresses),
                                    OMPI_OUTPUT(num_large_counts), OMPI_OUTPUT(num_datatypes)};
    return OMPI_CALL(MPI_COMM_SELF, get_envelope(datatype, lengths, combiner));
}

OMPI_API(Type_get_contents, MPI_Datatype datatype, int max_integers, int max_addresses, int max_datatypes,
         int array_of_integers[], MPI_Aint array_of_addresses[], MPI_Datatype array_of_datatypes[])
{
    MPI_Count room[] = {max_integers, max_addresses, 0, max_datatypes};
    void *arrays[] = {array_of_integers, array_of_addresses, NULL, array_of_datatypes};
    return OMPI_CALL(MPI_COMM_SELF, get_contents(datatype, false, room, arrays));
}

OMPI_API(Type_get_contents_c, MPI_Datatype datatype, MPI_Count max_integers, MPI_Count max_addresses,
         MPI_Count max_large_counts, MPI_Count max_datatypes, int array_of_integers[],
         MPI_Aint array_of_addresses[], MPI_Count array_of_large_counts[], MPI_Datatype array_of_datatypes[])
{
    MPI_Count room[] = {max_integers, max_addresses, max_large_counts, max_datatypes};
    void *arrays[] = {array_of_integers, array_of_addresses, array_of_large_counts, array_of_datatypes};
    return OMPI_CALL(MPI_COMM_SELF, get_contents(datatype, true, room, arrays));
}
