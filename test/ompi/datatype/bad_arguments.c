/* Each bad argument of a datatype call gets its class, and a message that names it. */
// run: -n 1
#include "test/support/check_mpi.h"

#include <stdint.h>

static MPI_Datatype made;
static const int ones[] = {1, 1}, zeros[] = {0, 0}, fours[] = {4, 4};
static const MPI_Aint places[] = {0, 8};

static void check_constructors(void)
{
    CHECK_ERROR(MPI_Type_contiguous(-1, MPI_INT, &made), MPI_ERR_COUNT, "count is -1");
    CHECK_ERROR(MPI_Type_contiguous(1, MPI_DATATYPE_NULL, &made), MPI_ERR_TYPE, "oldtype");
    CHECK_ERROR(MPI_Type_contiguous(1, MPI_INT, NULL), MPI_ERR_ARG, "newtype is NULL");
    CHECK_ERROR(MPI_Type_vector(1, -2, 1, MPI_INT, &made), MPI_ERR_ARG, "blocklength is -2");
    CHECK_ERROR(MPI_Type_indexed(-2, ones, ones, MPI_INT, &made), MPI_ERR_COUNT, "count is -2");
    CHECK_ERROR(MPI_Type_indexed(2, (int[]){1, -3}, ones, MPI_INT, &made), MPI_ERR_ARG,
                "array_of_blocklengths[1] is -3");
    CHECK_ERROR(MPI_Type_indexed(2, ones, NULL, MPI_INT, &made), MPI_ERR_ARG,
                "array_of_displacements is NULL");
    CHECK_ERROR(MPI_Type_create_struct(2, ones, places, NULL, &made), MPI_ERR_ARG, "array_of_types is NULL");
    CHECK_ERROR(MPI_Type_create_struct(2, ones, places, (MPI_Datatype[]){MPI_INT, MPI_DATATYPE_NULL}, &made),
                MPI_ERR_TYPE, "array_of_types[1]");
    CHECK_ERROR(MPI_Type_dup((MPI_Datatype)MPI_COMM_WORLD, &made), MPI_ERR_TYPE, "oldtype");

    CHECK_ERROR(MPI_Type_contiguous_c(INT64_MAX / 2, MPI_INT, &made), MPI_ERR_ARG, "64 bits");
    CHECK_ERROR(MPI_Type_vector_c(2, 1, INT64_MAX / 2, MPI_INT, &made), MPI_ERR_ARG, "64 bits");
    CHECK_ERROR(MPI_Type_vector_c(1, INT64_MAX / 2, 1, MPI_INT, &made), MPI_ERR_ARG, "64 bits");
    CHECK_ERROR(MPI_Type_create_indexed_block_c(1, 1, (MPI_Count[]){INT64_MIN}, MPI_INT, &made), MPI_ERR_ARG,
                "64 bits");
    CHECK_ERROR(MPI_Type_create_resized(MPI_INT, 1, INT64_MAX, &made), MPI_ERR_ARG, "lb is 1");

    CHECK_ERROR(MPI_Type_match_size(7, 4, &made), MPI_ERR_ARG, "typeclass is 7");
    CHECK_ERROR(MPI_Type_match_size(MPI_TYPECLASS_REAL, 5, &made), MPI_ERR_ARG, "size is 5");
    CHECK_ERROR(MPI_Type_get_value_index(MPI_INT, MPI_DATATYPE_NULL, &made), MPI_ERR_TYPE, "index_type");
    CHECK_ERROR(MPI_Type_create_f90_integer(39, &made), MPI_ERR_ARG, "r is 39");
    CHECK_ERROR(MPI_Type_create_f90_real(34, 1, &made), MPI_ERR_ARG, "p is 34");
    CHECK_ERROR(MPI_Type_create_f90_complex(MPI_UNDEFINED, MPI_UNDEFINED, &made), MPI_ERR_ARG,
                "no Fortran kind");
}

static int subarray(int ndims, const int sizes[], const int subsizes[], const int starts[], int order)
{
    return MPI_Type_create_subarray(ndims, sizes, subsizes, starts, order, MPI_SHORT_INT, &made);
}

static int darray(int size, int rank, int distribution, int darg, int processes)
{
    return MPI_Type_create_darray(size, rank, 1, (int[]){10}, &distribution, &darg, &processes, MPI_ORDER_C,
                                  MPI_SHORT_INT, &made);
}

static void check_arrays(void)
{
    const MPI_Count huge[] = {1LL << 31, 1LL << 31}, none[] = {0, 0};
    CHECK_ERROR(subarray(-1, fours, ones, zeros, MPI_ORDER_C), MPI_ERR_ARG, "ndims is -1");
    CHECK_ERROR(subarray(2, fours, ones, zeros, 0), MPI_ERR_ARG, "order is 0");
    CHECK_ERROR(subarray(2, fours, NULL, zeros, MPI_ORDER_C), MPI_ERR_ARG, "array_of_subsizes is NULL");
    CHECK_ERROR(subarray(2, (int[]){-1, 4}, ones, zeros, MPI_ORDER_C), MPI_ERR_ARG,
                "array_of_sizes[0] is -1");
    CHECK_ERROR(subarray(2, fours, (int[]){1, 5}, zeros, MPI_ORDER_C), MPI_ERR_ARG,
                "array_of_subsizes[1] is 5, but must be at most 4");
    CHECK_ERROR(subarray(2, fours, ones, (int[]){4, 0}, MPI_ORDER_C), MPI_ERR_ARG, "array_of_starts[0] is 4");
    CHECK_ERROR(MPI_Type_create_subarray_c(2, huge, none, none, MPI_ORDER_C, MPI_INT, &made), MPI_ERR_ARG,
                "64 bits");

    CHECK_ERROR(darray(0, 0, MPI_DISTRIBUTE_CYCLIC, 1, 2), MPI_ERR_ARG, "size is 0");
    CHECK_ERROR(darray(2, 2, MPI_DISTRIBUTE_CYCLIC, 1, 2), MPI_ERR_RANK, "rank is 2");
    CHECK_ERROR(darray(2, 0, MPI_DISTRIBUTE_CYCLIC, 1, 0), MPI_ERR_ARG, "array_of_psizes[0] is 0");
    CHECK_ERROR(darray(3, 0, MPI_DISTRIBUTE_CYCLIC, 1, 2), MPI_ERR_ARG, "product of array_of_psizes");
    CHECK_ERROR(darray(2, 0, 5, 1, 2), MPI_ERR_ARG, "array_of_distribs[0] is 5");
    CHECK_ERROR(darray(2, 0, MPI_DISTRIBUTE_CYCLIC, 0, 2), MPI_ERR_ARG, "array_of_dargs[0] is 0");
    CHECK_ERROR(darray(2, 0, MPI_DISTRIBUTE_BLOCK, 4, 2), MPI_ERR_ARG,
                "array_of_dargs[0] is 4, but must be at least 5");
}

static void check_handles(void)
{
    int number, numbers[3];
    MPI_Aint address;
    MPI_Datatype type = MPI_INT, outer;
    CHECK_ERROR(MPI_Type_free(&type), MPI_ERR_TYPE, "MPI_INT, which is predefined");
    MPI_Type_create_f90_integer(3, &type);
    CHECK_ERROR(MPI_Type_free(&type), MPI_ERR_TYPE, "predefined");
    CHECK_ERROR(MPI_Type_free(NULL), MPI_ERR_ARG, "datatype is NULL");
    CHECK_ERROR(MPI_Type_commit(&(MPI_Datatype){MPI_DATATYPE_NULL}), MPI_ERR_TYPE, "datatype");
    CHECK_ERROR(MPI_Type_size(MPI_INT, NULL), MPI_ERR_ARG, "size is NULL");
    CHECK_ERROR(MPI_Type_get_extent(MPI_INT, &address, NULL), MPI_ERR_ARG, "extent is NULL");
    CHECK_ERROR(MPI_Type_get_true_extent(MPI_INT, NULL, &address), MPI_ERR_ARG, "true_lb is NULL");
    CHECK_ERROR(MPI_Type_set_name(MPI_INT, NULL), MPI_ERR_ARG, "type_name is NULL");
    CHECK_ERROR(MPI_Get_address(&number, NULL), MPI_ERR_ARG, "address is NULL");
    CHECK_ERROR(MPI_Type_get_contents(MPI_INT, 0, 0, 0, NULL, NULL, NULL), MPI_ERR_TYPE, "named type");

    MPI_Type_vector(1, 2, 3, MPI_INT, &type);
    CHECK_ERROR(MPI_Type_get_contents(type, 2, 0, 1, numbers, NULL, &made), MPI_ERR_ARG, "max_integers is 2");
    CHECK_ERROR(MPI_Type_get_contents(type, 3, 0, 1, numbers, NULL, NULL), MPI_ERR_ARG,
                "array_of_datatypes is NULL");
    MPI_Type_contiguous_c(1, type, &outer);
    CHECK_ERROR(MPI_Type_get_envelope(outer, &number, &number, &number, &number), MPI_ERR_TYPE, "_c form");
    CHECK_ERROR(MPI_Type_get_contents(outer, 3, 0, 1, numbers, NULL, &made), MPI_ERR_TYPE, "_c form");

    /* A freed handle is refused, whether or not another type keeps the object alive. */
    MPI_Datatype stale = type;
    MPI_Type_free(&type);
    CHECK_ERROR(MPI_Type_size(stale, &number), MPI_ERR_TYPE, "datatype");
    MPI_Type_free(&outer);
    CHECK_ERROR(MPI_Type_free(&stale), MPI_ERR_TYPE, "datatype");

    MPI_Status status;
    CHECK_ERROR(MPI_Get_count(MPI_STATUS_IGNORE, MPI_INT, &number), MPI_ERR_ARG, "status is NULL");
    CHECK_ERROR(MPI_Status_set_elements(&status, MPI_INT, -1), MPI_ERR_COUNT, "count is -1");
    CHECK_ERROR(MPI_Status_set_elements_c(&status, MPI_INT, INT64_MAX), MPI_ERR_COUNT, "2^63");
}

static void check_packing(void)
{
    MPI_Comm self = MPI_COMM_SELF;
    int values[2] = {0}, position = 1;
    char packed[8] = "1234567";
    CHECK_ERROR(MPI_Pack(values, 2, MPI_INT, packed, 8, &position, self), MPI_ERR_TRUNCATE, "outsize is 8");
    CHECK_ERROR(MPI_Unpack(packed, 8, &position, values, 2, MPI_INT, self), MPI_ERR_TRUNCATE, "insize is 8");
    CHECK(position == 1 && values[0] == 0 && strcmp(packed, "1234567") == 0);
    CHECK_ERROR(MPI_Pack(values, -1, MPI_INT, packed, 8, &position, self), MPI_ERR_COUNT, "incount is -1");
    CHECK_ERROR(MPI_Pack(values, 1, MPI_INT, packed, -8, &position, self), MPI_ERR_COUNT, "outsize is -8");
    CHECK_ERROR(MPI_Pack(values, 1, MPI_INT, NULL, 8, &position, self), MPI_ERR_BUFFER, "outbuf is NULL");
    CHECK_ERROR(MPI_Pack(values, 1, MPI_INT, packed, 8, NULL, self), MPI_ERR_ARG, "position is NULL");
    CHECK_ERROR(MPI_Pack(values, 1, MPI_INT, packed, 8, &(int){-1}, self), MPI_ERR_ARG, "position is -1");
    CHECK_ERROR(MPI_Unpack(packed, 8, &position, NULL, 1, MPI_INT, self), MPI_ERR_BUFFER, "outbuf is NULL");
    CHECK_ERROR(MPI_Pack_size(1, MPI_INT, MPI_COMM_NULL, &position), MPI_ERR_COMM, "comm");

    /* A duplicate is committed if its original is. */
    MPI_Datatype type, early, late;
    MPI_Type_contiguous(1, MPI_INT, &type);
    MPI_Type_dup(type, &early);
    MPI_Type_commit(&type);
    MPI_Type_dup(type, &late);
    CHECK_ERROR(MPI_Pack(values, 1, early, packed, 8, &position, self), MPI_ERR_TYPE, "not been committed");
    CHECK_EQUAL(MPI_Pack(values, 1, late, packed, 8, &position, self), MPI_SUCCESS);
    MPI_Type_free(&type);
    MPI_Type_free(&early);
    MPI_Type_free(&late);

    MPI_Aint at = 0;
    CHECK_ERROR(MPI_Pack_external_size("native", 1, MPI_INT, &at), MPI_ERR_UNSUPPORTED_DATAREP,
                "datarep is \"native\"");
    CHECK_ERROR(MPI_Pack_external(NULL, values, 1, MPI_INT, packed, 8, &at), MPI_ERR_ARG, "datarep is NULL");
    CHECK_ERROR(MPI_Pack_external("external32", &(long){1L << 31}, 1, MPI_LONG, packed, 8, &at),
                MPI_ERR_CONVERSION, "0x80000000");
    CHECK_ERROR(MPI_Pack_external("external32", L"\U0001F426", 1, MPI_WCHAR, packed, 8, &at),
                MPI_ERR_CONVERSION, "2 bytes");
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    check_constructors();
    check_arrays();
    check_handles();
    check_packing();
    MPI_Finalize();
    return 0;
}
