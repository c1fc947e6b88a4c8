/* MPI_Dims_create, against a search that tries every product. */
// run: -n 1
#include "test/support/check_mpi.h"

#include <limits.h>

enum { MAX_DIMS = 40 };

/* The greatest last factor with which `rest` is a product of `count` non-increasing ones; 0 if it is not. */
static int greatest_last(int rest, int count, int limit)
{
    if (count == 0 || rest == 1)
        return rest > 1 ? 0 : count == 0 ? limit : 1;
    int best = 0;
    for (int factor = 2; factor <= limit && factor <= rest; factor++) {
        int last = rest % factor ? 0 : greatest_last(rest / factor, count - 1, factor);
        best = last > best ? last : best;
    }
    return best;
}

static int least_spread(int nnodes, int ndims)
{
    int best = INT_MAX;
    for (int first = 1; first <= nnodes; first++) {
        int last = nnodes % first ? 0 : greatest_last(nnodes / first, ndims - 1, first);
        if (last && first - last < best)
            best = first - last;
    }
    return best;
}

/* Returns the spread. */
static int check_product(int nnodes, int ndims)
{
    int dims[MAX_DIMS] = {0};
    int64_t product = 1;
    MPI_Dims_create(nnodes, ndims, dims);
    for (int i = 0; i < ndims; i++) {
        CHECK(dims[i] > 0 && (i == 0 || dims[i] <= dims[i - 1]));
        product *= dims[i];
    }
    CHECK_EQUAL(product, nnodes);
    return dims[0] - dims[ndims - 1];
}

static void check_dims(int nnodes, int ndims, int *dims, const int *expected)
{
    MPI_Dims_create(nnodes, ndims, dims);
    for (int i = 0; i < ndims; i++)
        CHECK_EQUAL(dims[i], expected[i]);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    for (int nnodes = 1; nnodes <= 3000; nnodes++)
        for (int ndims = 1; ndims <= 6; ndims++)
            if (check_product(nnodes, ndims) != least_spread(nnodes, ndims))
                FAIL("%d in %d dimensions is not as even as it could be", nnodes, ndims);
    /* A prime, the most divisors, the most factors, the most primes, and a large prime among small ones. */
    const int hard[] = {INT_MAX, 2095133040, 1 << 30, 223092870, 2 * 2 * 2 * 3 * 3 * 5 * 7 * 11 * 65537};
    for (int i = 0; i < 5; i++)
        for (int ndims = 1; ndims <= MAX_DIMS; ndims++)
            check_product(hard[i], ndims);
    CHECK_EQUAL(check_product(46340 * 46340, 2), 0);
    CHECK_EQUAL(check_product(1289 * 1290 * 1291, 3), 2);
    CHECK_EQUAL(check_product(1 << 30, 30), 0);
    CHECK_EQUAL(check_product(1 << 30, MAX_DIMS), 1);
    check_dims(72, 2, (int[2]){0}, (int[]){9, 8});
    /* 20 x 18 x 14 and 14 x 12 x 12 x 7 x 7 have the same spreads. */
    check_dims(98784, 5, (int[5]){0}, (int[]){14, 14, 9, 8, 7});
    check_dims(5040, 3, (int[3]){0}, (int[]){21, 16, 15});
    check_dims(20, 4, (int[4]){0}, (int[]){5, 2, 2, 1});
    check_dims(60, 4, (int[]){0, 2, 0, 1}, (int[]){6, 2, 5, 1});
    check_dims(6, 2, (int[]){2, 3}, (int[]){2, 3});

    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CHECK_EQUAL(MPI_Dims_create(1, 0, NULL), MPI_SUCCESS);
    CHECK_ERROR(MPI_Dims_create(0, 1, (int[]){0}), MPI_ERR_ARG, "nnodes is 0");
    CHECK_ERROR(MPI_Dims_create(4, -1, (int[]){0}), MPI_ERR_DIMS, "ndims is -1");
    CHECK_ERROR(MPI_Dims_create(4, 1, NULL), MPI_ERR_ARG, "dims is NULL");
    CHECK_ERROR(MPI_Dims_create(4, 2, (int[]){0, -2}), MPI_ERR_DIMS, "dims[1] is -2");
    CHECK_ERROR(MPI_Dims_create(7, 3, (int[]){0, 3, 0}), MPI_ERR_DIMS, "dims[1] is 3");
    CHECK_ERROR(MPI_Dims_create(8, 2, (int[]){2, 2}), MPI_ERR_DIMS, "their product is 4");
    return MPI_Finalize();
}
