/* What types compile to: merged runs, shared bodies, bounded depth, and refusal of overflow. */
#include "datatype/convertor.h"
#include "test/support/check_unit.h"

enum { MILLION = 1000000 };

static struct datatype finish(struct datatype_builder *builder)
{
    struct datatype type;
    if (datatype_builder_finish(builder, &type))
        ck_abort_msg("%s", opal_error_text());
    return type;
}

/* Destroys `part`. */
static struct datatype repeat(struct datatype part, int64_t count, int64_t stride)
{
    struct datatype_builder builder = {0};
    datatype_builder_add(&builder, &part, 0, count, stride);
    datatype_destroy(&part);
    return finish(&builder);
}

struct visit {
    size_t pieces;
    struct convertor_piece last;
};

static void note(const struct convertor_piece *piece, void *context)
{
    struct visit *visit = context;
    visit->pieces++;
    visit->last = *piece;
}

static struct visit walk(const struct datatype *type, int64_t count, size_t offset, size_t size,
                         enum convertor_order order)
{
    struct visit visit = {0};
    struct convertor data = convertor_of(MPI_BOTTOM, count, type);
    convertor_walk(&data, offset, size, order, note, &visit);
    return visit;
}

/* The displacement of one packed byte. */
static int64_t locate(const struct datatype *type, int64_t offset)
{
    return (intptr_t)walk(type, 1, (size_t)offset, 1, CONVERTOR_IN_ORDER).last.address;
}

START_TEST(adjacent_blocks_become_one)
{
    struct datatype word = datatype_scalar(8, 8), half = datatype_scalar(4, 4);
    struct datatype_builder builder = {0};
    datatype_builder_add(&builder, &word, 16, 3, 8);
    datatype_builder_add(&builder, &half, 40, 2, 4);
    struct datatype type = finish(&builder);
    ck_assert(type.contiguous);
    struct convertor data = convertor_of((void *)4096, 5, &type);
    ck_assert(convertor_is_direct(&data));
    ck_assert_ptr_eq(data.base, (void *)4112);
    ck_assert_uint_eq(data.size, 160);

    datatype_resize(&type, 0, 64);
    ck_assert_ptr_null(convertor_of((void *)4096, 1, &type).type);
    ck_assert_ptr_eq(convertor_of((void *)4096, 2, &type).type, &type);
}

START_TEST(a_face_of_a_cube_is_one_piece)
{
    struct datatype face = repeat(repeat(repeat(datatype_scalar(8, 8), 2, 8), 128, 512), 128, 65536);
    ck_assert_uint_eq(face.run_count, 0);
    struct visit visit = walk(&face, 1, 0, (size_t)face.size, CONVERTOR_IN_ORDER);
    ck_assert_uint_eq(visit.pieces, 1);
    ck_assert(visit.last.length == 16 && visit.last.stride == 512 && visit.last.count == 16384);
}

START_TEST(evenly_spaced_blocks_become_one_run)
{
    struct datatype word = datatype_scalar(8, 8);
    struct datatype_builder builder = {0};
    for (int i = 0; i < 1000; i++) {
        datatype_builder_add(&builder, &word, -40 * i, 1, 0);
        datatype_builder_add(&builder, &word, -40 * i + 8, 1, 0);
    }
    struct datatype type = finish(&builder);
    ck_assert_uint_eq(type.run_count, 0);
    ck_assert(type.root.size == 16 && type.root.stride == -40 && type.root.count == 1000);
}

START_TEST(an_array_of_structs_comes_field_by_field)
{
    struct datatype word = datatype_scalar(8, 8), half = datatype_scalar(4, 4);
    struct datatype_builder builder = {0};
    datatype_builder_add(&builder, &half, 0, 1, 0);
    datatype_builder_add(&builder, &word, 8, 3, 8);
    datatype_builder_add(&builder, &word, 40, 1, 0);
    struct datatype type = finish(&builder);
    ck_assert_uint_eq(walk(&type, 100, 0, 3600, CONVERTOR_IN_ORDER).pieces, 300);
    struct visit visit = walk(&type, 100, 0, 3600, CONVERTOR_ANY_ORDER);
    ck_assert_uint_eq(visit.pieces, 3);
    ck_assert(visit.last.count == 100 && visit.last.stride == 48 && visit.last.position == 28 &&
              visit.last.pitch == 36);
    datatype_destroy(&type);
}

START_TEST(a_vector_of_vectors_takes_constant_memory)
{
    int64_t row = 17LL * MILLION;
    struct datatype type = repeat(repeat(datatype_scalar(8, 8), MILLION, 16), MILLION, row);
    ck_assert_uint_eq(type.run_count, 1);
    ck_assert_int_eq(type.size, 8LL * MILLION * MILLION);
    ck_assert_int_eq(locate(&type, 8 * (987654LL * MILLION + 123456) + 5), 987654 * row + 123456 * 16 + 5);
    datatype_destroy(&type);
}

static int64_t scattered(int64_t index, int64_t unit)
{
    return (3 * index + index * index / 7 % 2) * unit;
}

static struct datatype scatter(struct datatype part, int count)
{
    struct datatype_builder builder = {0};
    for (int i = 0; i < count; i++)
        datatype_builder_add(&builder, &part, scattered(i, part.extent), 1, 0);
    datatype_destroy(&part);
    return finish(&builder);
}

START_TEST(indexed_types_take_linear_memory_even_when_nested)
{
    struct datatype inner = scatter(datatype_scalar(4, 4), MILLION);
    ck_assert_uint_le(inner.run_count, MILLION);
    int64_t inner_runs = inner.run_count, inner_extent = inner.extent;
    struct datatype outer = scatter(inner, 1000);
    ck_assert_int_le(outer.run_count, inner_runs + 1000);
    for (int64_t i = 0; i < 1000; i += 37) {
        int64_t j = (i * 7919) % MILLION;
        ck_assert_int_eq(locate(&outer, 4 * (i * MILLION + j)), scattered(i, inner_extent) + scattered(j, 4));
    }
    datatype_destroy(&outer);
}

/* Each level holds the one below twice, by way of two different types. */
START_TEST(a_body_that_is_reached_twice_is_stored_once)
{
    struct datatype type = scatter(datatype_scalar(1, 1), 100);
    for (int level = 0; level < 20; level++) {
        struct datatype_builder copy_builder = {0}, builder = {0};
        datatype_builder_add(&copy_builder, &type, 0, 2, type.extent + 1);
        struct datatype twice = finish(&copy_builder);
        datatype_builder_add(&builder, &twice, 0, 1, 0);
        datatype_builder_add(&builder, &type, twice.extent + 7, 1, 0);
        datatype_destroy(&twice);
        datatype_destroy(&type);
        type = finish(&builder);
    }
    ck_assert_uint_lt(type.run_count, 400);
    ck_assert_int_eq(locate(&type, type.size - 1), type.true_extent - 1);
    datatype_destroy(&type);
}

START_TEST(any_nesting_stays_within_the_depth)
{
    enum { LEVELS = 3000 };
    struct datatype type = datatype_scalar(1, 1), byte = type;
    for (int level = 1; level <= LEVELS; level++) {
        struct datatype_builder builder = {0};
        datatype_builder_add(&builder, &type, 0, 1, 0);
        datatype_builder_add(&builder, &byte, 8 * level, 1 + level % 2, 1);
        datatype_destroy(&type);
        type = finish(&builder);
    }
    ck_assert_int_le(type.depth, DATATYPE_MAX_DEPTH);
    for (int64_t level = 1, offset = 1; level <= LEVELS; offset += 1 + level++ % 2)
        ck_assert_int_eq(locate(&type, offset), 8 * level);
    datatype_destroy(&type);
}

START_TEST(overflow_is_refused)
{
    static const struct {
        int64_t displacement, count, stride;
    } cases[] = {
        {0, INT64_MAX / 4, 0},         /* the size */
        {INT64_MAX - 7, 1, 0},         /* the upper bound */
        {INT64_MIN, 2, -8},            /* the lower bound */
        {INT64_MIN, 3, INT64_MAX / 2}, /* the extent */
        {0, 2, INT64_MAX - 9},         /* its padding */
        {INT64_MAX, INT64_MAX, INT64_MAX},
    };
    struct datatype word = datatype_scalar(8, 8), type;
    for (size_t i = 0; i < OPAL_COUNT_OF(cases); i++) {
        struct datatype_builder builder = {0};
        datatype_builder_add(&builder, &word, 0, 1, 0);
        datatype_builder_add(&builder, &word, cases[i].displacement, cases[i].count, cases[i].stride);
        ck_assert_int_eq(datatype_builder_finish(&builder, &type), MPI_ERR_ARG);
        ck_assert_ptr_nonnull(strstr(opal_error_text(), "64 bits"));
    }
}

UNIT_MAIN(adjacent_blocks_become_one, a_face_of_a_cube_is_one_piece, evenly_spaced_blocks_become_one_run,
          an_array_of_structs_comes_field_by_field, a_vector_of_vectors_takes_constant_memory,
          indexed_types_take_linear_memory_even_when_nested, a_body_that_is_reached_twice_is_stored_once,
          any_nesting_stays_within_the_depth, overflow_is_refused)
