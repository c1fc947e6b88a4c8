/* What this process holds, as the kernel counts it. */
#pragma once

#include "test/support/check_mpi.h"

/* A field of a file such as /proc/self/status, with its colon. */
static inline long usage_kib(const char *path, const char *field)
{
    FILE *file = fopen(path, "r");
    CHECK(file);
    long kib = -1;
    for (char line[256]; fgets(line, sizeof line, file);)
        if (strncmp(line, field, strlen(field)) == 0)
            kib = strtol(line + strlen(field), NULL, 10);
    fclose(file);
    CHECK(kib >= 0);
    return kib;
}

struct usage_mappings {
    long count, kib;
};

/* The mappings of Tern's shared memory. */
static inline struct usage_mappings usage_of_segments(void)
{
    FILE *file = fopen("/proc/self/maps", "r");
    CHECK(file);
    struct usage_mappings usage = {0};
    for (char line[512], *rest; fgets(line, sizeof line, file);) {
        if (!strstr(line, "memfd:tern-"))
            continue;
        unsigned long start = strtoul(line, &rest, 16);
        usage.count++;
        usage.kib += (long)((strtoul(rest + 1, NULL, 16) - start) >> 10);
    }
    fclose(file);
    return usage;
}
