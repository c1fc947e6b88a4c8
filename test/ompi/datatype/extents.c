/* Bounds where members have padding, and constructors and packing with no data. */
// run: -n 1
#include "test/support/check_mpi.h"

static MPI_Datatype made;

#define CHECK_MAKES(call, size, lb, extent) \
    (CHECK_EQUAL(call, MPI_SUCCESS), check_made(__LINE__, size, lb, extent))

static void check_made(int line, int size, MPI_Aint lb, MPI_Aint extent)
{
    int actual_size;
    MPI_Aint actual_lb, actual_extent;
    MPI_Type_size(made, &actual_size);
    MPI_Type_get_extent(made, &actual_lb, &actual_extent);
    test_equal(__FILE__, line, "the size", actual_size, size);
    test_equal(__FILE__, line, "the lower bound", actual_lb, lb);
    test_equal(__FILE__, line, "the extent", actual_extent, extent);
    MPI_Type_free(&made);
}

/* The pair has 12 bytes of data and 4 of padding. At 27 its data ends at 39, and it does at 43. */
static void padding_of_members_counts(void)
{
    const int ones[] = {1, 1};
    MPI_Datatype pair = MPI_DOUBLE_INT;
    CHECK_MAKES(MPI_Type_create_hvector(2, 1, 27, pair, &made), 24, 0, 48);
    CHECK_MAKES(MPI_Type_create_hvector(2, 1, -27, pair, &made), 24, -27, 48);
    CHECK_MAKES(MPI_Type_create_hindexed(2, ones, (MPI_Aint[]){27, 0}, pair, &made), 24, 0, 48);
    CHECK_MAKES(MPI_Type_create_hindexed_block(2, 1, (MPI_Aint[]){0, 27}, pair, &made), 24, 0, 48);
    CHECK_MAKES(MPI_Type_create_struct(2, ones, (MPI_Aint[]){8, 27}, (MPI_Datatype[]){MPI_CHAR, pair}, &made),
                13, 8, 40);
    CHECK_MAKES(MPI_Type_vector(2, 1, 3, pair, &made), 24, 0, 64);
    CHECK_MAKES(MPI_Type_create_hvector(2, 1, 5, MPI_INT, &made), 8, 0, 12);

    MPI_Datatype members[] = {MPI_CHAR, MPI_DATATYPE_NULL};
    MPI_Type_contiguous(0, MPI_INT, &members[1]);
    CHECK_MAKES(MPI_Type_create_struct(2, ones, (MPI_Aint[]){-4, 26}, members, &made), 1, -4, 30);
    CHECK_MAKES(MPI_Type_create_struct(2, (int[]){1, 0}, (MPI_Aint[]){-4, 26}, members, &made), 1, -4, 1);
    MPI_Type_free(&members[1]);
}

static void empty_types_are_made(void)
{
    const int zeros[] = {0, 0}, ones[] = {1, 1}, order = MPI_ORDER_C;
    CHECK_MAKES(MPI_Type_indexed(0, NULL, NULL, MPI_INT, &made), 0, 0, 0);
    CHECK_MAKES(MPI_Type_create_hindexed_block(0, 1, NULL, MPI_INT, &made), 0, 0, 0);
    CHECK_MAKES(MPI_Type_create_struct(0, NULL, NULL, NULL, &made), 0, 0, 0);
    CHECK_MAKES(MPI_Type_vector(3, 0, 5, MPI_DOUBLE_INT, &made), 0, 0, 0);
    CHECK_MAKES(MPI_Type_create_subarray(0, NULL, NULL, NULL, order, MPI_INT, &made), 0, 0, 0);
    CHECK_MAKES(MPI_Type_create_subarray(2, ones, zeros, ones, order, MPI_INT, &made), 0, 0, 4);
    CHECK_MAKES(MPI_Type_create_subarray(2, (int[]){3, 0}, (int[]){2, 0}, zeros, order, MPI_INT, &made), 0, 0,
                0);
    CHECK_MAKES(MPI_Type_create_darray(1, 0, 0, NULL, NULL, NULL, NULL, order, MPI_INT, &made), 0, 0, 0);
    const int distributions[] = {MPI_DISTRIBUTE_NONE, MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC};
    for (int i = 0; i < 3; i++)
        CHECK_MAKES(MPI_Type_create_darray(1, 0, 1, zeros, &distributions[i],
                                           (int[]){MPI_DISTRIBUTE_DFLT_DARG}, ones, order, MPI_INT, &made),
                    0, 0, 0);
}

static void nothing_is_packed_anywhere(void)
{
    for (int start = 0; start <= 4; start += 4) {
        int position = start;
        MPI_Aint large = start;
        MPI_Pack(NULL, 0, MPI_INT, NULL, 0, &position, MPI_COMM_SELF);
        MPI_Pack(NULL, 0, MPI_DATATYPE_NULL, NULL, 0, &position, MPI_COMM_SELF);
        MPI_Unpack(NULL, 0, &position, NULL, 0, MPI_INT, MPI_COMM_SELF);
        MPI_Pack_external("external32", NULL, 0, MPI_INT, NULL, 0, &large);
        MPI_Unpack_external("external32", NULL, 0, &large, NULL, 0, MPI_INT);
        CHECK(position == start && large == start);
    }
}

int main(void)
{
    MPI_Init(NULL, NULL);
    padding_of_members_counts();
    empty_types_are_made();
    nothing_is_packed_anywhere();
    return MPI_Finalize();
}
