/* Layouts and sizes in a data representation. Both recurse through the types that a type was made from. */
#include "ompi/datatype/datarep.h"

#include "ompi/object/datatype/recipe.h"

enum { MAX_NESTING = 256 };

static int check_nesting(int depth)
{
    if (depth > MAX_NESTING)
        return OPAL_ERROR(MPI_ERR_TYPE, "only the native representation takes types nested more than %d deep",
                          MAX_NESTING);
    return MPI_SUCCESS;
}

/* `layout` starts as zeros. */
static int lay_out(const struct ompi_datarep *datarep, const struct ompi_type *type, int depth,
                   struct datatype *layout)
{
    OPAL_TRY(check_nesting(depth));
    if (ompi_type_is_predefined(type)) {
        int64_t size;
        OPAL_TRY(datarep->item_size(datarep, type, &size));
        *layout = datatype_scalar((int)size, 1);
        return MPI_SUCCESS;
    }
    const struct ompi_member *members = type->signature.members;
    MPI_Datatype *parts = opal_resize(NULL, (size_t)type->signature.member_count + 1, sizeof *parts);
    int64_t made = 0;
    int error = MPI_SUCCESS;
    for (; made < type->signature.member_count && !error; made++) {
        bool repeats = made > 0 && members[made].type == members[made - 1].type;
        struct ompi_type *part =
            repeats ? ompi_type_retain(ompi_type_find(parts[made - 1])) : ompi_type_create();
        parts[made] = part->handle;
        if (!repeats)
            error = lay_out(datarep, members[made].type, depth + 1, &part->layout);
    }
    error = error ?: ompi_type_replay(type, parts, layout);
    if (error)
        *layout = (struct datatype){0};
    while (made > 0)
        ompi_type_release(ompi_type_find(parts[--made]));
    free(parts);
    return error;
}

int ompi_datarep_layout(const struct ompi_datarep *datarep, const struct ompi_type *type,
                        struct datatype *layout)
{
    *layout = (struct datatype){0};
    return lay_out(datarep, type, 0, layout);
}

static int add_elements(const struct ompi_datarep *datarep, const struct ompi_type *type, int64_t count,
                        int64_t limit, int depth, struct ompi_amount *sum);

/* Adds the items of one element of a derived type to `sum`, until one would take it past `limit`. */
static int add_members(const struct ompi_datarep *datarep, const struct ompi_type *type, int64_t limit,
                       int depth, struct ompi_amount *sum)
{
    const struct ompi_signature *signature = &type->signature;
    int64_t start = sum->native_bytes;
    for (int64_t i = 0; i < signature->member_count; i++) {
        const struct ompi_member *member = &signature->members[i];
        int64_t end = (i + 1 < signature->member_count ? member[1].before : signature->length)[OMPI_BYTES];
        int64_t bytes = end - member->before[OMPI_BYTES];
        if (bytes > 0)
            OPAL_TRY(add_elements(datarep, member->type, bytes / member->type->layout.size, limit, depth + 1,
                                  sum));
        if (sum->native_bytes < start + end)
            break;
    }
    return MPI_SUCCESS;
}

/* The same for `count` elements of any type that is not empty. */
static int add_elements(const struct ompi_datarep *datarep, const struct ompi_type *type, int64_t count,
                        int64_t limit, int depth, struct ompi_amount *sum)
{
    OPAL_TRY(check_nesting(depth));
    bool is_item = ompi_type_is_predefined(type);
    struct ompi_amount one =
        is_item ? (struct ompi_amount){1, type->layout.size, 0} : (struct ompi_amount){0};
    int64_t room = limit - sum->file_bytes;
    OPAL_TRY(is_item ? datarep->item_size(datarep, type, &one.file_bytes)
                     : add_members(datarep, type, room, depth, &one));
    /* `one` is now a whole element, or as much of the first as fits. */
    bool cut = one.native_bytes < type->layout.size;
    assert(cut || one.file_bytes > 0);
    int64_t times = cut ? 1 : OPAL_MIN(count, room / one.file_bytes);
    sum->items += times * one.items;
    sum->native_bytes += times * one.native_bytes;
    sum->file_bytes += times * one.file_bytes;
    return cut || is_item || times == count ? MPI_SUCCESS : add_members(datarep, type, limit, depth, sum);
}

int ompi_datarep_amount(const struct ompi_datarep *datarep, const struct ompi_type *type, int64_t count,
                        int64_t limit, struct ompi_amount *amount)
{
    *amount = (struct ompi_amount){0};
    return count > 0 && type->layout.size > 0 ? add_elements(datarep, type, count, limit, 0, amount)
                                              : MPI_SUCCESS;
}
