/* What every file needs: the standard headers, compiler hints and allocation. */
#pragma once

#include <assert.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* Symbols are hidden unless marked with this. */
#define OPAL_EXPORT __attribute__((visibility("default")))
/* On a global's declaration: lets other files reach it without the global offset table. */
#define OPAL_INTERNAL __attribute__((visibility("hidden")))
#define OPAL_PRINTF(format_index, first) __attribute__((format(printf, format_index, first)))
#define OPAL_COLD __attribute__((cold, noinline))
#define OPAL_UNUSED __attribute__((unused))
#define OPAL_NOINLINE __attribute__((noinline))
#define OPAL_INLINE static inline __attribute__((always_inline))
#define OPAL_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define OPAL_UNLIKELY(condition) __builtin_expect(!!(condition), 0)

#define OPAL_CACHE_LINE 64
#define OPAL_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define OPAL_CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define OPAL_MIN(a, b) ((a) < (b) ? (a) : (b))
#define OPAL_MAX(a, b) ((a) > (b) ? (a) : (b))

/* `alignment` is a power of two. */
static inline size_t opal_round_up(size_t size, size_t alignment)
{
    return (size + alignment - 1) & ~(alignment - 1);
}

/* Allocation for bookkeeping: these end the job when memory runs out. Memory whose size the user
 * chooses comes from malloc, and its lack is an MPI_ERR_NO_MEM. Release both with free. */
__attribute__((returns_nonnull, malloc)) OPAL_EXPORT void *opal_alloc(size_t size);
__attribute__((returns_nonnull, malloc)) OPAL_EXPORT void *opal_alloc_zeroed(size_t count, size_t size);
__attribute__((returns_nonnull)) OPAL_EXPORT void *opal_resize(void *array, size_t count, size_t size);
__attribute__((returns_nonnull, malloc)) OPAL_EXPORT char *opal_strdup(const char *text);
__attribute__((returns_nonnull, malloc))
OPAL_EXPORT OPAL_PRINTF(1, 2) char *opal_format(const char *format, ...);

/* FNV-1a, for names that nobody chooses in order to collide. `before` is 0, or the hash to continue. */
OPAL_EXPORT uint64_t opal_hash(uint64_t before, const void *bytes, size_t size);

/* Tells Valgrind that another process or a device has written these bytes, or will. */
OPAL_EXPORT void opal_mark_written(const void *bytes, size_t size);
/* Tells LeakSanitizer to ignore what this thread allocates, until the next call. */
void opal_ignore_leaks(bool ignore);

/* Nanoseconds on the monotonic clock. */
OPAL_EXPORT uint64_t opal_now(void);
#define OPAL_MILLISECOND UINT64_C(1000000)
#define OPAL_SECOND (1000 * OPAL_MILLISECOND)
