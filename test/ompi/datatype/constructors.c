/* Every constructor, nested at random, against the standard's type map: sizes, bounds, packing,
 * element counts and external32. */
// run: -n 1
#include "test/ompi/datatype/random_type.h"

static int seed;

#define REQUIRE(condition) ((condition) ? (void)0 : FAIL("seed %d: %s is false", seed, #condition))

static struct model any_scalar(void)
{
    static const MPI_Datatype scalars[] = {MPI_CHAR, MPI_SHORT, MPI_FLOAT, MPI_DOUBLE, MPI_INTEGER16};
    int64_t choice = random_in(0, 4);
    return model_scalar(scalars[choice], 1 << choice);
}

static void check_bounds(const struct model *model)
{
    struct map_bounds bounds = map_bounds(&model->map);
    int size;
    MPI_Type_size(model->type, &size);
    REQUIRE(size == model->map.size);
    MPI_Count large_size, low, span;
    (seed % 2 ? MPI_Type_size_c : MPI_Type_size_x)(model->type, &large_size);
    REQUIRE(large_size == size);
    (seed % 3 == 0   ? MPI_Type_get_extent
     : seed % 3 == 1 ? MPI_Type_get_extent_c
                     : MPI_Type_get_extent_x)(model->type, &low, &span);
    REQUIRE(low == bounds.lb && span == bounds.extent);
    (seed % 3 == 0   ? MPI_Type_get_true_extent
     : seed % 3 == 1 ? MPI_Type_get_true_extent_c
                     : MPI_Type_get_true_extent_x)(model->type, &low, &span);
    REQUIRE(low == bounds.true_lb && span == bounds.true_extent);
}

/* Turns the native stream into external32, or back. */
static void reverse_scalars(const struct type_map *map, unsigned char *stream)
{
    for (int64_t i = 0; i < map->count; stream += map->entries[i++].size)
        for (int low = 0, high = map->entries[i].size - 1; low < high; low++, high--) {
            unsigned char byte = stream[low];
            stream[low] = stream[high];
            stream[high] = byte;
        }
}

/* Packs and unpacks at position 3 of `packed`, by one of the four forms of the calls. */
static void move(bool packing, int form, void *buffer, int count, MPI_Datatype type, void *packed, int size)
{
    int position = 3;
    MPI_Count large = 3;
    if (form == 0 && packing)
        MPI_Pack(buffer, count, type, packed, size, &position, MPI_COMM_WORLD);
    else if (form == 0)
        MPI_Unpack(packed, size, &position, buffer, count, type, MPI_COMM_WORLD);
    else if (form == 1 && packing)
        MPI_Pack_c(buffer, count, type, packed, size, &large, MPI_COMM_WORLD);
    else if (form == 1)
        MPI_Unpack_c(packed, size, &large, buffer, count, type, MPI_COMM_WORLD);
    else if (form == 2 && packing)
        MPI_Pack_external("external32", buffer, count, type, packed, size, &large);
    else if (form == 2)
        MPI_Unpack_external("external32", packed, size, &large, buffer, count, type);
    else if (packing)
        MPI_Pack_external_c("external32", buffer, count, type, packed, size, &large);
    else
        MPI_Unpack_external_c("external32", packed, size, &large, buffer, count, type);
    REQUIRE((form == 0 ? position : large) == size);
}

static void check_packing(const struct map_buffer *buffer, int count, MPI_Datatype type, int form)
{
    int size;
    MPI_Pack_size(count, type, MPI_COMM_WORLD, &size);
    REQUIRE(size == buffer->map.size);
    unsigned char *packed = random_bytes(3 + (size_t)size), *stream = map_pack(buffer);
    move(true, form, map_origin(buffer), count, type, packed, 3 + size);
    if (form >= 2)
        reverse_scalars(&buffer->map, packed + 3);
    REQUIRE(memcmp(packed + 3, stream, (size_t)size) == 0);
    free(stream);
    free(packed);

    packed = random_bytes(3 + (size_t)size);
    unsigned char *expected = map_unpacked(buffer, packed + 3);
    if (expected) {
        if (form >= 2)
            reverse_scalars(&buffer->map, packed + 3);
        move(false, form, map_origin(buffer), count, type, packed, 3 + size);
        REQUIRE(memcmp(buffer->memory, expected, buffer->span) == 0);
    }
    free(expected);
    free(packed);
}

/* A message that ends after a random scalar, and one that ends inside it. */
static void check_counts(const struct type_map *all, const struct model *model)
{
    int scalars = (int)random_in(1, all->count), bytes = 0, count;
    for (int i = 0; i < scalars; i++)
        bytes += all->entries[i].size;
    MPI_Status status;
    MPI_Status_set_elements(&status, model->type, scalars);
    MPI_Get_count(&status, MPI_BYTE, &count);
    REQUIRE(count == bytes);
    MPI_Get_elements(&status, model->type, &count);
    REQUIRE(count == scalars);
    MPI_Get_count(&status, model->type, &count);
    REQUIRE(count == (bytes % model->map.size ? MPI_UNDEFINED : bytes / model->map.size));
    MPI_Status_set_elements(&status, MPI_BYTE, bytes - 1);
    MPI_Get_elements(&status, model->type, &count);
    REQUIRE(count == (all->entries[scalars - 1].size == 1 ? scalars - 1 : MPI_UNDEFINED));
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    for (seed = 0; seed < 6000; seed++) {
        random_state = (uint64_t)seed;
        struct model model = random_model(1 + seed % 5, any_scalar);
        check_bounds(&model);
        MPI_Type_commit(&model.type);
        int count = (int)random_in(0, model.map.count < 50 ? 30 : 3);
        struct map_buffer buffer = map_buffer_create(&model.map, count);
        check_packing(&buffer, count, model.type, seed % 4);
        if (buffer.map.count > 0)
            check_counts(&buffer.map, &model);
        map_buffer_destroy(&buffer);
        model_destroy(&model);
    }
    MPI_Finalize();
    return 0;
}
