/* Types in a file's data representation, where each predefined type may have another size and nothing
 * is aligned. An item is one element of a predefined type. */
#pragma once

#include "ompi/object/datatype/type.h"

struct ompi_datarep {
    /* The size of an item, from 1 to OMPI_LARGEST_ITEM. It may drop the lock. */
    int (*item_size)(const struct ompi_datarep *datarep, const struct ompi_type *item, int64_t *size);
};

enum { OMPI_LARGEST_ITEM = 1 << 20 };

/* Repeats the calls that made `type`, with the file's items. So displacements in elements are scaled,
 * and those in bytes are not. The caller destroys the layout, also after a failure. */
int ompi_datarep_layout(const struct ompi_datarep *datarep, const struct ompi_type *type,
                        struct datatype *layout);

/* Some whole items at the start of a packed stream. */
struct ompi_amount {
    int64_t items, native_bytes, file_bytes;
};

/* As many items of `count` elements as fit in `limit` bytes of a file. */
int ompi_datarep_amount(const struct ompi_datarep *datarep, const struct ompi_type *type, int64_t count,
                        int64_t limit, struct ompi_amount *amount);

/* ---- external32.c ---- */

int ompi_external32_item_size(const struct ompi_datarep *datarep, const struct ompi_type *item,
                              int64_t *size);
/* Converts `data`, which is whole items from the start of a buffer of `type`, to or from a block. */
int ompi_external32_move(bool packing, const struct ompi_type *type, const struct convertor *data,
                         const struct convertor *stream);
