/* What the library says about Fortran agrees with its datatypes and operations. */
// run: -n 1
#include "test/support/check_mpi.h"

static void check_size(MPI_Info info, const char *key, MPI_Datatype type)
{
    char value[16];
    int size, found;
    MPI_Info_get_string(info, key, &(int){sizeof value}, value, &found);
    MPI_Type_size(type, &size);
    CHECK(found);
    CHECK_EQUAL(strtol(value, NULL, 10), size);
}

static void sizes(void)
{
    MPI_Info info;
    MPI_Abi_get_fortran_info(&info);
    check_size(info, "mpi_logical_size", MPI_LOGICAL);
    check_size(info, "mpi_integer_size", MPI_INTEGER);
    check_size(info, "mpi_real_size", MPI_REAL);
    check_size(info, "mpi_double_precision_size", MPI_DOUBLE_PRECISION);
    char value[16] = "";
    MPI_Info_get_string(info, "mpi_real16_supported", &(int){sizeof value}, value, &(int){0});
    CHECK(strcmp(value, "true") == 0);

    MPI_Info_set(info, "mpi_integer_size", "8");
    CHECK_ERROR(MPI_Abi_set_fortran_info(info), MPI_ERR_ABI, "mpi_integer_size is \"8\"");
    MPI_Info_set(info, "mpi_integer_size", "4");
    CHECK_EQUAL(MPI_Abi_set_fortran_info(info), MPI_SUCCESS);
    CHECK_ERROR(MPI_Abi_set_fortran_info(info), MPI_ERR_ABI, "already");
    MPI_Info_free(&info);
}

static void booleans(void)
{
    int16_t yes[2] = {7, 7}, no = 7;
    int is_set = 0;
    MPI_Abi_get_fortran_booleans(sizeof no, yes, &no, &is_set);
    CHECK(is_set && yes[0] != no && yes[1] == 7);
    int16_t result = no;
    MPI_Reduce_local(yes, &result, 1, MPI_LOGICAL2, MPI_LOR);
    CHECK_EQUAL(result, yes[0]);
    MPI_Reduce_local(yes, &result, 1, MPI_LOGICAL2, MPI_LXOR);
    CHECK_EQUAL(result, no);

    CHECK_ERROR(MPI_Abi_get_fortran_booleans(3, yes, &no, &is_set), MPI_ERR_ARG, "logical_size is 3");
    CHECK_ERROR(MPI_Abi_set_fortran_booleans(sizeof no, &(int16_t){-1}, &no), MPI_ERR_ABI, "only 1");
    CHECK_EQUAL(MPI_Abi_set_fortran_booleans(sizeof no, yes, &no), MPI_SUCCESS);
    CHECK_ERROR(MPI_Abi_set_fortran_booleans(sizeof no, yes, &no), MPI_ERR_ABI, "already");
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    sizes();
    booleans();
    return MPI_Finalize();
}
