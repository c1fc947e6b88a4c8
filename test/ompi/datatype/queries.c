/* Predefined types, names, addresses, Fortran kinds, and types that are very large or very deep. */
// run: -n 1
#include "test/support/check_mpi.h"

#include <complex.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

static void check_name(MPI_Datatype type, const char *expected)
{
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Type_get_name(type, name, &length);
    if (strcmp(name, expected) != 0)
        FAIL("the name is \"%s\", not \"%s\"", name, expected);
    CHECK_EQUAL(length, strlen(expected));
}

static void check_shape(MPI_Datatype type, MPI_Count size, MPI_Count extent, MPI_Count true_extent)
{
    MPI_Count low, value;
    MPI_Type_size_c(type, &value);
    CHECK_EQUAL(value, size);
    MPI_Type_get_extent_c(type, &low, &value);
    CHECK_EQUAL(low, 0);
    CHECK_EQUAL(value, extent);
    MPI_Type_get_true_extent_c(type, &low, &value);
    CHECK_EQUAL(value, true_extent);
}

static void check_scalar(MPI_Datatype type, const char *name, int size, int alignment, int external_size)
{
    check_name(type, name);
    check_shape(type, size, size, size);
    MPI_Aint external;
    MPI_Pack_external_size("external32", 3, type, &external);
    CHECK_EQUAL(external, 3 * external_size);
    MPI_Datatype padded;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, size}, (MPI_Datatype[]){type, MPI_CHAR},
                           &padded);
    check_shape(padded, size + 1, size + alignment, size + 1);
    MPI_Type_free(&padded);
}

/* The last argument is the size in the standard's table for external32. */
#define SCALAR(type, c_type, external) check_scalar(type, #type, sizeof(c_type), _Alignof(c_type), external)

static void check_scalars(void)
{
    SCALAR(MPI_BYTE, char, 1);
    SCALAR(MPI_PACKED, char, 1);
    SCALAR(MPI_CHAR, char, 1);
    SCALAR(MPI_SIGNED_CHAR, signed char, 1);
    SCALAR(MPI_UNSIGNED_CHAR, unsigned char, 1);
    SCALAR(MPI_WCHAR, wchar_t, 2);
    SCALAR(MPI_SHORT, short, 2);
    SCALAR(MPI_UNSIGNED_SHORT, unsigned short, 2);
    SCALAR(MPI_INT, int, 4);
    SCALAR(MPI_UNSIGNED, unsigned, 4);
    SCALAR(MPI_LONG, long, 4);
    SCALAR(MPI_UNSIGNED_LONG, unsigned long, 4);
    SCALAR(MPI_LONG_LONG_INT, long long, 8);
    SCALAR(MPI_UNSIGNED_LONG_LONG, unsigned long long, 8);
    SCALAR(MPI_FLOAT, float, 4);
    SCALAR(MPI_DOUBLE, double, 8);
    SCALAR(MPI_LONG_DOUBLE, long double, 16);
    SCALAR(MPI_C_BOOL, bool, 1);
    SCALAR(MPI_CXX_BOOL, bool, 1);
    SCALAR(MPI_AINT, MPI_Aint, 8);
    SCALAR(MPI_COUNT, MPI_Count, 8);
    SCALAR(MPI_OFFSET, MPI_Offset, 8);
    SCALAR(MPI_INT8_T, int8_t, 1);
    SCALAR(MPI_UINT8_T, uint8_t, 1);
    SCALAR(MPI_INT16_T, int16_t, 2);
    SCALAR(MPI_UINT16_T, uint16_t, 2);
    SCALAR(MPI_INT32_T, int32_t, 4);
    SCALAR(MPI_UINT32_T, uint32_t, 4);
    SCALAR(MPI_INT64_T, int64_t, 8);
    SCALAR(MPI_UINT64_T, uint64_t, 8);
    SCALAR(MPI_C_COMPLEX, float complex, 8);
    SCALAR(MPI_C_DOUBLE_COMPLEX, double complex, 16);
    SCALAR(MPI_C_LONG_DOUBLE_COMPLEX, long double complex, 32);
    SCALAR(MPI_CXX_FLOAT_COMPLEX, float complex, 8);
    SCALAR(MPI_CXX_DOUBLE_COMPLEX, double complex, 16);
    SCALAR(MPI_CXX_LONG_DOUBLE_COMPLEX, long double complex, 32);
    SCALAR(MPI_CHARACTER, char, 1);
    SCALAR(MPI_LOGICAL, int, 4);
    SCALAR(MPI_INTEGER, int, 4);
    SCALAR(MPI_REAL, float, 4);
    SCALAR(MPI_DOUBLE_PRECISION, double, 8);
    SCALAR(MPI_COMPLEX, float complex, 8);
    SCALAR(MPI_DOUBLE_COMPLEX, double complex, 16);
}

static void check_sized(int typeclass, const char *stem, int smallest, int parts)
{
    for (int size = smallest; size <= 16 * parts; size *= 2) {
        char name[32];
        MPI_Datatype type;
        snprintf(name, sizeof name, "MPI_%s%d", stem, size);
        MPI_Type_match_size(typeclass, size, &type);
        check_scalar(type, name, size, size / parts, size);
    }
}

#define PAIR(type, value_type, index_type, c_value, c_index) \
    do { \
        struct pair { \
            c_value value; \
            c_index index; \
        }; \
        MPI_Datatype found; \
        check_name(type, #type); \
        check_shape(type, sizeof(c_value) + sizeof(c_index), sizeof(struct pair), \
                    offsetof(struct pair, index) + sizeof(c_index)); \
        MPI_Type_get_value_index(value_type, index_type, &found); \
        CHECK(found == (type)); \
    } while (0)

static void check_pairs(void)
{
    PAIR(MPI_FLOAT_INT, MPI_FLOAT, MPI_INT, float, int);
    PAIR(MPI_DOUBLE_INT, MPI_DOUBLE, MPI_INT, double, int);
    PAIR(MPI_LONG_INT, MPI_LONG, MPI_INT, long, int);
    PAIR(MPI_2INT, MPI_INT, MPI_INT, int, int);
    PAIR(MPI_SHORT_INT, MPI_SHORT, MPI_INT, short, int);
    PAIR(MPI_LONG_DOUBLE_INT, MPI_LONG_DOUBLE, MPI_INT, long double, int);
    PAIR(MPI_2REAL, MPI_REAL, MPI_REAL, float, float);
    PAIR(MPI_2DOUBLE_PRECISION, MPI_DOUBLE_PRECISION, MPI_DOUBLE_PRECISION, double, double);
    PAIR(MPI_2INTEGER, MPI_INTEGER, MPI_INTEGER, int, int);
    MPI_Datatype none;
    MPI_Type_get_value_index(MPI_BYTE, MPI_FLOAT, &none);
    CHECK(none == MPI_DATATYPE_NULL);

    /* A pair is two elements. */
    MPI_Status status;
    int count;
    MPI_Status_set_elements(&status, MPI_SHORT_INT, 3);
    MPI_Get_count(&status, MPI_BYTE, &count);
    CHECK_EQUAL(count, 8);
    MPI_Get_elements(&status, MPI_2INT, &count);
    CHECK_EQUAL(count, 2);
}

static void check_kinds(void)
{
    static const int integers[][2] = {{2, 1}, {3, 2}, {9, 4}, {10, 8}, {18, 8}, {38, 16}};
    static const int reals[][3] = {{6, 37, 4},   {7, MPI_UNDEFINED, 8}, {MPI_UNDEFINED, 38, 8},
                                   {15, 307, 8}, {16, 1, 16},           {33, 4931, 16}};
    MPI_Datatype type, again;
    for (int i = 0; i < 6; i++) {
        MPI_Type_create_f90_integer(integers[i][0], &type);
        check_scalar(type, "", integers[i][1], integers[i][1], integers[i][1]);
        int size = reals[i][2];
        MPI_Type_create_f90_complex(reals[i][0], reals[i][1], &type);
        check_scalar(type, "", 2 * size, size, 2 * size);
        MPI_Type_create_f90_real(reals[i][0], reals[i][1], &type);
        check_scalar(type, "", size, size, size);
        MPI_Type_create_f90_real(reals[i][0], reals[i][1], &again);
        CHECK(again == type);
    }
    /* A kind needs no commit, and takes predefined operations. */
    double sum = 1;
    MPI_Type_create_f90_real(10, 10, &type);
    MPI_Reduce_local(&(double){2}, &sum, 1, type, MPI_SUM);
    CHECK(sum == 3);
}

static void check_names(void)
{
    char long_name[2 * MPI_MAX_OBJECT_NAME] = {0};
    MPI_Datatype type, copy;
    MPI_Type_contiguous(2, MPI_INT, &type);
    check_name(type, "");
    MPI_Type_set_name(type, " two %s ints  ");
    check_name(type, " two %s ints");
    MPI_Type_dup(type, &copy);
    check_name(copy, "");
    MPI_Type_set_name(MPI_INT, memset(long_name, 'x', sizeof long_name - 1));
    long_name[MPI_MAX_OBJECT_NAME - 1] = '\0';
    check_name(MPI_INT, long_name);
    check_name(MPI_C_FLOAT_COMPLEX, "MPI_C_COMPLEX");
    check_name(MPI_LONG_LONG, "MPI_LONG_LONG_INT");
    check_name(MPI_DATATYPE_NULL, "MPI_DATATYPE_NULL");
    MPI_Type_free(&copy);
    MPI_Type_free(&type);
    CHECK(type == MPI_DATATYPE_NULL);
}

static void check_addresses(void)
{
    double array[10];
    MPI_Aint first, last;
    MPI_Get_address(&array[0], &first);
    MPI_Get_address(&array[9], &last);
    CHECK_EQUAL(first, (intptr_t)array);
    CHECK_EQUAL(MPI_Aint_diff(first, last), -72);
    CHECK_EQUAL(MPI_Aint_add(last, -72), first);
}

static void check_large_counts(void)
{
    const MPI_Count million = 1000000, scalars = million * million;
    MPI_Datatype row, square;
    MPI_Type_vector(million, 1, 2, MPI_DOUBLE, &row);
    MPI_Type_vector(million, 1, 2, row, &square);
    MPI_Count extent = 8 * (2 * million - 1) * (2 * million - 1), large;
    check_shape(square, 8 * scalars, extent, extent);
    int small;
    MPI_Type_size(square, &small);
    CHECK_EQUAL(small, MPI_UNDEFINED);
    MPI_Pack_size(1, square, MPI_COMM_SELF, &small);
    CHECK_EQUAL(small, MPI_UNDEFINED);
    MPI_Pack_size_c(2, square, MPI_COMM_SELF, &large);
    CHECK_EQUAL(large, 16 * scalars);
    MPI_Pack_external_size_c("external32", scalars, MPI_LONG, &large);
    CHECK_EQUAL(large, 4 * scalars);

    MPI_Status status;
    MPI_Status_set_elements_c(&status, square, 3 * scalars);
    MPI_Get_count(&status, square, &small);
    CHECK_EQUAL(small, 3);
    MPI_Get_count(&status, MPI_DOUBLE, &small);
    CHECK_EQUAL(small, MPI_UNDEFINED);
    MPI_Get_count_c(&status, MPI_DOUBLE, &large);
    CHECK_EQUAL(large, 3 * scalars);
    MPI_Get_elements(&status, square, &small);
    CHECK_EQUAL(small, MPI_UNDEFINED);
    MPI_Get_elements_x(&status, row, &large);
    CHECK_EQUAL(large, 3 * scalars);
    MPI_Status_set_elements_x(&status, square, scalars + 1);
    MPI_Get_elements_c(&status, square, &large);
    CHECK_EQUAL(large, scalars + 1);
    MPI_Type_free(&square);
    MPI_Type_free(&row);
}

static void check_empty_type(void)
{
    MPI_Datatype empty;
    MPI_Status status;
    int count;
    MPI_Type_contiguous(0, MPI_INT, &empty);
    for (int bytes = 0; bytes < 2; bytes++) {
        MPI_Status_set_elements(&status, MPI_BYTE, bytes);
        MPI_Get_count(&status, empty, &count);
        CHECK_EQUAL(count, bytes ? MPI_UNDEFINED : 0);
        MPI_Get_elements(&status, empty, &count);
        CHECK_EQUAL(count, bytes ? MPI_UNDEFINED : 0);
    }
    MPI_Type_free(&empty);
}

/* Using and freeing this would overflow the stack if either recursed. */
static void check_deep_nesting(void)
{
    MPI_Datatype type, next;
    MPI_Type_dup(MPI_SHORT_INT, &type);
    for (int level = 0; level < 200000; level++) {
        MPI_Type_create_hindexed_block(1, 1, (MPI_Aint[]){level % 2 ? -8 : 8}, type, &next);
        MPI_Type_free(&type);
        type = next;
    }
    MPI_Type_commit(&type);
    char packed[6];
    MPI_Aint position = 0;
    MPI_Pack_external("external32", "abcdefgh", 1, type, packed, sizeof packed, &position);
    CHECK(memcmp(packed, "bahgfe", sizeof packed) == 0);
    MPI_Type_free(&type);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    check_scalars();
    check_sized(MPIX_TYPECLASS_LOGICAL, "LOGICAL", 1, 1);
    check_sized(MPI_TYPECLASS_INTEGER, "INTEGER", 1, 1);
    check_sized(MPI_TYPECLASS_REAL, "REAL", 2, 1);
    check_sized(MPI_TYPECLASS_COMPLEX, "COMPLEX", 4, 2);
    check_pairs();
    check_kinds();
    check_names();
    check_addresses();
    check_large_counts();
    check_empty_type();
    check_deep_nesting();
    MPI_Finalize();
    return 0;
}
