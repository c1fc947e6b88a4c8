/* Every group call, against a model that is a plain list of world ranks; then bad arguments. */
// run: -n 1
// run: -n 9
#include "test/support/check_mpi.h"

#include <limits.h>

enum { MAX_RANKS = 16, ROUNDS = 2000 };

struct model {
    MPI_Group group;
    int size, members[MAX_RANKS];
};

static struct model world;
static int world_rank;

static int below(int limit)
{
    return (int)(random() % limit);
}

static int position(const struct model *model, int member)
{
    for (int rank = 0; rank < model->size; rank++)
        if (model->members[rank] == member)
            return rank;
    return MPI_UNDEFINED;
}

static void check_translation(const struct model *from, const struct model *to)
{
    int ranks[MAX_RANKS + 1], translated[MAX_RANKS + 1];
    for (int rank = 0; rank < from->size; rank++)
        ranks[rank] = rank;
    ranks[from->size] = MPI_PROC_NULL;
    CHECK_EQUAL(MPI_Group_translate_ranks(from->group, from->size + 1, ranks, to->group, translated), 0);
    for (int rank = 0; rank < from->size; rank++)
        CHECK_EQUAL(translated[rank], position(to, from->members[rank]));
    CHECK_EQUAL(translated[from->size], MPI_PROC_NULL);
}

static void check(const struct model *model)
{
    int size = -1, rank = -1;
    MPI_Group_size(model->group, &size);
    MPI_Group_rank(model->group, &rank);
    CHECK_EQUAL(size, model->size);
    CHECK_EQUAL(rank, position(model, world_rank));
    CHECK_EQUAL(model->group == MPI_GROUP_EMPTY, size == 0);
    check_translation(model, &world);
    check_translation(&world, model);
}

static void discard(struct model *model)
{
    CHECK_EQUAL(MPI_Group_free(&model->group), MPI_SUCCESS);
    CHECK(model->group == MPI_GROUP_NULL);
}

/* Appends the members of `from` that are, or are not, in `other`. */
static void append_if(struct model *to, const struct model *from, const struct model *other, bool inside)
{
    for (int rank = 0; rank < from->size; rank++)
        if ((position(other, from->members[rank]) != MPI_UNDEFINED) == inside)
            to->members[to->size++] = from->members[rank];
}

/* Names random ranks of `parent`, as a list or as ranges, and checks their inclusion and exclusion. */
static struct model random_subgroup(const struct model *parent)
{
    struct model in = {0}, out = {0};
    int ranks[MAX_RANKS], ranges[3][3], range_count = 0;
    for (int attempt = 0; attempt < 3 && parent->size > 0; attempt++) {
        int first = below(parent->size), last = below(parent->size);
        int stride = (1 + below(3)) * (last < first ? -1 : 1), count = (last - first) / stride + 1;
        bool fresh = true;
        for (int i = 0; i < count; i++)
            fresh &= position(&in, parent->members[first + i * stride]) == MPI_UNDEFINED;
        for (int i = 0; i < count && fresh; i++) {
            ranks[in.size] = first + i * stride;
            in.members[in.size++] = parent->members[first + i * stride];
        }
        if (fresh)
            memcpy(ranges[range_count++], (int[]){first, last, stride}, sizeof ranges[0]);
    }
    append_if(&out, parent, &in, false);
    if (below(2)) {
        MPI_Group_incl(parent->group, in.size, ranks, &in.group);
        MPI_Group_excl(parent->group, in.size, ranks, &out.group);
    } else {
        MPI_Group_range_incl(parent->group, range_count, ranges, &in.group);
        MPI_Group_range_excl(parent->group, range_count, ranges, &out.group);
    }
    check(&in);
    check(&out);
    bool keep_in = below(2);
    discard(keep_in ? &out : &in);
    return keep_in ? in : out;
}

static void check_comparison(const struct model *first, const struct model *second)
{
    struct model common = {0};
    append_if(&common, first, second, true);
    int result = -1, expected = MPI_UNEQUAL;
    if (common.size == first->size && common.size == second->size)
        expected =
            memcmp(first->members, second->members, common.size * sizeof(int)) ? MPI_SIMILAR : MPI_IDENT;
    MPI_Group_compare(first->group, second->group, &result);
    CHECK_EQUAL(result, expected);
}

static void test_against_model(void)
{
    for (int round = 0; round < ROUNDS; round++) {
        struct model first = random_subgroup(&world), second = random_subgroup(below(2) ? &world : &first);
        struct model results[3] = {first};
        append_if(&results[0], &second, &first, false);
        append_if(&results[1], &first, &second, true);
        append_if(&results[2], &first, &second, false);
        MPI_Group_union(first.group, second.group, &results[0].group);
        MPI_Group_intersection(first.group, second.group, &results[1].group);
        MPI_Group_difference(first.group, second.group, &results[2].group);
        check_translation(&first, &second);
        for (int i = 0; i < 3; i++) {
            check(&results[i]);
            check_comparison(&results[i], &first);
            check_comparison(&results[i], &second);
            check_comparison(&results[i], &world);
            discard(&results[i]);
        }
        discard(&first);
        discard(&second);
    }
}

static void test_range_that_ends_outside(void)
{
    struct model first = {.size = 1};
    CHECK_EQUAL(MPI_Group_range_incl(world.group, 1, (int[][3]){{0, INT_MAX - 1, INT_MAX}}, &first.group), 0);
    check(&first);
    discard(&first);
}

static void test_group_outlives_communicator(void)
{
    MPI_Comm comm;
    struct model first = world, second = world;
    MPI_Comm_split(MPI_COMM_WORLD, 0, 0, &comm);
    MPI_Comm_group(comm, &first.group);
    MPI_Comm_group(comm, &second.group);
    MPI_Comm_free(&comm);
    discard(&first);
    check(&second);
    discard(&second);
}

static void test_bad_handles(void)
{
    MPI_Group self, result;
    MPI_Comm_group(MPI_COMM_SELF, &self);
    MPI_Group freed = self;
    MPI_Group_free(&self);
    int value = 0, range[1][3] = {{0, 0, 1}};
    const MPI_Group bad[] = {MPI_GROUP_NULL, freed, (MPI_Group)MPI_COMM_WORLD};
    for (int i = 0; i < 3; i++) {
        MPI_Group group = bad[i];
        CHECK_ERROR(MPI_Group_size(group, &value), MPI_ERR_GROUP, "group");
        CHECK_ERROR(MPI_Group_rank(group, &value), MPI_ERR_GROUP, "group");
        CHECK_ERROR(MPI_Group_compare(group, world.group, &value), MPI_ERR_GROUP, "group1");
        CHECK_ERROR(MPI_Group_union(world.group, group, &result), MPI_ERR_GROUP, "group2");
        CHECK_ERROR(MPI_Group_translate_ranks(world.group, 1, &value, group, &value), MPI_ERR_GROUP,
                    "group2");
        CHECK_ERROR(MPI_Group_incl(group, 1, &value, &result), MPI_ERR_GROUP, "group");
        CHECK_ERROR(MPI_Group_range_excl(group, 1, range, &result), MPI_ERR_GROUP, "group");
        CHECK_ERROR(MPI_Group_free(&group), MPI_ERR_GROUP, "group");
    }
}

static void test_bad_arguments(void)
{
    MPI_Group group = world.group, result;
    int value = 0;
    CHECK_ERROR(MPI_Group_size(group, NULL), MPI_ERR_ARG, "size is NULL");
    CHECK_ERROR(MPI_Group_rank(group, NULL), MPI_ERR_ARG, "rank is NULL");
    CHECK_ERROR(MPI_Group_free(NULL), MPI_ERR_ARG, "group is NULL");
    CHECK_ERROR(MPI_Group_compare(group, group, NULL), MPI_ERR_ARG, "result is NULL");
    CHECK_ERROR(MPI_Group_difference(group, group, NULL), MPI_ERR_ARG, "newgroup is NULL");
    CHECK_ERROR(MPI_Group_incl(group, -1, &value, &result), MPI_ERR_ARG, "n is -1");
    CHECK_ERROR(MPI_Group_incl(group, 1, NULL, &result), MPI_ERR_ARG, "ranks is NULL");
    CHECK_ERROR(MPI_Group_incl(group, 2, (int[]){0, 99}, &result), MPI_ERR_RANK, "ranks[1] is 99");
    CHECK_ERROR(MPI_Group_incl(MPI_GROUP_EMPTY, 1, &value, &result), MPI_ERR_RANK, "the group is empty");
    CHECK_ERROR(MPI_Group_excl(group, 1, (int[]){-1}, &result), MPI_ERR_RANK, "ranks[0] is -1");
    CHECK_ERROR(MPI_Group_excl(group, 2, (int[]){0, 0}, &result), MPI_ERR_RANK,
                "ranks[1] names rank 0 a second");
    CHECK_ERROR(MPI_Group_range_incl(group, 1, (int[][3]){{0, 0, 0}}, &result), MPI_ERR_ARG, "stride 0");
    CHECK_ERROR(MPI_Group_range_incl(group, 1, (int[][3]){{0, 5, -1}}, &result), MPI_ERR_ARG, "stride -1");
    CHECK_ERROR(MPI_Group_range_incl(group, 1, (int[][3]){{0, INT_MAX, 50}}, &result), MPI_ERR_RANK,
                "rank 50");
    CHECK_ERROR(MPI_Group_range_excl(group, 2, (int[][3]){{0, 0, 1}, {0, 0, 1}}, &result), MPI_ERR_RANK,
                "ranges[1] names rank 0 a second");
    CHECK_ERROR(MPI_Group_translate_ranks(group, 1, (int[]){99}, group, &value), MPI_ERR_RANK,
                "ranks1[0] is 99");
    CHECK_ERROR(MPI_Group_translate_ranks(group, 1, &value, group, NULL), MPI_ERR_ARG, "ranks2 is NULL");
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world.size);
    MPI_Comm_group(MPI_COMM_WORLD, &world.group);
    for (int rank = 0; rank < world.size; rank++)
        world.members[rank] = rank;
    srandom(1 + world_rank);
    test_against_model();
    test_range_that_ends_outside();
    test_group_outlives_communicator();
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    test_bad_handles();
    test_bad_arguments();
    discard(&world);
    return MPI_Finalize();
}
