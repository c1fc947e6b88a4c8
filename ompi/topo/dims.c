/* MPI_Dims_create. Of all the ways to write a number as a product of non-increasing factors, it finds
 * one with the least spread between the first and the last. A tie goes to the greater last factor, then to
 * the greater one before it, and so on.
 *
 * A factor of 1 beside a composite one never wins, because splitting that is better. So the search looks for
 * at most as many factors as the number has primes, all above 1, and leaves any branch that cannot tie. */
#include "ompi/api.h"

#include <limits.h>

/* For any int: 2,095,133,040 has the most divisors, and 2^30 the most factors. */
enum { MAX_DIVISORS = 1600, MAX_PRIMES = 9, MAX_FACTORS = 30 };

struct search {
    int divisors[MAX_DIVISORS], divisor_count; /* both lists increase */
    int primes[MAX_PRIMES], prime_count;
    int length; /* of a trial; list_divisors starts it at the number of prime factors */
    int trial[MAX_FACTORS], best[MAX_FACTORS];
    int best_spread;
};

static void list_divisors(struct search *search, int number)
{
    int small = 0;
    for (int divisor = 1; divisor <= number / divisor; divisor++)
        if (number % divisor == 0)
            search->divisors[small++] = divisor;
    search->divisor_count = small;
    for (int i = small - 1; i >= 0; i--)
        if (number / search->divisors[i] != search->divisors[i])
            search->divisors[search->divisor_count++] = number / search->divisors[i];

    for (int i = 1; i < search->divisor_count; i++) {
        int divisor = search->divisors[i];
        if (number % divisor == 0)
            search->primes[search->prime_count++] = divisor;
        for (; number % divisor == 0; number /= divisor)
            search->length++;
    }
}

static int largest_prime(const struct search *search, int number)
{
    for (int i = search->prime_count - 1; i >= 0; i--)
        if (number % search->primes[i] == 0)
            return search->primes[i];
    return 1;
}

/* Exact up to INT_MAX, and otherwise some larger number. */
static int64_t power(int base, int exponent)
{
    int64_t result = 1;
    while (exponent-- > 0 && result <= INT_MAX)
        result *= base;
    return result;
}

static void keep_if_better(struct search *search)
{
    int last = search->length - 1, spread = search->trial[0] - search->trial[last];
    while (last > 0 && search->trial[last] == search->best[last])
        last--;
    if (spread < search->best_spread ||
        (spread == search->best_spread && search->trial[last] > search->best[last])) {
        search->best_spread = spread;
        memcpy(search->best, search->trial, sizeof search->best);
    }
}

/* Tries the ways to write `rest` as the factors from `position` on, none above `limit`. The recursion is at
 * most MAX_FACTORS deep. */
static void extend(struct search *search, int position, int rest, int limit) // NOLINT(misc-no-recursion)
{
    int remaining = search->length - position;
    if (remaining == 0) {
        keep_if_better(search);
        return;
    }
    int lowest = largest_prime(search, rest);
    for (int i = 0; i < search->divisor_count && search->divisors[i] <= OPAL_MIN(limit, rest); i++) {
        int factor = search->divisors[i];
        if (factor < lowest || rest % factor != 0 || power(factor, remaining) < rest)
            continue;
        search->trial[position] = factor;
        int least_to_tie = OPAL_MAX(search->trial[0] - search->best_spread, 2);
        if (power(least_to_tie, remaining - 1) > rest / factor)
            return;
        extend(search, position + 1, rest / factor, factor);
    }
}

static int dims_create(int nnodes, int ndims, int *dims)
{
    if (nnodes <= 0)
        return OPAL_ERROR(MPI_ERR_ARG, "nnodes is %d, but must be positive", nnodes);
    if (ndims < 0)
        return OPAL_ERROR(MPI_ERR_DIMS, "ndims is %d, but must not be negative", ndims);
    OPAL_TRY(ompi_check_array("dims", dims, "ndims", ndims));
    int rest = nnodes, unset = 0;
    for (int i = 0; i < ndims; i++) {
        if (dims[i] < 0)
            return OPAL_ERROR(MPI_ERR_DIMS, "dims[%d] is %d, but must not be negative", i, dims[i]);
        if (dims[i] == 0)
            unset++;
        else if (rest % dims[i] == 0)
            rest /= dims[i];
        else
            return OPAL_ERROR(MPI_ERR_DIMS,
                              "dims[%d] is %d, so the product of dims does not divide nnodes (%d)", i,
                              dims[i], nnodes);
    }
    if (unset == 0 && rest > 1)
        return OPAL_ERROR(MPI_ERR_DIMS, "no element of dims is 0, and their product is %d, not nnodes (%d)",
                          nnodes / rest, nnodes);

    struct search search = {.best_spread = INT_MAX};
    list_divisors(&search, rest);
    search.length = OPAL_MIN(search.length, unset);
    if (search.length > 0)
        extend(&search, 0, rest, rest);
    for (int i = 0, next = 0; i < ndims; i++)
        if (dims[i] == 0)
            dims[i] = next < search.length ? search.best[next++] : 1;
    return MPI_SUCCESS;
}

OMPI_API(Dims_create, int nnodes, int ndims, int dims[])
{
    return OMPI_CALL(MPI_COMM_SELF, dims_create(nnodes, ndims, dims));
}
