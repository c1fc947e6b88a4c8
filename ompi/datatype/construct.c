/* The constructors, apart from those of arrays. Each entry point lists its arguments, and names the
 * function that compiles them. */
#include "ompi/datatype/construct.h"

#include "ompi/api.h"

static const struct datatype *old_layout(const struct ompi_constructor *call, MPI_Count block)
{
    /* In a replay the user may have freed the handle, which ompi_type_find would then refuse. */
    MPI_Datatype handle = call->types[call->combiner == MPI_COMBINER_STRUCT ? block : 0];
    return &(ompi_is_predefined(handle) ? ompi_type_find(handle) : (struct ompi_type *)handle)->layout;
}

static int64_t in_bytes(struct datatype_builder *builder, const struct ompi_argument *displacements,
                        MPI_Count index, const struct datatype *old)
{
    return datatype_builder_scale(builder, ompi_argument_at(displacements, index),
                                  displacements->role == OMPI_INDEX ? old->extent : 1);
}

/* No arguments. */
int ompi_layout_copy(const struct ompi_constructor *call, struct datatype *layout)
{
    struct datatype_builder builder = {.outline = call->outline};
    datatype_builder_add(&builder, old_layout(call, 0), 0, 1, 0);
    return datatype_builder_finish(&builder, layout);
}

/* lb, extent. */
static int lay_out_resized(const struct ompi_constructor *call, struct datatype *layout)
{
    int64_t lb = ompi_argument_at(&call->arguments[0], 0), extent = ompi_argument_at(&call->arguments[1], 0),
            ub;
    if (__builtin_add_overflow(lb, extent, &ub))
        return OPAL_ERROR(MPI_ERR_ARG,
                          "lb is %" PRId64 " and extent is %" PRId64 ", whose sum does not fit in 64 bits",
                          lb, extent);
    OPAL_TRY(ompi_layout_copy(call, layout));
    datatype_resize(layout, lb, extent);
    return MPI_SUCCESS;
}

/* count. */
static int lay_out_contiguous(const struct ompi_constructor *call, struct datatype *layout)
{
    const struct datatype *old = old_layout(call, 0);
    struct datatype_builder builder = {.outline = call->outline};
    datatype_builder_add(&builder, old, 0, ompi_argument_at(&call->arguments[0], 0), old->extent);
    return datatype_builder_finish(&builder, layout);
}

/* count, blocklength, stride. */
static int lay_out_vector(const struct ompi_constructor *call, struct datatype *layout)
{
    const struct datatype *old = old_layout(call, 0);
    struct datatype_builder builder = {.outline = call->outline};
    int64_t count = ompi_argument_at(&call->arguments[0], 0),
            length = ompi_argument_at(&call->arguments[1], 0);
    /* Any two objects are evenly spaced, but more are an array. */
    builder.spans_objects = count == 2 && call->arguments[2].role == OMPI_ADDRESS;
    int64_t stride = count > 1 ? in_bytes(&builder, &call->arguments[2], 0, old) : 0;
    datatype_builder_add_rows(&builder, old, 0, count, stride, length, old->extent);
    return datatype_builder_finish(&builder, layout);
}

/* count, one blocklength or an array of them, displacements. */
static int lay_out_blocks(const struct ompi_constructor *call, struct datatype *layout)
{
    struct datatype_builder builder = {.outline = call->outline};
    MPI_Count count = ompi_argument_at(&call->arguments[0], 0);
    builder.spans_objects = count > 1 && call->arguments[2].role == OMPI_ADDRESS;
    for (MPI_Count i = 0; i < count; i++) {
        const struct datatype *old = old_layout(call, i);
        int64_t length = ompi_argument_at(&call->arguments[1], i);
        if (length > 0)
            datatype_builder_add(&builder, old, in_bytes(&builder, &call->arguments[2], i, old), length,
                                 old->extent);
    }
    return datatype_builder_finish(&builder, layout);
}

OMPI_API(Type_contiguous, int count, MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    return OMPI_CONSTRUCT(MPI_COMBINER_CONTIGUOUS, false, &oldtype, lay_out_contiguous,
                          OMPI_ONE(OMPI_COUNT, count));
}

OMPI_API(Type_contiguous_c, MPI_Count count, MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    return OMPI_CONSTRUCT(MPI_COMBINER_CONTIGUOUS, true, &oldtype, lay_out_contiguous,
                          OMPI_ONE(OMPI_COUNT, count));
}

OMPI_API(Type_vector, int count, int blocklength, int stride, MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    return OMPI_CONSTRUCT(MPI_COMBINER_VECTOR, false, &oldtype, lay_out_vector, OMPI_ONE(OMPI_COUNT, count),
                          OMPI_ONE(OMPI_LENGTH, blocklength), OMPI_ONE(OMPI_INDEX, stride));
}

OMPI_API(Type_vector_c, MPI_Count count, MPI_Count blocklength, MPI_Count stride, MPI_Datatype oldtype,
         MPI_Datatype *newtype)
{
    return OMPI_CONSTRUCT(MPI_COMBINER_VECTOR, true, &oldtype, lay_out_vector, OMPI_ONE(OMPI_COUNT, count),
                          OMPI_ONE(OMPI_LENGTH, blocklength), OMPI_ONE(OMPI_INDEX, stride));
}

OMPI_API(Type_create_hvector, int count, int blocklength, MPI_Aint stride, MPI_Datatype oldtype,
         MPI_Datatype *newtype)
{
    return OMPI_CONSTRUCT(MPI_COMBINER_HVECTOR, false, &oldtype, lay_out_vector, OMPI_ONE(OMPI_COUNT, count),
                          OMPI_ONE(OMPI_LENGTH, blocklength), OMPI_ONE(OMPI_ADDRESS, stride));
}

OMPI_API(Type_create_hvector_c, MPI_Count count, MPI_Count blocklength, MPI_Count stride,
         MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    return OMPI_CONSTRUCT(MPI_COMBINER_HVECTOR, true, &oldtype, lay_out_vector, OMPI_ONE(OMPI_COUNT, count),
                          OMPI_ONE(OMPI_LENGTH, blocklength), OMPI_ONE(OMPI_ADDRESS, stride));
}

OMPI_API(Type_indexed, int count, const int array_of_blocklengths[], const int array_of_displacements[],
         MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    return OMPI_CONSTRUCT(MPI_COMBINER_INDEXED, false, &oldtype, lay_out_blocks, OMPI_ONE(OMPI_COUNT, count),
                          OMPI_MANY(OMPI_LENGTH, array_of_blocklengths, count),
                          OMPI_MANY(OMPI_INDEX, array_of_displacements, count));
}

OMPI_API(Type_indexed_c, MPI_Count count, const MPI_Count array_of_blocklengths[],
         const MPI_Count array_of_displacements[], MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    return OMPI_CONSTRUCT(MPI_COMBINER_INDEXED, true, &oldtype, lay_out_blocks, OMPI_ONE(OMPI_COUNT, count),
                          OMPI_MANY(OMPI_LENGTH, array_of_blocklengths, count),
                          OMPI_MANY(OMPI_INDEX, array_of_displacements, count));
}

OMPI_API(Type_create_hindexed, int count, const int array_of_blocklengths[],
         const MPI_Aint array_of_displacements[], MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    return OMPI_CONSTRUCT(MPI_COMBINER_HINDEXED, false, &oldtype, lay_out_blocks, OMPI_ONE(OMPI_COUNT, count),
                          OMPI_MANY(OMPI_LENGTH, array_of_blocklengths, count),
                          OMPI_MANY(OMPI_ADDRESS, array_of_displacements, count));
}

OMPI_API(Type_create_hindexed_c, MPI_Count count, const MPI_Count array_of_blocklengths[],
         const MPI_Count array_of_displacements[], MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    return OMPI_CONSTRUCT(MPI_COMBINER_HINDEXED, true, &oldtype, lay_out_blocks, OMPI_ONE(OMPI_COUNT, count),
                          OMPI_MANY(OMPI_LENGTH, array_of_blocklengths, count),
                          OMPI_MANY(OMPI_ADDRESS, array_of_displacements, count));
}

OMPI_API(Type_create_indexed_block, int count, int blocklength, const int array_of_displacements[],
         MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    return OMPI_CONSTRUCT(MPI_COMBINER_INDEXED_BLOCK, false, &oldtype, lay_out_blocks,
                          OMPI_ONE(OMPI_COUNT, count), OMPI_ONE(OMPI_LENGTH, blocklength),
                          OMPI_MANY(OMPI_INDEX, array_of_displacements, count));
}

OMPI_API(Type_create_indexed_block_c, MPI_Count count, MPI_Count blocklength,
         const MPI_Count array_of_displacements[], MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    return OMPI_CONSTRUCT(MPI_COMBINER_INDEXED_BLOCK, true, &oldtype, lay_out_blocks,
                          OMPI_ONE(OMPI_COUNT, count), OMPI_ONE(OMPI_LENGTH, blocklength),
                          OMPI_MANY(OMPI_INDEX, array_of_displacements, count));
}

OMPI_API(Type_create_hindexed_block, int count, int blocklength, const MPI_Aint array_of_displacements[],
         MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    return OMPI_CONSTRUCT(MPI_COMBINER_HINDEXED_BLOCK, false, &oldtype, lay_out_blocks,
                          OMPI_ONE(OMPI_COUNT, count), OMPI_ONE(OMPI_LENGTH, blocklength),
                          OMPI_MANY(OMPI_ADDRESS, array_of_displacements, count));
}

OMPI_API(Type_create_hindexed_block_c, MPI_Count count, MPI_Count blocklength,
         const MPI_Count array_of_displacements[], MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    return OMPI_CONSTRUCT(MPI_COMBINER_HINDEXED_BLOCK, true, &oldtype, lay_out_blocks,
                          OMPI_ONE(OMPI_COUNT, count), OMPI_ONE(OMPI_LENGTH, blocklength),
                          OMPI_MANY(OMPI_ADDRESS, array_of_displacements, count));
}

OMPI_API(Type_create_struct, int count, const int array_of_blocklengths[],
         const MPI_Aint array_of_displacements[], const MPI_Datatype array_of_types[], MPI_Datatype *newtype)
{
    return OMPI_CONSTRUCT(MPI_COMBINER_STRUCT, false, array_of_types, lay_out_blocks,
                          OMPI_ONE(OMPI_COUNT, count), OMPI_MANY(OMPI_LENGTH, array_of_blocklengths, count),
                          OMPI_MANY(OMPI_ADDRESS, array_of_displacements, count));
}

OMPI_API(Type_create_struct_c, MPI_Count count, const MPI_Count array_of_blocklengths[],
         const MPI_Count array_of_displacements[], const MPI_Datatype array_of_types[], MPI_Datatype *newtype)
{
    return OMPI_CONSTRUCT(MPI_COMBINER_STRUCT, true, array_of_types, lay_out_blocks,
                          OMPI_ONE(OMPI_COUNT, count), OMPI_MANY(OMPI_LENGTH, array_of_blocklengths, count),
                          OMPI_MANY(OMPI_ADDRESS, array_of_displacements, count));
}

OMPI_API(Type_create_resized, MPI_Datatype oldtype, MPI_Aint lb, MPI_Aint extent, MPI_Datatype *newtype)
{
    return OMPI_CONSTRUCT(MPI_COMBINER_RESIZED, false, &oldtype, lay_out_resized, OMPI_ONE(OMPI_ADDRESS, lb),
                          OMPI_ONE(OMPI_ADDRESS, extent));
}

OMPI_API(Type_create_resized_c, MPI_Datatype oldtype, MPI_Count lb, MPI_Count extent, MPI_Datatype *newtype)
{
    return OMPI_CONSTRUCT(MPI_COMBINER_RESIZED, true, &oldtype, lay_out_resized, OMPI_ONE(OMPI_ADDRESS, lb),
                          OMPI_ONE(OMPI_ADDRESS, extent));
}
