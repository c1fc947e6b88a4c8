/* A datatype as the library moves it: its bounds and its compiled layout. A datatype owns all of
 * its description and points to no other, so it outlives the types that it was built from. */
#pragma once

#include "opal/error.h"

struct datatype {
    int64_t size; /* bytes of data in one element */
    int64_t lb, extent;
    int64_t true_lb, true_extent;
    /* Any number of elements is one block of memory, in packed order, that starts at true_lb. */
    bool contiguous;
};
