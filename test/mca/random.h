/* Seeded random numbers for the fuzz tests. TERN_TEST_SEED chooses another run. */
#pragma once

#include <stdlib.h>

static inline void random_seed(unsigned episode)
{
    const char *seed = getenv("TERN_TEST_SEED");
    srand48((seed ? strtol(seed, NULL, 10) : 0) * 1000003 + episode);
}

static inline size_t below(size_t limit)
{
    return (size_t)lrand48() % limit;
}
