/* Types that are built in many steps cost memory and work in proportion to the steps, and are right in
 * whatever order they are committed, used and freed. */
// run: -n 1
#include "test/ompi/datatype/random_type.h"

#include <malloc.h>

enum { LEVELS = 100000, BASE_FIELDS = 40, SLOT = 16, BYTES_PER_STEP = 2000, RUNS_PER_STEP = 20 };

static size_t heap_in_use(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

/* ---- Chains. Field i is a char or a short at an irregular place in slot i of the buffer. ---- */

static MPI_Aint field_place(int field)
{
    return (MPI_Aint)field * SLOT + 2 * (field * 2654435761U >> 20) % 14;
}

static int field_size(int field)
{
    return 1 + field % 2;
}

static MPI_Datatype add_field(MPI_Datatype old, int field, bool first)
{
    MPI_Datatype types[2], longer;
    MPI_Aint places[2] = {0};
    types[first] = old;
    types[!first] = field_size(field) == 1 ? MPI_CHAR : MPI_SHORT;
    places[!first] = field_place(field);
    MPI_Type_create_struct(2, (int[]){1, 1}, places, types, &longer);
    return longer;
}

/* One copy of `old` where it was, by each constructor in turn. */
static MPI_Datatype wrap(MPI_Datatype old, int turn)
{
    const int one = 1, zero = 0, none = MPI_DISTRIBUTE_NONE;
    const MPI_Aint start = 0;
    MPI_Datatype type;
    switch (turn % 12) {
    case 0:
        MPI_Type_dup(old, &type);
        break;
    case 1:
        MPI_Type_create_resized(old, 0, turn, &type);
        break;
    case 2:
        MPI_Type_contiguous(1, old, &type);
        break;
    case 3:
        MPI_Type_vector(1, 1, 2, old, &type);
        break;
    case 4:
        MPI_Type_create_hvector(1, 1, 2, old, &type);
        break;
    case 5:
        MPI_Type_indexed(2, (int[]){0, 1}, (int[]){5, 0}, old, &type);
        break;
    case 6:
        MPI_Type_create_hindexed(1, &one, &start, old, &type);
        break;
    case 7:
        MPI_Type_create_indexed_block(1, 1, &zero, old, &type);
        break;
    case 8:
        MPI_Type_create_hindexed_block(1, 1, &start, old, &type);
        break;
    case 9:
        MPI_Type_create_struct(1, &one, &start, &old, &type);
        break;
    case 10:
        MPI_Type_create_subarray(1, &one, &one, &zero, MPI_ORDER_C, old, &type);
        break;
    default:
        MPI_Type_create_darray(1, 0, 1, &one, &none, &one, &one, MPI_ORDER_C, old, &type);
    }
    return type;
}

/* The type has the fields below `fields`, in ascending order or else in descending. */
static void check_fields(MPI_Datatype type, int fields, bool descending)
{
    unsigned char *buffer = random_bytes((size_t)fields * SLOT);
    unsigned char *native = random_bytes((size_t)fields * 2), *external = random_bytes((size_t)fields * 2);
    MPI_Status status;
    MPI_Sendrecv(buffer, 1, type, 0, 0, native, fields * 2, MPI_BYTE, 0, 0, MPI_COMM_SELF, &status);
    MPI_Pack_external("external32", buffer, 1, type, external, (MPI_Aint)fields * 2, &(MPI_Aint){0});
    for (int i = 0, at = 0; i < fields; i++) {
        int field = descending ? fields - 1 - i : i, size = field_size(field);
        CHECK(memcmp(native + at, buffer + field_place(field), (size_t)size) == 0);
        CHECK(external[at] == native[at + size - 1] && external[at + size - 1] == native[at]);
        at += size;
    }
    int elements;
    MPI_Get_elements(&status, type, &elements);
    CHECK_EQUAL(elements, fields);
    free(buffer);
    free(native);
    free(external);
}

enum growth { APPEND, PREPEND, WRAP };

/* Every step is committed, and every `period`th is used. */
static void check_chain(enum growth growth, int levels, int period)
{
    size_t heap = heap_in_use();
    uint64_t runs = test_counter("datatype_compiled_runs"), runs_for_use = 0;
    MPI_Datatype type;
    MPI_Type_contiguous(0, MPI_INT, &type);
    for (int level = 1, fields = 0; level <= levels; level++) {
        MPI_Datatype old = type;
        type = growth == WRAP && fields == BASE_FIELDS ? wrap(old, level)
                                                       : add_field(old, fields++, growth == PREPEND);
        MPI_Type_commit(&type);
        MPI_Type_free(&old);
        if (level % period == 0) {
            check_fields(type, fields, growth == PREPEND);
            runs_for_use += 2 * (uint64_t)fields;
        }
        if (level % 1000 == 0) {
            CHECK(heap_in_use() < heap + (size_t)level * BYTES_PER_STEP);
            CHECK(test_counter("datatype_compiled_runs") - runs <=
                  (uint64_t)level * RUNS_PER_STEP + runs_for_use);
        }
    }
    MPI_Type_free(&type);
}

/* ---- Random histories ---- */

static void check_against_map(struct model *model)
{
    MPI_Type_commit(&model->type);
    struct map_buffer buffer = map_buffer_create(&model->map, 2);
    unsigned char *expected = map_pack(&buffer), *packed = random_bytes((size_t)buffer.map.size);
    MPI_Pack(map_origin(&buffer), 2, model->type, packed, (int)buffer.map.size, &(int){0}, MPI_COMM_SELF);
    CHECK(memcmp(packed, expected, (size_t)buffer.map.size) == 0);
    free(expected);
    free(packed);
    map_buffer_destroy(&buffer);
}

static struct model irregular_model(void)
{
    struct model model = {0};
    MPI_Aint places[BASE_FIELDS];
    struct type_map scalar = map_scalar(2);
    for (int i = 0; i < BASE_FIELDS; i++)
        map_add(&model.map, &scalar, places[i] = random_in(-100, 100), 1, 0);
    MPI_Type_create_hindexed_block(BASE_FIELDS, 1, places, MPI_SHORT, &model.type);
    free(scalar.entries);
    return model;
}

/* A few types live at a time. Each step replaces one by a type that is made from others. */
static void check_histories(void)
{
    enum { ALIVE = 5, STEPS = 6000, MOST_SCALARS = 3000, WIDEST = 100000 };
    struct model alive[ALIVE];
    for (int i = 0; i < ALIVE; i++)
        alive[i] = irregular_model();
    for (int step = 0; step < STEPS; step++) {
        struct model parts[2], made = {0};
        for (int i = 0; i < 2; i++)
            parts[i] = alive[random_in(0, ALIVE - 1)];
        switch (random_in(0, 4)) {
        case 0:
            make_vector(&made, parts);
            break;
        case 1:
            make_array(&made, parts);
            break;
        case 2:
            make_resized(&made, parts);
            break;
        default:
            make_blocks(&made, parts);
        }
        struct map_bounds bounds = map_bounds(&made.map);
        if (made.map.count == 0 || made.map.count > MOST_SCALARS ||
            llabs(bounds.extent) + bounds.true_extent > WIDEST) {
            model_destroy(&made);
            made = irregular_model();
        }
        struct model *replaced = &alive[random_in(0, ALIVE - 1)];
        model_destroy(replaced);
        *replaced = made;
        if (random_in(0, 2) == 0)
            check_against_map(&alive[random_in(0, ALIVE - 1)]);
    }
    for (int i = 0; i < ALIVE; i++)
        model_destroy(&alive[i]);
}

/* A member comes back through MPI_Type_get_contents after its layout was given up. */
static void check_decoded_member(void)
{
    struct model member = irregular_model();
    MPI_Datatype copy;
    MPI_Type_commit(&member.type);
    MPI_Type_dup(member.type, &copy);
    MPI_Type_free(&member.type);
    check_against_map(&(struct model){copy, member.map});
    MPI_Type_get_contents(copy, 0, 0, 1, NULL, NULL, &member.type);
    MPI_Type_free(&copy);
    check_against_map(&member);
    model_destroy(&member);
}

static void check_first_use_in_a_view(void)
{
    MPI_Datatype type;
    MPI_Type_contiguous(0, MPI_INT, &type);
    for (int field = 0; field < BASE_FIELDS; field++) {
        MPI_Datatype old = type;
        type = add_field(old, field, false);
        MPI_Type_free(&old);
    }
    MPI_Type_commit(&type);
    MPI_File file;
    MPI_Offset last;
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_SELF, "view", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                  MPI_INFO_NULL, &file);
    MPI_File_set_view(file, 0, MPI_BYTE, type, "native", MPI_INFO_NULL);
    MPI_File_get_byte_offset(file, BASE_FIELDS * 3 / 2 - 2, &last);
    CHECK_EQUAL(last, field_place(BASE_FIELDS - 1));
    MPI_File_close(&file);
    MPI_Type_free(&type);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    for (enum growth growth = APPEND; growth <= WRAP; growth++)
        check_chain(growth, LEVELS, LEVELS);
    check_chain(APPEND, 1000, 1);
    check_chain(WRAP, LEVELS / 5, 1);
    check_histories();
    check_decoded_member();
    check_first_use_in_a_view();
    return MPI_Finalize();
}
