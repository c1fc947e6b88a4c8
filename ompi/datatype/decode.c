/* The decoding calls, which give a constructor's arguments back. */
#include "ompi/api.h"
#include "ompi/datatype/output.h"
#include "ompi/object/datatype/recipe.h"

static const char *const list_names[OMPI_LISTS] = {"integers", "addresses", "large_counts", "datatypes"};

/* Copies the head of a type's recipe, as far as the calling form can express it. */
static int get_recipe(MPI_Datatype datatype, bool large, struct ompi_type **type, struct ompi_recipe *head)
{
    OPAL_TRY(ompi_type_get("datatype", datatype, type));
    *head = (*type)->recipe ? *(*type)->recipe : (struct ompi_recipe){.combiner = MPI_COMBINER_NAMED};
    if (ompi_combiner_is_fortran_kind(head->combiner))
        head->lengths[OMPI_LIST_DATATYPES] = 0; /* the member that it stands for was no argument */
    if (!large && (head->lengths[OMPI_LIST_LARGE_COUNTS] > 0 || head->lengths[OMPI_LIST_INTEGERS] > INT_MAX))
        return OPAL_ERROR(MPI_ERR_TYPE, "datatype (%p) has large counts, so it needs this call's _c form",
                          (void *)datatype);
    return MPI_SUCCESS;
}

/* `lengths` has no name for a list that the calling form lacks. */
static int get_envelope(MPI_Datatype datatype, const struct ompi_output lengths[OMPI_LISTS], int *combiner)
{
    struct ompi_type *type;
    struct ompi_recipe head;
    OPAL_TRY(get_recipe(datatype, lengths[OMPI_LIST_LARGE_COUNTS].name != NULL, &type, &head));
    for (enum ompi_recipe_list list = 0; list < OMPI_LISTS; list++)
        if (lengths[list].name)
            OPAL_TRY(ompi_output_set(lengths[list], head.lengths[list]));
    return ompi_output_set(OMPI_OUTPUT(combiner), head.combiner);
}

static int get_contents(MPI_Datatype datatype, bool large, const MPI_Count room[OMPI_LISTS],
                        void *const arrays[OMPI_LISTS])
{
    struct ompi_type *type;
    struct ompi_recipe head;
    OPAL_TRY(get_recipe(datatype, large, &type, &head));
    if (!type->recipe)
        return OPAL_ERROR(MPI_ERR_TYPE, "datatype is %s, and a named type has no contents",
                          type->default_name);
    for (enum ompi_recipe_list list = 0; list < OMPI_LISTS; list++) {
        if (room[list] < head.lengths[list])
            return OPAL_ERROR(MPI_ERR_ARG, "max_%s is %" PRId64 ", but the type has %" PRId64,
                              list_names[list], room[list], head.lengths[list]);
        if (head.lengths[list] > 0 && !arrays[list])
            return OPAL_ERROR(MPI_ERR_ARG, "array_of_%s is NULL", list_names[list]);
    }
    for (enum ompi_recipe_list list = 0; list < OMPI_LIST_DATATYPES; list++)
        if (head.lengths[list] > 0)
            memcpy(arrays[list], head.lists[list], (size_t)head.lengths[list] * ompi_recipe_width(list));
    MPI_Datatype *handles = arrays[OMPI_LIST_DATATYPES];
    for (MPI_Count i = 0; i < head.lengths[OMPI_LIST_DATATYPES]; i++)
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
