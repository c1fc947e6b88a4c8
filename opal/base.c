/* Allocation that cannot fail, and the clock. */
#include "opal/base.h"

#include "opal/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

static void *checked(void *memory)
{
    if (!memory)
        opal_fatal("out of memory");
    return memory;
}

void *opal_alloc(size_t size)
{
    return checked(malloc(size ? size : 1));
}

void *opal_alloc_zeroed(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size));
}

void *opal_resize(void *array, size_t count, size_t size)
{
    return checked(reallocarray(array, count ? count : 1, size));
}

char *opal_strdup(const char *text)
{
    return checked(strdup(text));
}

char *opal_format(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return checked(length < 0 ? NULL : text);
}

uint64_t opal_hash(uint64_t before, const void *bytes, size_t size)
{
    uint64_t hash = before ? before : 0xcbf29ce484222325;
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3;
    return hash;
}

uint64_t opal_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * OPAL_SECOND + (uint64_t)now.tv_nsec;
}
