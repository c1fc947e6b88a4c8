/* Catches what this process writes to standard error. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* Returns the descriptor that capture_end restores. */
static inline int capture_begin(void)
{
    int original = dup(STDERR_FILENO), file = memfd_create("captured", 0);
    if (original < 0 || file < 0 || dup2(file, STDERR_FILENO) < 0) {
        perror("capturing standard error");
        abort();
    }
    close(file);
    return original;
}

/* Returns the start of what was written, which lasts until the next call. */
static inline const char *capture_end(int original)
{
    static char text[4096];
    ssize_t length = pread(STDERR_FILENO, text, sizeof text - 1, 0);
    dup2(original, STDERR_FILENO);
    close(original);
    if (length < 0) {
        perror("reading the captured standard error");
        abort();
    }
    text[length] = '\0';
    return text;
}
