/* The MPI_Group_ calls. */
#include "ompi/object/group.h"
#include "ompi/api.h"

/* ---- Accessors ---- */

static int group_size(MPI_Group handle, int *size)
{
    struct ompi_group *group;
    OPAL_TRY(ompi_group_get("group", handle, &group));
    OPAL_TRY(ompi_check_pointer("size", size));
    *size = group->size;
    return MPI_SUCCESS;
}

OMPI_API(Group_size, MPI_Group group, int *size)
{
    return OMPI_CALL(MPI_COMM_SELF, group_size(group, size));
}

static int group_rank(MPI_Group handle, int *rank)
{
    struct ompi_group *group;
    OPAL_TRY(ompi_group_get("group", handle, &group));
    OPAL_TRY(ompi_check_pointer("rank", rank));
    *rank = group->rank;
    return MPI_SUCCESS;
}

OMPI_API(Group_rank, MPI_Group group, int *rank)
{
    return OMPI_CALL(MPI_COMM_SELF, group_rank(group, rank));
}

static int get_pair(MPI_Group group1, MPI_Group group2, struct ompi_group **first, struct ompi_group **second)
{
    OPAL_TRY(ompi_group_get("group1", group1, first));
    return ompi_group_get("group2", group2, second);
}

static int translate_ranks(MPI_Group group1, int n, const int *ranks1, MPI_Group group2, int *ranks2)
{
    struct ompi_group *from, *to;
    OPAL_TRY(get_pair(group1, group2, &from, &to));
    OPAL_TRY(ompi_check_array("ranks1", ranks1, "n", n));
    OPAL_TRY(ompi_check_array("ranks2", ranks2, "n", n));
    for (int i = 0; i < n; i++) {
        if (ranks1[i] == MPI_PROC_NULL) {
            ranks2[i] = MPI_PROC_NULL;
            continue;
        }
        OPAL_TRY(ompi_check_rank_at("ranks1", ranks1, i, from->size));
        ranks2[i] = ompi_group_find(to, ompi_group_proc(from, ranks1[i]));
    }
    return MPI_SUCCESS;
}

OMPI_API(Group_translate_ranks, MPI_Group group1, int n, const int ranks1[], MPI_Group group2, int ranks2[])
{
    return OMPI_CALL(MPI_COMM_SELF, translate_ranks(group1, n, ranks1, group2, ranks2));
}

static int group_compare(MPI_Group group1, MPI_Group group2, int *result)
{
    struct ompi_group *first, *second;
    OPAL_TRY(get_pair(group1, group2, &first, &second));
    OPAL_TRY(ompi_check_pointer("result", result));
    *result = ompi_group_compare(first, second);
    return MPI_SUCCESS;
}

OMPI_API(Group_compare, MPI_Group group1, MPI_Group group2, int *result)
{
    return OMPI_CALL(MPI_COMM_SELF, group_compare(group1, group2, result));
}

/* ---- Set operations ---- */

static struct ompi_group *filter(const struct ompi_group *group, struct ompi_group *other, bool inside)
{
    opal_proc *table = opal_resize(NULL, group->size, sizeof *table);
    int size = 0;
    for (int rank = 0; rank < group->size; rank++)
        if ((ompi_group_find(other, ompi_group_proc(group, rank)) != MPI_UNDEFINED) == inside)
            table[size++] = ompi_group_proc(group, rank);
    return ompi_group_adopt(table, size);
}

static MPI_Group derived(struct ompi_group *group, uint32_t session)
{
    if (group->size > 0)
        group->session = session;
    return ompi_group_handle(group);
}

enum set_operation { UNION, INTERSECTION, DIFFERENCE };

static int combine(MPI_Group group1, MPI_Group group2, enum set_operation operation, MPI_Group *newgroup)
{
    struct ompi_group *first, *second;
    OPAL_TRY(get_pair(group1, group2, &first, &second));
    OPAL_TRY(ompi_check_pointer("newgroup", newgroup));
    *newgroup = derived(operation == UNION ? ompi_group_union(first, second)
                                           : filter(first, second, operation == INTERSECTION),
                        first->size > 0 ? first->session : second->session);
    return MPI_SUCCESS;
}

OMPI_API(Group_union, MPI_Group group1, MPI_Group group2, MPI_Group *newgroup)
{
    return OMPI_CALL(MPI_COMM_SELF, combine(group1, group2, UNION, newgroup));
}

OMPI_API(Group_intersection, MPI_Group group1, MPI_Group group2, MPI_Group *newgroup)
{
    return OMPI_CALL(MPI_COMM_SELF, combine(group1, group2, INTERSECTION, newgroup));
}

OMPI_API(Group_difference, MPI_Group group1, MPI_Group group2, MPI_Group *newgroup)
{
    return OMPI_CALL(MPI_COMM_SELF, combine(group1, group2, DIFFERENCE, newgroup));
}

/* ---- Subgroups ---- */

/* The members that a call names, in order. Since none may repeat, `procs` cannot overflow. */
struct selection {
    struct ompi_group *group;
    bool *named; /* by rank */
    opal_proc *procs;
    int count;
};

static int select_rank(struct selection *selection, int rank, const char *argument, int index)
{
    if (selection->named[rank])
        return OPAL_ERROR(MPI_ERR_RANK, "%s[%d] names rank %d a second time", argument, index, rank);
    selection->named[rank] = true;
    selection->procs[selection->count++] = ompi_group_proc(selection->group, rank);
    return MPI_SUCCESS;
}

typedef int select_fn(struct selection *selection, int n, const void *list);

static int select_ranks(struct selection *selection, int n, const void *list)
{
    const int *ranks = list;
    OPAL_TRY(ompi_check_array("ranks", ranks, "n", n));
    OPAL_TRY(ompi_check_ranks("ranks", ranks, n, selection->group->size));
    for (int i = 0; i < n; i++)
        OPAL_TRY(select_rank(selection, ranks[i], "ranks", i));
    return MPI_SUCCESS;
}

static int select_ranges(struct selection *selection, int n, const void *list)
{
    const int(*ranges)[3] = list;
    OPAL_TRY(ompi_check_array("ranges", ranges, "n", n));
    for (int i = 0; i < n; i++) {
        int first = ranges[i][0], last = ranges[i][1], stride = ranges[i][2];
        if (stride == 0 || (stride > 0 ? first > last : first < last))
            return OPAL_ERROR(MPI_ERR_ARG, "ranges[%d] has stride %d, which does not lead from %d to %d", i,
                              stride, first, last);
        /* Only the ranks that a range reaches must exist; its `last` need not. */
        for (int64_t rank = first; stride > 0 ? rank <= last : rank >= last; rank += stride) {
            if (rank < 0 || rank >= selection->group->size)
                return OPAL_ERROR(MPI_ERR_RANK, "ranges[%d] reaches rank %d, but the group has %d members", i,
                                  (int)rank, selection->group->size);
            OPAL_TRY(select_rank(selection, (int)rank, "ranges", i));
        }
    }
    return MPI_SUCCESS;
}

static void invert(struct selection *selection)
{
    selection->count = 0;
    for (int rank = 0; rank < selection->group->size; rank++)
        if (!selection->named[rank])
            selection->procs[selection->count++] = ompi_group_proc(selection->group, rank);
}

enum choice { INCLUDE, EXCLUDE };

static int subgroup(MPI_Group handle, select_fn *select, int n, const void *list, enum choice choice,
                    MPI_Group *newgroup)
{
    struct ompi_group *group;
    OPAL_TRY(ompi_group_get("group", handle, &group));
    OPAL_TRY(ompi_check_pointer("newgroup", newgroup));
    struct selection selection = {.group = group,
                                  .named = opal_alloc_zeroed(group->size, sizeof(bool)),
                                  .procs = opal_resize(NULL, group->size, sizeof(opal_proc))};
    int error = select(&selection, n, list);
    if (choice == EXCLUDE)
        invert(&selection);
    if (error)
        free(selection.procs);
    else
        *newgroup = derived(ompi_group_adopt(selection.procs, selection.count), group->session);
    free(selection.named);
    return error;
}

OMPI_API(Group_incl, MPI_Group group, int n, const int ranks[], MPI_Group *newgroup)
{
    return OMPI_CALL(MPI_COMM_SELF, subgroup(group, select_ranks, n, ranks, INCLUDE, newgroup));
}

OMPI_API(Group_excl, MPI_Group group, int n, const int ranks[], MPI_Group *newgroup)
{
    return OMPI_CALL(MPI_COMM_SELF, subgroup(group, select_ranks, n, ranks, EXCLUDE, newgroup));
}

OMPI_API(Group_range_incl, MPI_Group group, int n, int ranges[][3], MPI_Group *newgroup)
{
    return OMPI_CALL(MPI_COMM_SELF, subgroup(group, select_ranges, n, ranges, INCLUDE, newgroup));
}

OMPI_API(Group_range_excl, MPI_Group group, int n, int ranges[][3], MPI_Group *newgroup)
{
    return OMPI_CALL(MPI_COMM_SELF, subgroup(group, select_ranges, n, ranges, EXCLUDE, newgroup));
}

static int group_free(MPI_Group *handle)
{
    struct ompi_group *group;
    OPAL_TRY(ompi_check_pointer("group", handle));
    OPAL_TRY(ompi_group_get("group", *handle, &group));
    /* Constructors return MPI_GROUP_EMPTY, so programs free it like any other result. */
    if (*handle != MPI_GROUP_EMPTY) {
        if (--group->handles == 0)
            group->object.kind = OMPI_FREED;
        ompi_group_release(group);
    }
    *handle = MPI_GROUP_NULL;
    return MPI_SUCCESS;
}

OMPI_API(Group_free, MPI_Group *group)
{
    return OMPI_CALL(MPI_COMM_SELF, group_free(group));
}
