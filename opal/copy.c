/* The loops behind copy.h. */
#include "opal/copy.h"

#include <stdatomic.h>

void opal_copy_by_lines(void *to, const void *from, size_t size)
{
    size_t last = size - OPAL_CACHE_LINE;
    for (size_t done = 0; done < last; done += OPAL_CACHE_LINE) {
        memcpy((char *)to + done, (const char *)from + done, OPAL_CACHE_LINE);
        atomic_signal_fence(memory_order_seq_cst); /* or the compiler makes one memcpy of the loop */
    }
    memcpy((char *)to + last, (const char *)from + last, OPAL_CACHE_LINE);
}

/* Only x86 has a way to keep the destination out of the cache. */
#ifdef __SSE2__

#include <emmintrin.h>

void opal_copy_past_cache(void *to, const void *from, size_t size)
{
    size_t done = 0;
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

void opal_copy_past_cache(void *to, const void *from, size_t size)
{
    memcpy(to, from, size);
}

#endif
