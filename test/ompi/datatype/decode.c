/* MPI_Type_get_envelope and MPI_Type_get_contents, for every combiner in both forms. */
// run: -n 1
#include "test/support/check_mpi.h"

#include <stdbool.h>

enum { ROOM = 16 };

static char text[256];

static void print_list(const char *label, MPI_Count count, const MPI_Count values[])
{
    for (MPI_Count i = 0; i < count; i++)
        sprintf(text + strlen(text), "%s%lld ", i ? "" : label, (long long)values[i]);
}

/* Lists the contents as text, by the _c calls or the others. */
static int describe(MPI_Datatype type, bool large)
{
    int integers[ROOM], combiner, n[3], length;
    MPI_Count counts[4] = {0}, widened[ROOM], large_counts[ROOM];
    MPI_Aint addresses[ROOM];
    MPI_Datatype types[ROOM];
    if (large) {
        MPI_Type_get_envelope_c(type, &counts[0], &counts[1], &counts[2], &counts[3], &combiner);
        MPI_Type_get_contents_c(type, counts[0], counts[1], counts[2], counts[3], integers, addresses,
                                large_counts, types);
    } else {
        MPI_Type_get_envelope(type, &n[0], &n[1], &n[2], &combiner);
        MPI_Type_get_contents(type, n[0], n[1], n[2], integers, addresses, types);
        counts[0] = n[0], counts[1] = n[1], counts[3] = n[2];
    }
    for (MPI_Count i = 0; i < counts[0]; i++)
        widened[i] = integers[i];
    text[0] = '\0';
    print_list("i: ", counts[0], widened);
    print_list("a: ", counts[1], addresses);
    print_list("c: ", counts[2], large_counts);
    for (MPI_Count i = 0; i < counts[3]; i++)
        MPI_Type_get_name(types[i], text + strlen(text), &length);
    return combiner;
}

static MPI_Datatype made;

/* Checks and frees the type that was just made. */
static void expect(int combiner, const char *contents)
{
    for (int large = strstr(contents, "c: ") != NULL; large < 2; large++) {
        CHECK_EQUAL(describe(made, large), combiner);
        if (strcmp(text, contents) != 0)
            FAIL("the contents are \"%s\", not \"%s\"", text, contents);
    }
    if (combiner < MPI_COMBINER_F90_REAL || combiner > MPI_COMBINER_F90_INTEGER)
        MPI_Type_free(&made);
}

static const int lengths[] = {3, 0}, places[] = {-7, 9};
static const MPI_Count large_lengths[] = {3, 0}, large_places[] = {-7, 9};
static const MPI_Datatype members[] = {MPI_INT, MPI_2INT};
static const int distribs[] = {MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC};
static const int dargs[] = {MPI_DISTRIBUTE_DFLT_DARG, 2}, grid[] = {2, 3};

static void decode_int_forms(void)
{
    MPI_Type_dup(MPI_INT, &made);
    expect(MPI_COMBINER_DUP, "MPI_INT");
    MPI_Type_contiguous(5, MPI_INT, &made);
    expect(MPI_COMBINER_CONTIGUOUS, "i: 5 MPI_INT");
    MPI_Type_vector(2, 3, -4, MPI_INT, &made);
    expect(MPI_COMBINER_VECTOR, "i: 2 3 -4 MPI_INT");
    MPI_Type_create_hvector(2, 3, -4, MPI_INT, &made);
    expect(MPI_COMBINER_HVECTOR, "i: 2 3 a: -4 MPI_INT");
    MPI_Type_indexed(2, lengths, places, MPI_INT, &made);
    expect(MPI_COMBINER_INDEXED, "i: 2 3 0 -7 9 MPI_INT");
    MPI_Type_create_hindexed(2, lengths, large_places, MPI_INT, &made);
    expect(MPI_COMBINER_HINDEXED, "i: 2 3 0 a: -7 9 MPI_INT");
    MPI_Type_create_indexed_block(2, 4, places, MPI_INT, &made);
    expect(MPI_COMBINER_INDEXED_BLOCK, "i: 2 4 -7 9 MPI_INT");
    MPI_Type_create_hindexed_block(2, 4, large_places, MPI_INT, &made);
    expect(MPI_COMBINER_HINDEXED_BLOCK, "i: 2 4 a: -7 9 MPI_INT");
    MPI_Type_create_struct(2, lengths, large_places, members, &made);
    expect(MPI_COMBINER_STRUCT, "i: 2 3 0 a: -7 9 MPI_INTMPI_2INT");
    MPI_Type_create_struct(0, NULL, NULL, NULL, &made);
    expect(MPI_COMBINER_STRUCT, "i: 0 ");
    MPI_Type_create_subarray(2, (int[]){8, 9}, (int[]){4, 5}, (int[]){1, 3}, MPI_ORDER_C, MPI_INT, &made);
    expect(MPI_COMBINER_SUBARRAY, "i: 2 8 9 4 5 1 3 12 MPI_INT");
    MPI_Type_create_darray(6, 4, 2, (int[]){8, 9}, distribs, dargs, grid, MPI_ORDER_FORTRAN, MPI_INT, &made);
    expect(MPI_COMBINER_DARRAY, "i: 6 4 2 8 9 17 18 19 2 2 3 15 MPI_INT");
    MPI_Type_create_resized(MPI_INT, -2, 11, &made);
    expect(MPI_COMBINER_RESIZED, "a: -2 11 MPI_INT");
    MPI_Type_create_f90_integer(7, &made);
    expect(MPI_COMBINER_F90_INTEGER, "i: 7 ");
    MPI_Type_create_f90_real(7, MPI_UNDEFINED, &made);
    expect(MPI_COMBINER_F90_REAL, "i: 7 -32766 ");
    MPI_Type_create_f90_complex(3, 40, &made);
    expect(MPI_COMBINER_F90_COMPLEX, "i: 3 40 ");
}

static void decode_large_forms(void)
{
    const MPI_Count sizes[] = {8, 9};
    MPI_Type_contiguous_c(5000000000, MPI_INT, &made);
    expect(MPI_COMBINER_CONTIGUOUS, "c: 5000000000 MPI_INT");
    MPI_Type_vector_c(2, 3, -4, MPI_INT, &made);
    expect(MPI_COMBINER_VECTOR, "c: 2 3 -4 MPI_INT");
    MPI_Type_create_hvector_c(2, 3, -4, MPI_INT, &made);
    expect(MPI_COMBINER_HVECTOR, "c: 2 3 -4 MPI_INT");
    MPI_Type_indexed_c(2, large_lengths, large_places, MPI_INT, &made);
    expect(MPI_COMBINER_INDEXED, "c: 2 3 0 -7 9 MPI_INT");
    MPI_Type_create_hindexed_c(2, large_lengths, large_places, MPI_INT, &made);
    expect(MPI_COMBINER_HINDEXED, "c: 2 3 0 -7 9 MPI_INT");
    MPI_Type_create_indexed_block_c(2, 4, large_places, MPI_INT, &made);
    expect(MPI_COMBINER_INDEXED_BLOCK, "c: 2 4 -7 9 MPI_INT");
    MPI_Type_create_hindexed_block_c(2, 4, large_places, MPI_INT, &made);
    expect(MPI_COMBINER_HINDEXED_BLOCK, "c: 2 4 -7 9 MPI_INT");
    MPI_Type_create_struct_c(2, large_lengths, large_places, members, &made);
    expect(MPI_COMBINER_STRUCT, "c: 2 3 0 -7 9 MPI_INTMPI_2INT");
    MPI_Type_create_subarray_c(2, sizes, (MPI_Count[]){4, 5}, (MPI_Count[]){1, 3}, MPI_ORDER_C, MPI_INT,
                               &made);
    expect(MPI_COMBINER_SUBARRAY, "i: 2 12 c: 8 9 4 5 1 3 MPI_INT");
    MPI_Type_create_darray_c(6, 4, 2, sizes, distribs, dargs, grid, MPI_ORDER_FORTRAN, MPI_INT, &made);
    expect(MPI_COMBINER_DARRAY, "i: 6 4 2 17 18 19 2 2 3 15 c: 8 9 MPI_INT");
    MPI_Type_create_resized_c(MPI_INT, -2, 11, &made);
    expect(MPI_COMBINER_RESIZED, "c: -2 11 MPI_INT");
}

/* A derived member comes back as a handle that the caller owns, also after the original was freed. */
static void decode_derived_member(void)
{
    MPI_Datatype inner, outer, first, second;
    MPI_Type_vector(2, 3, 4, MPI_INT, &inner);
    MPI_Type_dup(inner, &outer);
    MPI_Type_get_contents(outer, 0, 0, 1, NULL, NULL, &first);
    MPI_Type_free(&first);
    made = inner;
    expect(MPI_COMBINER_VECTOR, "i: 2 3 4 MPI_INT");
    MPI_Type_get_contents(outer, 0, 0, 1, NULL, NULL, &made);
    MPI_Type_get_contents(outer, 0, 0, 1, NULL, NULL, &second);
    MPI_Type_free(&outer);
    MPI_Type_free(&second);
    expect(MPI_COMBINER_VECTOR, "i: 2 3 4 MPI_INT");
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int integers, addresses, types, combiner;
    MPI_Type_get_envelope(MPI_DOUBLE_INT, &integers, &addresses, &types, &combiner);
    CHECK(combiner == MPI_COMBINER_NAMED && integers == 0 && addresses == 0 && types == 0);
    decode_int_forms();
    decode_large_forms();
    decode_derived_member();
    MPI_Finalize();
    return 0;
}
