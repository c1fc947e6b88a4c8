/* The loops behind copy.h. */
#include "opal/copy.h"

typedef char half_line __attribute__((vector_size(OPAL_CACHE_LINE / 2), aligned(1), may_alias));

OPAL_INLINE void copy_lines(char *to, const char *from, size_t size)
{
    enum { AHEAD = 8 * OPAL_CACHE_LINE };
    size_t last = size - OPAL_CACHE_LINE;
    for (size_t done = 0; done < last; done += OPAL_CACHE_LINE) {
        /* Lines past the end may be another core's. */
        __builtin_prefetch(from + OPAL_MIN(done + AHEAD, last));
        __builtin_prefetch(to + OPAL_MIN(done + AHEAD, last), 1);
        const half_line *source = (const half_line *)(from + done);
        half_line low = source[0], high = source[1];
        ((half_line *)(to + done))[0] = low;
        ((half_line *)(to + done))[1] = high;
    }
    memcpy(to + last, from + last, OPAL_CACHE_LINE);
}

#ifdef __x86_64__

#include <emmintrin.h>

__attribute__((target("avx2"))) static void copy_lines_wide(char *to, const char *from, size_t size)
{
    copy_lines(to, from, size);
}

void opal_copy_by_lines(void *to, const void *from, size_t size)
{
    if (__builtin_cpu_supports("avx2"))
        copy_lines_wide(to, from, size);
    else
        copy_lines(to, from, size);
}

void opal_copy_past_cache(void *to, const void *from, size_t size)
{
    size_t done = OPAL_MIN(-(uintptr_t)to % OPAL_CACHE_LINE, size);
    opal_copy(to, from, done);
    for (; done + OPAL_CACHE_LINE <= size; done += OPAL_CACHE_LINE) {
        const __m128i *source = (const __m128i *)((const char *)from + done);
        __m128i *target = (__m128i *)((char *)to + done);
        __m128i a = _mm_loadu_si128(source), b = _mm_loadu_si128(source + 1);
        __m128i c = _mm_loadu_si128(source + 2), d = _mm_loadu_si128(source + 3);
        _mm_stream_si128(target, a);
        _mm_stream_si128(target + 1, b);
        _mm_stream_si128(target + 2, c);
        _mm_stream_si128(target + 3, d);
    }
    opal_copy((char *)to + done, (const char *)from + done, size - done);
    _mm_sfence(); /* a release store alone does not order these stores */
}

#else

void opal_copy_by_lines(void *to, const void *from, size_t size)
{
    copy_lines(to, from, size);
}

/* Only x86 has a way to ask for that. */
void opal_copy_past_cache(void *to, const void *from, size_t size)
{
    memcpy(to, from, size);
}

#endif
