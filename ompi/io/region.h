/* A region is the part of a file that an access covers: a convertor whose addresses are file offsets. */
#pragma once

#include "datatype/convertor.h"

/* No region reaches past this, so sums of offsets cannot overflow. */
#define IO_OFFSET_LIMIT ((int64_t)1 << 62)

struct io_survey {
    int64_t low, high; /* the first offset, and the one after the last; both 0 if there are none */
    int64_t bytes, blocks;
    bool ascending; /* each byte lies after the one before it in the stream */
};

struct io_survey io_region_survey(const struct convertor *region);
/* The offset of the byte at `position` of the stream. */
int64_t io_region_offset(const struct convertor *region, size_t position);
/* How many bytes of an ascending region lie before `offset`. */
size_t io_region_before(const struct convertor *region, int64_t offset);

/* The same bytes in `image`, which holds the file from `start` on. */
static inline struct convertor io_region_in(struct convertor region, const char *image, int64_t start)
{
    region.base = (char *)((uintptr_t)region.base - (uintptr_t)start + (uintptr_t)image);
    return region;
}
