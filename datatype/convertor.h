/* A convertor presents a user's buffer as a stream of packed bytes. It is a small value with no
 * cursor: every operation names a byte offset, so pieces can move in any order and a copy of a
 * convertor is as good as the original. Its datatype must outlive it. */
#pragma once

#include "datatype/datatype.h"

/* Moves bytes into or out of the user's buffer; memcpy for host memory. */
typedef void *convertor_copy_fn(void *to, const void *from, size_t size);

struct convertor {
    char *base;                  /* the first byte if `type` is NULL, else the buffer's origin */
    const struct datatype *type; /* NULL if the data is one block */
    size_t first;                /* with a type: where in the buffer's packed stream this one starts */
    size_t size;
    convertor_copy_fn *copy;
    bool needs_staging; /* only `copy` may touch the buffer: neither the CPU nor a transport */
};

/* Whether the CPU may read and write the memory at `address`. Paths that skip the convertor ask this. */
static inline bool convertor_is_host(const void *address)
{
    (void)address;
    return true;
}

/* A block of the library's own memory. */
static inline struct convertor convertor_of_bytes(const void *bytes, size_t size)
{
    return (struct convertor){.base = (char *)bytes, .size = size, .copy = memcpy};
}

/* `count` elements of a committed type. `buffer` may be MPI_BOTTOM. The size must not overflow. */
static inline void convertor_init(struct convertor *data, const void *buffer, int64_t count,
                                  const struct datatype *type)
{
    bool block = OPAL_LIKELY(type->contiguous) || (count == 1 && type->one_block);
    data->base = (char *)((uintptr_t)buffer + (uintptr_t)(block ? type->true_lb : 0));
    data->type = block ? NULL : type;
    data->first = 0;
    data->size = (size_t)(count * type->size);
    data->copy = memcpy;
    data->needs_staging = false;
}

/* The same as a value. Assigning that to a structure's member stalls for some 20 ns under GCC. */
static inline struct convertor convertor_of(const void *buffer, int64_t count, const struct datatype *type)
{
    struct convertor data;
    convertor_init(&data, buffer, count, type);
    return data;
}

/* The `size` packed bytes from `offset` on. The cuts may fall inside an element. */
static inline struct convertor convertor_slice(const struct convertor *data, size_t offset, size_t size)
{
    struct convertor slice = *data;
    if (slice.type)
        slice.first += offset;
    else
        slice.base = (char *)((uintptr_t)slice.base + offset);
    slice.size = size;
    return slice;
}

/* Whether `base` and `size` are a block of memory that anything may access directly. */
static inline bool convertor_is_direct(const struct convertor *data)
{
    return !data->type && !data->needs_staging;
}

/* `count` blocks of `length` bytes, at least one of each. Block i is at address + i * stride in the
 * buffer, and at position + i * pitch in the stretch of the stream that is being walked. */
struct convertor_piece {
    char *address;
    size_t length, count;
    ptrdiff_t stride;
    size_t position, pitch;
};

enum convertor_order {
    CONVERTOR_IN_ORDER, /* each piece starts where the last ended, and its pitch is its length */
    CONVERTOR_ANY_ORDER /* allows longer pieces: an array of structs comes field by field */
};

typedef void convertor_consumer_fn(const struct convertor_piece *piece, void *context);

/* The one iterator: hands `consume` the pieces that make up `size` bytes at `offset` of the stream,
 * each byte once. It does not touch the buffer, and finds `offset` in O(depth * log runs). */
void convertor_walk(const struct convertor *data, size_t offset, size_t size, enum convertor_order order,
                    convertor_consumer_fn *consume, void *context);

/* These move `size` bytes at `offset` of the stream, which must lie within it. `packed` is host
 * memory. Gaps in the buffer are neither read nor written. */
void convertor_pack(const struct convertor *data, size_t offset, size_t size, void *packed);
void convertor_unpack(const struct convertor *data, size_t offset, size_t size, const void *packed);

/* Copies all of `from` to the start of `to`, which is at least as long. They must not overlap. */
void convertor_copy(const struct convertor *from, const struct convertor *to);
