/* Questions about regions, all answered by the convertor's iterator. */
#include "ompi/io/region.h"

static void survey_piece(const struct convertor_piece *piece, void *context)
{
    struct io_survey *survey = context;
    int64_t first = (intptr_t)piece->address, length = (int64_t)piece->length;
    int64_t last = first + (int64_t)(piece->count - 1) * piece->stride;
    bool is_first = survey->blocks == 0;
    survey->ascending &= first >= survey->high && (piece->count == 1 || piece->stride >= length);
    survey->blocks += (int64_t)piece->count - (!is_first && first == survey->high);
    survey->low = OPAL_MIN(is_first ? first : survey->low, OPAL_MIN(first, last));
    survey->high = OPAL_MAX(survey->high, OPAL_MAX(first, last) + length);
}

struct io_survey io_region_survey(const struct convertor *region)
{
    struct io_survey survey = {.bytes = (int64_t)region->size, .ascending = true};
    convertor_walk(region, 0, region->size, CONVERTOR_IN_ORDER, survey_piece, &survey);
    return survey;
}

static void note_offset(const struct convertor_piece *piece, void *offset)
{
    *(int64_t *)offset = (intptr_t)piece->address;
}

int64_t io_region_offset(const struct convertor *region, size_t position)
{
    int64_t offset = 0;
    convertor_walk(region, position, 1, CONVERTOR_IN_ORDER, note_offset, &offset);
    return offset;
}

size_t io_region_before(const struct convertor *region, int64_t offset)
{
    size_t low = 0, high = region->size;
    if (high == 0 || io_region_offset(region, 0) >= offset)
        return 0;
    if (io_region_offset(region, high - 1) < offset)
        return high;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (io_region_offset(region, middle) < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
