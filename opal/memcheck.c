/* What memory checkers cannot see by themselves. Valgrind's header is used if the build finds it. */
#include "opal/base.h"

/* The program brings these, if it is sanitized. */
OPAL_EXPORT __attribute__((weak)) void __lsan_disable(void), __lsan_enable(void);

void opal_ignore_leaks(bool ignore)
{
    if (__lsan_disable)
        (ignore ? __lsan_disable : __lsan_enable)();
}

#if __has_include(<valgrind/memcheck.h>)

#include <valgrind/memcheck.h>

void opal_mark_written(const void *bytes, size_t size)
{
    VALGRIND_MAKE_MEM_DEFINED_IF_ADDRESSABLE(bytes, size);
}

#else

void opal_mark_written(const void *bytes, size_t size)
{
    (void)bytes, (void)size;
}

#endif
