/* The standard's definition of a datatype, taken literally: a list of every scalar with its
 * displacement. The property tests compare the compiled types with it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

struct map_entry {
    int64_t displacement;
    int size; /* also its alignment */
};

struct type_map {
    struct map_entry *entries;
    int64_t count, size;
    bool has_markers;
    int64_t lb_marker, ub_marker;
    /* The bounds of the parts that it was made from count too, as in MPICH and Open MPI. */
    bool has_parts;
    int64_t parts_lb, parts_ub;
};

struct map_bounds {
    int64_t lb, extent, true_lb, true_extent;
};

static uint64_t random_state;

/* From `low` to `high` inclusive, by SplitMix64. */
static inline int64_t random_in(int64_t low, int64_t high)
{
    uint64_t z = random_state += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return low + (int64_t)((z ^ z >> 31) % (uint64_t)(high - low + 1));
}

static inline void *test_resize(void *block, size_t size)
{
    block = realloc(block, size + 1);
    if (!block)
        abort();
    return block;
}

static inline unsigned char *random_bytes(size_t size)
{
    unsigned char *bytes = test_resize(NULL, size + 8);
    for (size_t i = 0; i < size; i += 7)
        memcpy(&bytes[i], &(int64_t){random_in(0, INT64_MAX / 2)}, 8);
    return bytes;
}

static inline void *copy_of(const void *bytes, size_t size)
{
    return memcpy(test_resize(NULL, size), bytes, size);
}

static inline struct type_map map_scalar(int size)
{
    struct map_entry entry = {0, size};
    return (struct type_map){
        .entries = copy_of(&entry, sizeof entry), .count = 1, .size = size, .parts_ub = size};
}

static inline void map_resize(struct type_map *map, int64_t lb, int64_t extent)
{
    map->has_markers = true;
    map->lb_marker = lb;
    map->ub_marker = lb + extent;
}

static inline struct map_bounds map_bounds(const struct type_map *map);

/* Appends `count` copies of `part`, `stride` bytes apart from `origin` on. */
static inline void map_add(struct type_map *map, const struct type_map *part, int64_t origin, int64_t count,
                           int64_t stride)
{
    map->entries =
        test_resize(map->entries, (size_t)(map->count + count * part->count) * sizeof *map->entries);
    struct map_bounds bounds = map_bounds(part);
    for (; count > 0; count--, origin += stride) {
        if (!map->has_parts || origin + bounds.lb < map->parts_lb)
            map->parts_lb = origin + bounds.lb;
        if (!map->has_parts || origin + bounds.lb + bounds.extent > map->parts_ub)
            map->parts_ub = origin + bounds.lb + bounds.extent;
        map->has_parts = true;
        for (int64_t i = 0; i < part->count; i++)
            map->entries[map->count++] =
                (struct map_entry){origin + part->entries[i].displacement, part->entries[i].size};
        map->size += part->size;
        if (!part->has_markers)
            continue;
        if (!map->has_markers || origin + part->lb_marker < map->lb_marker)
            map->lb_marker = origin + part->lb_marker;
        if (!map->has_markers || origin + part->ub_marker > map->ub_marker)
            map->ub_marker = origin + part->ub_marker;
        map->has_markers = true;
    }
}

static inline struct map_bounds map_bounds(const struct type_map *map)
{
    int64_t low = 0, high = 0, alignment = 1;
    for (int64_t i = 0; i < map->count; i++) {
        const struct map_entry *entry = &map->entries[i];
        if (i == 0 || entry->displacement < low)
            low = entry->displacement;
        if (i == 0 || entry->displacement + entry->size > high)
            high = entry->displacement + entry->size;
        if (entry->size > alignment)
            alignment = entry->size;
    }
    if (map->has_markers)
        return (struct map_bounds){map->lb_marker, map->ub_marker - map->lb_marker, low, high - low};
    if (map->count == 0)
        return (struct map_bounds){0};
    int64_t extent = (map->parts_ub - map->parts_lb + alignment - 1) / alignment * alignment;
    return (struct map_bounds){map->parts_lb, extent, low, high - low};
}

/* Random memory for `count` elements of a type, with a margin on both sides. */
struct map_buffer {
    struct type_map map; /* of all the elements */
    unsigned char *memory;
    size_t span;
    int64_t low; /* the displacement of memory[0] */
};

static inline struct map_buffer map_buffer_create(const struct type_map *element, int64_t count)
{
    enum { MARGIN = 64 };
    struct map_buffer buffer = {0};
    map_add(&buffer.map, element, 0, count, map_bounds(element).extent);
    struct map_bounds bounds = map_bounds(&buffer.map);
    buffer.span = (size_t)bounds.true_extent + 2 * (size_t)MARGIN;
    buffer.low = bounds.true_lb - MARGIN;
    buffer.memory = random_bytes(buffer.span);
    return buffer;
}

static inline void map_buffer_destroy(struct map_buffer *buffer)
{
    free(buffer->map.entries);
    free(buffer->memory);
}

/* What to pass as the buffer's address. */
static inline void *map_origin(const struct map_buffer *buffer)
{
    return (void *)((uintptr_t)buffer->memory - (uintptr_t)buffer->low);
}

/* The caller frees the packed stream. */
static inline unsigned char *map_pack(const struct map_buffer *buffer)
{
    unsigned char *packed = test_resize(NULL, (size_t)buffer->map.size), *end = packed;
    memset(packed, 0, (size_t)buffer->map.size); /* the analyser cannot tell that the entries fill it */
    for (int64_t i = 0; i < buffer->map.count; i++) {
        const struct map_entry *entry = &buffer->map.entries[i];
        end = mempcpy(end, &buffer->memory[entry->displacement - buffer->low], (size_t)entry->size);
    }
    return packed;
}

/* Returns what the memory should hold once `packed` is unpacked into it, or NULL if the scalars
 * overlap, which makes unpacking erroneous. The caller frees it. */
static inline unsigned char *map_unpacked(const struct map_buffer *buffer, const unsigned char *packed)
{
    unsigned char *memory = copy_of(buffer->memory, buffer->span);
    bool *written = memset(test_resize(NULL, buffer->span), 0, buffer->span), overlaps = false;
    for (int64_t i = 0; i < buffer->map.count; i++) {
        int64_t start = buffer->map.entries[i].displacement - buffer->low;
        for (int64_t at = start; at < start + buffer->map.entries[i].size; at++) {
            overlaps |= written[at];
            written[at] = true;
            memory[at] = *packed++;
        }
    }
    free(written);
    if (!overlaps)
        return memory;
    free(memory);
    return NULL;
}
