/* MPI_Type_create_subarray and MPI_Type_create_darray. Both select indices along each dimension of
 * an array, and have the whole array as their extent. */
#include "ompi/api.h"
#include "ompi/base/foreign.h"
#include "ompi/datatype/construct.h"

/* Of a dimension's `size` indices: `blocks` blocks of `length`, `period` apart from `start` on, and
 * then a shorter block of `tail`. */
struct selection {
    int64_t size, start, blocks, length, period, tail;
};

/* Checks the arguments for one dimension. Dimensions are asked for in any order. */
typedef int select_fn(const struct ompi_argument *arguments, int dimension, struct selection *selection);

static int get_within(const struct ompi_argument *argument, int index, int64_t low, int64_t high,
                      int64_t *value)
{
    *value = ompi_argument_at(argument, index);
    if (*value >= low && *value <= high)
        return MPI_SUCCESS;
    return OPAL_ERROR(MPI_ERR_ARG, "%s[%d] is %" PRId64 ", but must be at %s %" PRId64, argument->name, index,
                      *value, *value < low ? "least" : "most", *value < low ? low : high);
}

/* Replaces `layout`, which is one index's data, by the selection's, and `extent` by the dimension's. */
static int add_dimension(const struct selection *selection, struct datatype *layout, int64_t *extent)
{
    struct datatype_builder builder = {.outline = layout->outline};
    struct datatype inner = *layout;
    int64_t step = *extent;
    *extent = datatype_builder_scale(&builder, selection->size, step);
    /* What follows lies within the dimension, so it cannot overflow if that did not. */
    if (!builder.error && selection->blocks > 0)
        datatype_builder_add_rows(&builder, &inner, selection->start * step, selection->blocks,
                                  selection->period * step, selection->length, step);
    if (!builder.error && selection->tail > 0)
        datatype_builder_add(&builder, &inner,
                             (selection->start + selection->blocks * selection->period) * step,
                             selection->tail, step);
    datatype_destroy(&inner);
    return datatype_builder_finish(&builder, layout);
}

static int lay_out_array(const struct ompi_constructor *call, int ndims, int order, select_fn *select,
                         struct datatype *layout)
{
    if (order != MPI_ORDER_C && order != MPI_ORDER_FORTRAN)
        return OPAL_ERROR(MPI_ERR_ARG, "order is %d, but must be MPI_ORDER_C or MPI_ORDER_FORTRAN", order);
    if (ndims < 0)
        return OPAL_ERROR(MPI_ERR_ARG, "ndims is %d, but must not be negative", ndims);
    if (ndims == 0)
        return datatype_builder_finish(&(struct datatype_builder){0}, layout);
    OPAL_TRY(ompi_layout_copy(call, layout));
    int64_t extent = layout->extent;
    for (int i = 0; i < ndims; i++) {
        struct selection selection;
        int error = select(call->arguments, order == MPI_ORDER_C ? ndims - 1 - i : i, &selection);
        if (!error)
            error = add_dimension(&selection, layout, &extent);
        if (error) {
            datatype_destroy(layout);
            return error;
        }
    }
    datatype_resize(layout, 0, extent);
    return MPI_SUCCESS;
}

/* ---- Subarrays ---- */

enum { SUB_NDIMS, SUB_SIZES, SUB_SUBSIZES, SUB_STARTS, SUB_ORDER };

static int select_range(const struct ompi_argument *arguments, int dimension, struct selection *selection)
{
    *selection = (struct selection){0};
    OPAL_TRY(get_within(&arguments[SUB_SIZES], dimension, 0, INT64_MAX, &selection->size));
    OPAL_TRY(get_within(&arguments[SUB_SUBSIZES], dimension, 0, selection->size, &selection->tail));
    return get_within(&arguments[SUB_STARTS], dimension, 0, selection->size - selection->tail,
                      &selection->start);
}

static int lay_out_subarray(const struct ompi_constructor *call, struct datatype *layout)
{
    int ndims = (int)ompi_argument_at(&call->arguments[SUB_NDIMS], 0);
    return lay_out_array(call, ndims, (int)ompi_argument_at(&call->arguments[SUB_ORDER], 0), select_range,
                         layout);
}

/* ---- Distributed arrays ---- */

enum { DIST_SIZE, DIST_RANK, DIST_NDIMS, DIST_GSIZES, DIST_DISTRIBS, DIST_DARGS, DIST_PSIZES, DIST_ORDER };

/* Every distribution is cyclic, with some length of block. */
static int get_block_length(const struct ompi_argument *arguments, int dimension, int64_t size,
                            int64_t processes, int64_t *length)
{
    int64_t distribution = ompi_argument_at(&arguments[DIST_DISTRIBS], dimension);
    int64_t shortest = distribution == MPI_DISTRIBUTE_BLOCK ? (size - 1) / processes + 1 : 1;
    if (distribution == MPI_DISTRIBUTE_NONE)
        *length = size;
    else if (distribution != MPI_DISTRIBUTE_BLOCK && distribution != MPI_DISTRIBUTE_CYCLIC)
        return OPAL_ERROR(MPI_ERR_ARG,
                          "array_of_distribs[%d] is %" PRId64 ", which is no MPI_DISTRIBUTE_ constant",
                          dimension, distribution);
    else if (ompi_argument_at(&arguments[DIST_DARGS], dimension) == ompi_foreign.default_darg)
        *length = shortest;
    else
        return get_within(&arguments[DIST_DARGS], dimension, shortest, INT64_MAX, length);
    return MPI_SUCCESS;
}

/* The grid of processes is in row-major order, whatever the array's. */
static int64_t grid_coordinate(const struct ompi_argument *arguments, int dimension)
{
    const struct ompi_argument *grid = &arguments[DIST_PSIZES];
    int64_t rank = ompi_argument_at(&arguments[DIST_RANK], 0);
    for (int64_t later = grid->length - 1; later > dimension && rank > 0; later--)
        rank /= ompi_argument_at(grid, later);
    return rank % ompi_argument_at(grid, dimension);
}

static int select_share(const struct ompi_argument *arguments, int dimension, struct selection *selection)
{
    int64_t processes = ompi_argument_at(&arguments[DIST_PSIZES], dimension), size, length;
    OPAL_TRY(get_within(&arguments[DIST_GSIZES], dimension, 0, INT64_MAX, &size));
    OPAL_TRY(get_block_length(arguments, dimension, OPAL_MAX(size, 1), processes, &length));
    int64_t coordinate = grid_coordinate(arguments, dimension), whole_blocks = size / length;
    *selection = (struct selection){.size = size, .length = length};
    if (coordinate > whole_blocks)
        return MPI_SUCCESS;
    selection->start = coordinate * length;
    selection->blocks = whole_blocks / processes + (coordinate < whole_blocks % processes);
    selection->period = processes <= whole_blocks ? processes * length : 0;
    selection->tail = coordinate == whole_blocks % processes ? size % length : 0;
    return MPI_SUCCESS;
}

static int lay_out_darray(const struct ompi_constructor *call, struct datatype *layout)
{
    const struct ompi_argument *arguments = call->arguments;
    int size = (int)ompi_argument_at(&arguments[DIST_SIZE], 0);
    int rank = (int)ompi_argument_at(&arguments[DIST_RANK], 0);
    int ndims = (int)ompi_argument_at(&arguments[DIST_NDIMS], 0);
    if (size <= 0)
        return OPAL_ERROR(MPI_ERR_ARG, "size is %d, but must be positive", size);
    if (rank < 0 || rank >= size)
        return OPAL_ERROR(MPI_ERR_RANK, "rank is %d, but size is %d", rank, size);
    int64_t grid_size = 1;
    for (int i = 0; i < ndims && grid_size <= size; i++) {
        int64_t processes;
        OPAL_TRY(get_within(&arguments[DIST_PSIZES], i, 1, size, &processes));
        grid_size *= processes;
    }
    if (ndims > 0 && grid_size != size)
        return OPAL_ERROR(MPI_ERR_ARG, "size is %d, which is not the product of array_of_psizes", size);
    return lay_out_array(call, ndims, (int)ompi_argument_at(&arguments[DIST_ORDER], 0), select_share, layout);
}

OMPI_API(Type_create_subarray, int ndims, const int array_of_sizes[], const int array_of_subsizes[],
         const int array_of_starts[], int order, MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    return OMPI_CONSTRUCT(MPI_COMBINER_SUBARRAY, false, &oldtype, lay_out_subarray,
                          OMPI_ONE(OMPI_ALWAYS_INT, ndims), OMPI_MANY(OMPI_INDEX, array_of_sizes, ndims),
                          OMPI_MANY(OMPI_INDEX, array_of_subsizes, ndims),
                          OMPI_MANY(OMPI_INDEX, array_of_starts, ndims), OMPI_ONE(OMPI_ALWAYS_INT, order));
}

OMPI_API(Type_create_subarray_c, int ndims, const MPI_Count array_of_sizes[],
         const MPI_Count array_of_subsizes[], const MPI_Count array_of_starts[], int order,
         MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    return OMPI_CONSTRUCT(MPI_COMBINER_SUBARRAY, true, &oldtype, lay_out_subarray,
                          OMPI_ONE(OMPI_ALWAYS_INT, ndims), OMPI_MANY(OMPI_INDEX, array_of_sizes, ndims),
                          OMPI_MANY(OMPI_INDEX, array_of_subsizes, ndims),
                          OMPI_MANY(OMPI_INDEX, array_of_starts, ndims), OMPI_ONE(OMPI_ALWAYS_INT, order));
}

OMPI_API(Type_create_darray, int size, int rank, int ndims, const int array_of_gsizes[],
         const int array_of_distribs[], const int array_of_dargs[], const int array_of_psizes[], int order,
         MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    return OMPI_CONSTRUCT(
        MPI_COMBINER_DARRAY, false, &oldtype, lay_out_darray, OMPI_ONE(OMPI_ALWAYS_INT, size),
        OMPI_ONE(OMPI_ALWAYS_INT, rank), OMPI_ONE(OMPI_ALWAYS_INT, ndims),
        OMPI_MANY(OMPI_INDEX, array_of_gsizes, ndims), OMPI_MANY(OMPI_ALWAYS_INT, array_of_distribs, ndims),
        OMPI_MANY(OMPI_ALWAYS_INT, array_of_dargs, ndims), OMPI_MANY(OMPI_ALWAYS_INT, array_of_psizes, ndims),
        OMPI_ONE(OMPI_ALWAYS_INT, order));
}

OMPI_API(Type_create_darray_c, int size, int rank, int ndims, const MPI_Count array_of_gsizes[],
         const int array_of_distribs[], const int array_of_dargs[], const int array_of_psizes[], int order,
         MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    return OMPI_CONSTRUCT(
        MPI_COMBINER_DARRAY, true, &oldtype, lay_out_darray, OMPI_ONE(OMPI_ALWAYS_INT, size),
        OMPI_ONE(OMPI_ALWAYS_INT, rank), OMPI_ONE(OMPI_ALWAYS_INT, ndims),
        OMPI_MANY(OMPI_INDEX, array_of_gsizes, ndims), OMPI_MANY(OMPI_ALWAYS_INT, array_of_distribs, ndims),
        OMPI_MANY(OMPI_ALWAYS_INT, array_of_dargs, ndims), OMPI_MANY(OMPI_ALWAYS_INT, array_of_psizes, ndims),
        OMPI_ONE(OMPI_ALWAYS_INT, order));
}
