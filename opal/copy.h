/* A memcpy that costs no call for the few bytes of a small message. */
#pragma once

#include "opal/base.h"

/* Copies from `width` to twice `width` bytes, as two moves that may overlap each other. */
OPAL_INLINE void opal_copy_ends(char *to, const char *from, size_t size, size_t width)
{
    memcpy(to, from, width);
    memcpy(to + size - width, from + size - width, width);
}

/* The pointers may be NULL if `size` is 0. */
OPAL_INLINE void opal_copy(void *to, const void *from, size_t size)
{
    if (size <= 16) {
        if (size >= 8)
            opal_copy_ends(to, from, size, 8);
        else if (size >= 4)
            opal_copy_ends(to, from, size, 4);
        else if (size >= 2)
            opal_copy_ends(to, from, size, 2);
        else if (size)
            *(char *)to = *(const char *)from;
    } else if (size <= 32) {
        opal_copy_ends(to, from, size, 16);
    } else {
        memcpy(to, from, size);
    }
}
