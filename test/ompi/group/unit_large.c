/* Groups of a million processes, which no test could launch: regular ones take no table, and the
 * operations on the others finish, which they would not if they were quadratic. */
#include "ompi/object/group.h"

#include "test/support/check_unit.h"

#include <malloc.h>

enum { SIZE = 1 << 20 };

static MPI_Group start(void)
{
    MPI_Init(NULL, NULL);
    return ompi_group_handle(ompi_group_regular(0, 1, SIZE));
}

static struct ompi_group *object_of(MPI_Group handle)
{
    struct ompi_group *group;
    ck_assert_int_eq(ompi_group_get("group", handle, &group), MPI_SUCCESS);
    return group;
}

static void check_regular(MPI_Group handle, opal_proc first, int stride, int size)
{
    const struct ompi_group *group = object_of(handle);
    ck_assert_ptr_null(group->table);
    ck_assert_int_eq(group->first, first);
    ck_assert_int_eq(group->stride, stride);
    ck_assert_int_eq(group->size, size);
}

static size_t heap_in_use(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

/* An odd multiplier permutes the numbers below a power of two. */
static int shuffled(int rank)
{
    return (int)((unsigned)rank * 40503U % SIZE);
}

static MPI_Group shuffle(MPI_Group world)
{
    static int ranks[SIZE];
    MPI_Group group;
    for (int rank = 0; rank < SIZE; rank++)
        ranks[rank] = shuffled(rank);
    MPI_Group_incl(world, SIZE, ranks, &group);
    ck_assert_ptr_nonnull(object_of(group)->table);
    return group;
}

START_TEST(regular_groups_take_constant_memory)
{
    MPI_Group world = start(), even, odd, falling, low, high, result;
    size_t before = heap_in_use();
    MPI_Group_range_incl(world, 1, (int[][3]){{0, SIZE - 1, 2}}, &even);
    check_regular(even, 0, 2, SIZE / 2);
    MPI_Group_difference(world, even, &odd);
    check_regular(odd, 1, 2, SIZE / 2);
    MPI_Group_range_incl(world, 1, (int[][3]){{SIZE - 1, 0, -3}}, &falling);
    check_regular(falling, SIZE - 1, -3, (SIZE + 2) / 3);
    MPI_Group_intersection(falling, odd, &result);
    check_regular(result, SIZE - 1, -6, (SIZE + 2) / 6);
    MPI_Group_incl(world, 3, (int[]){0, 1, 2}, &low);
    MPI_Group_excl(world, 3, (int[]){2, 0, 1}, &high);
    check_regular(high, 3, 1, SIZE - 3);
    MPI_Group_union(low, high, &result);
    check_regular(result, 0, 1, SIZE);
    ck_assert_uint_lt(heap_in_use(), before + SIZE / 8);
    MPI_Finalize();
}
END_TEST

START_TEST(irregular_groups_scale)
{
    MPI_Group world = start(), mixed = shuffle(world), result;
    int comparison;
    MPI_Group_compare(world, mixed, &comparison);
    ck_assert_int_eq(comparison, MPI_SIMILAR);
    MPI_Group_intersection(world, mixed, &result);
    check_regular(result, 0, 1, SIZE);
    MPI_Group_difference(mixed, world, &result);
    ck_assert(result == MPI_GROUP_EMPTY);

    /* One rank per call, as programs often do. */
    int wrong = 0;
    for (int rank = 0, translated; rank < SIZE; rank += 4) {
        MPI_Group_translate_ranks(world, 1, &rank, mixed, &translated);
        wrong += shuffled(translated) != rank;
    }
    ck_assert_int_eq(wrong, 0);
    MPI_Finalize();
}
END_TEST

UNIT_MAIN(regular_groups_take_constant_memory, irregular_groups_scale)
