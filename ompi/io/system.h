/* For the files that make system calls. Any of those can wait for a disk or a server, so none holds the lock.
 */
#pragma once

#include "ompi/io/file.h"
#include "opal/progress.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* Evaluates to the call's result, or to its negated errno. */
#define UNLOCKED(call) \
    ({ \
        opal_unlock(); \
        long result_ = TEMP_FAILURE_RETRY(call); \
        result_ = result_ < 0 ? -errno : result_; \
        opal_lock(); \
        result_; \
    })

/* ---- system.c ---- */

/* Turns a negative result into an error class, with the message "cannot VERB NAME". */
int io_system_check(long result, const char *verb, const char *name);
/* One pread or pwrite. */
long io_system_transfer(const struct io_file *file, enum io_direction direction, int64_t offset, char *bytes,
                        size_t size);

/* ---- cache.c. A negative result is a negated errno. ---- */

/* Chooses `caching` for a regular file that has just been opened. */
void io_cache_choose(struct io_file *file);
/* The size that the server knows. Asking also corrects the size that this host has cached. */
long io_cache_fetch_size(const struct io_file *file);
/* As io_system_transfer, for a file whose cache is not coherent. */
long io_cache_transfer(struct io_file *file, enum io_direction direction, int64_t offset, char *bytes,
                       size_t size);
/* Makes the next lookup of `path` see what other hosts have created, renamed and deleted. */
void io_cache_refresh_path(const char *path);
/* The same for a file that another host has open, although this one has just failed to find it. */
void io_cache_forget_absence(const char *path);

/* ---- lock.c ---- */

/* Takes a record lock on [low, high) for the calling thread. */
long io_record_lock(struct io_file *file, enum io_direction direction, int64_t low, int64_t high);
long io_record_unlock(struct io_file *file);
