/* Random nested datatypes, from every constructor in both its forms, each with the type map that the
 * standard gives it. */
#pragma once

#include "test/datatype/type_map.h"
#include "test/support/check_mpi.h"

enum { MAX_BLOCKS = 12, MAX_DIMENSIONS = 3, MAX_PART_SCALARS = 150 };

struct model {
    MPI_Datatype type;
    struct type_map map;
};

/* Gives the types that the others are made from. They are derived, so that all can be freed. */
typedef struct model leaf_fn(void);

static inline struct model model_scalar(MPI_Datatype scalar, int size)
{
    struct model model = {.map = map_scalar(size)};
    MPI_Type_dup(scalar, &model.type);
    return model;
}

static inline void model_destroy(struct model *model)
{
    MPI_Type_free(&model->type);
    free(model->map.entries);
}

/* One array in the three widths that constructors take. */
struct numbers {
    int ints[MAX_BLOCKS];
    MPI_Aint addresses[MAX_BLOCKS];
    MPI_Count counts[MAX_BLOCKS];
};

static inline int64_t set_number(struct numbers *numbers, int index, int64_t value)
{
    numbers->ints[index] = (int)value;
    return numbers->counts[index] = numbers->addresses[index] = value;
}

/* Calls a constructor or its _c form, given the arguments of each. */
#define EITHER(name, small, large) CHECK_EQUAL(random_in(0, 1) ? name small : name##_c large, MPI_SUCCESS)
#define EITHER_ALIKE(name, ...) EITHER(name, (__VA_ARGS__), (__VA_ARGS__))

static inline int64_t random_count(void)
{
    return random_in(0, 25) ? random_in(1, random_in(0, 2) ? 3 : MAX_BLOCKS) : 0;
}

static inline void make_vector(struct model *model, const struct model *old)
{
    int64_t extent = map_bounds(&old->map).extent, count = random_count(), length = random_count();
    int64_t stride = (length + random_in(0, 2)) * (random_in(0, 3) ? 1 : -1), bytes = stride * extent;
    switch (random_in(0, 2)) {
    case 0:
        count = 1;
        EITHER_ALIKE(MPI_Type_contiguous, length, old->type, &model->type);
        break;
    case 1:
        EITHER_ALIKE(MPI_Type_vector, count, length, stride, old->type, &model->type);
        break;
    default:
        bytes += random_in(0, 5) * (bytes < 0 ? -1 : 1);
        EITHER_ALIKE(MPI_Type_create_hvector, count, length, bytes, old->type, &model->type);
    }
    for (int64_t i = 0; i < count; i++)
        map_add(&model->map, &old->map, i * bytes, length, extent);
}

static inline void make_blocks(struct model *model, const struct model parts[2])
{
    enum { INDEXED, INDEXED_BLOCK, HINDEXED, HINDEXED_BLOCK, STRUCT };
    int kind = (int)random_in(INDEXED, STRUCT + 1), count = (int)random_count(),
        length = (int)random_in(0, 9) % 4;
    struct numbers lengths, places;
    MPI_Datatype types[MAX_BLOCKS], old = parts[0].type, *made = &model->type;
    int64_t at = random_in(-9, 9), direction = random_in(0, 3) ? 1 : -1;
    for (int i = 0; i < count; i++) {
        const struct model *part = &parts[kind >= STRUCT ? random_in(0, 1) : 0];
        int64_t extent = map_bounds(&part->map).extent, unit = kind <= INDEXED_BLOCK ? extent : 1;
        if (kind != INDEXED_BLOCK && kind != HINDEXED_BLOCK)
            length = (int)random_in(0, 3);
        int64_t room = length * (kind <= INDEXED_BLOCK ? 1 : llabs(extent)) + random_in(0, 2);
        set_number(&lengths, i, length);
        types[i] = part->type;
        map_add(&model->map, &part->map, unit * set_number(&places, i, direction > 0 ? at : at - room),
                length, extent);
        at += direction * room;
    }
    if (kind == INDEXED)
        EITHER(MPI_Type_indexed, (count, lengths.ints, places.ints, old, made),
               (count, lengths.counts, places.counts, old, made));
    else if (kind == INDEXED_BLOCK)
        EITHER(MPI_Type_create_indexed_block, (count, length, places.ints, old, made),
               (count, length, places.counts, old, made));
    else if (kind == HINDEXED)
        EITHER(MPI_Type_create_hindexed, (count, lengths.ints, places.addresses, old, made),
               (count, lengths.counts, places.counts, old, made));
    else if (kind == HINDEXED_BLOCK)
        EITHER(MPI_Type_create_hindexed_block, (count, length, places.addresses, old, made),
               (count, length, places.counts, old, made));
    else
        EITHER(MPI_Type_create_struct, (count, lengths.ints, places.addresses, types, made),
               (count, lengths.counts, places.counts, types, made));
}

/* Which indices of an array a type selects. */
struct array {
    int ndims, order;
    struct numbers sizes;
    bool selected[MAX_DIMENSIONS][MAX_BLOCKS];
};

static inline void select_subarray(struct array *array, MPI_Datatype old, MPI_Datatype *made)
{
    struct numbers subsizes, starts;
    for (int d = 0; d < array->ndims; d++) {
        int64_t size = array->sizes.ints[d],
                subsize = set_number(&subsizes, d, random_in(random_in(0, 20) > 0, size));
        int64_t start = set_number(&starts, d, random_in(0, size - subsize));
        for (int64_t i = start; i < start + subsize; i++)
            array->selected[d][i] = true;
    }
    EITHER(MPI_Type_create_subarray,
           (array->ndims, array->sizes.ints, subsizes.ints, starts.ints, array->order, old, made),
           (array->ndims, array->sizes.counts, subsizes.counts, starts.counts, array->order, old, made));
}

static inline void select_darray(struct array *array, MPI_Datatype old, MPI_Datatype *made)
{
    static const int distributions[] = {MPI_DISTRIBUTE_NONE, MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC};
    int distribs[MAX_DIMENSIONS], dargs[MAX_DIMENSIONS], psizes[MAX_DIMENSIONS], size = 1, rank = 0;
    for (int d = 0; d < array->ndims; d++) {
        int length = array->sizes.ints[d];
        distribs[d] = distributions[random_in(0, 2)];
        psizes[d] = distribs[d] == MPI_DISTRIBUTE_NONE ? 1 : (int)random_in(1, 3);
        int block = distribs[d] == MPI_DISTRIBUTE_CYCLIC ? 1 : (length + psizes[d] - 1) / psizes[d];
        dargs[d] = MPI_DISTRIBUTE_DFLT_DARG;
        if (random_in(0, 1))
            dargs[d] = block += (int)random_in(0, 2);
        int coordinate = (int)random_in(0, psizes[d] - 1);
        rank = rank * psizes[d] + coordinate;
        size *= psizes[d];
        for (int i = 0; i < length; i++)
            array->selected[d][i] = i / block % psizes[d] == coordinate;
    }
    EITHER(MPI_Type_create_darray,
           (size, rank, array->ndims, array->sizes.ints, distribs, dargs, psizes, array->order, old, made),
           (size, rank, array->ndims, array->sizes.counts, distribs, dargs, psizes, array->order, old, made));
}

static inline void make_array(struct model *model, const struct model *old)
{
    struct array array = {.ndims = (int)random_in(1, MAX_DIMENSIONS)};
    array.order = random_in(0, 1) ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
    int64_t extent = map_bounds(&old->map).extent, cells = 1;
    for (int d = 0; d < array.ndims; d++)
        cells *= set_number(&array.sizes, d, random_in(1, MAX_BLOCKS / array.ndims));
    (random_in(0, 1) ? select_subarray : select_darray)(&array, old->type, &model->type);
    for (int64_t cell = 0; cell < cells; cell++) {
        bool selected = true;
        for (int64_t i = 0, rest = cell; i < array.ndims; i++) {
            int64_t d = array.order == MPI_ORDER_C ? array.ndims - 1 - i : i;
            selected &= array.selected[d][rest % array.sizes.ints[d]];
            rest /= array.sizes.ints[d];
        }
        map_add(&model->map, &old->map, cell * extent, selected, 0);
    }
    map_resize(&model->map, 0, cells * extent);
}

static inline void make_resized(struct model *model, const struct model *old)
{
    int64_t lb = random_in(-16, 16), extent = map_bounds(&old->map).true_extent + random_in(-1, 8);
    extent *= random_in(0, 4) ? 1 : -1;
    EITHER_ALIKE(MPI_Type_create_resized, old->type, lb, extent, &model->type);
    map_add(&model->map, &old->map, 0, 1, 0);
    map_resize(&model->map, lb, extent);
}

/* Not committed. The types that it was made from have been freed. */
static inline struct model random_model(int depth, leaf_fn *leaf)
{
    if (depth == 0)
        return leaf();
    struct model parts[2], model = {0};
    parts[0] = random_model(depth - 1, leaf);
    if (parts[0].map.count > MAX_PART_SCALARS ||
        llabs(map_bounds(&parts[0].map).extent) > 100 * MAX_PART_SCALARS)
        return parts[0];
    parts[1] = random_model(depth > 1, leaf);
    int64_t choice = random_in(0, 9);
    if (choice < 3)
        make_vector(&model, &parts[0]);
    else if (choice < 7)
        make_blocks(&model, parts);
    else if (choice < 9)
        make_array(&model, &parts[0]);
    else
        make_resized(&model, &parts[0]);
    model_destroy(&parts[0]);
    model_destroy(&parts[1]);
    return model;
}
