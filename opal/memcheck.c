/* What Valgrind cannot see by itself. Its header is used if it is there when Tern is built. */
#include "opal/base.h"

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
