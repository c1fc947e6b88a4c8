/* Segments: memfds that peers open through /proc. */
#include "opal/mappable.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static_assert(sizeof(struct opal_segment_name) == 24, "names travel between processes");

static int map_shared(int fd, size_t size, void **base)
{
    void *mapping = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapping == MAP_FAILED)
        return OPAL_ERROR(MPI_ERR_NO_MEM, "cannot map %zu bytes of shared memory: %s", size, strerror(errno));
    *base = mapping;
    return MPI_SUCCESS;
}

int opal_segment_create(const char *label, size_t size, struct opal_segment_name *name, void **base)
{
    /* Past this limit ftruncate would kill the process with SIGXFSZ. */
    struct rlimit file_size;
    if (getrlimit(RLIMIT_FSIZE, &file_size) == 0 && size > file_size.rlim_cur)
        return OPAL_ERROR(MPI_ERR_NO_MEM, "%zu bytes of shared memory exceed the file size limit (ulimit -f)",
                          size);
    int fd = memfd_create(label, MFD_CLOEXEC);
    if (fd < 0)
        return OPAL_ERROR(MPI_ERR_NO_MEM, "cannot create shared memory: memfd_create: %s", strerror(errno));
    struct stat file;
    int error = ftruncate(fd, (off_t)size) || fstat(fd, &file)
                    ? OPAL_ERROR(MPI_ERR_NO_MEM, "cannot create %zu bytes of shared memory: %s", size,
                                 strerror(errno))
                    : map_shared(fd, size, base);
    if (error)
        close(fd);
    else
        *name = (struct opal_segment_name){.pid = getpid(), .fd = fd, .inode = file.st_ino, .size = size};
    return error;
}

int opal_segment_attach(const struct opal_segment_name *name, void **base)
{
    static const char need[] = "processes that share memory need the same user and PID namespace";
    char path[64];
    snprintf(path, sizeof path, "/proc/%" PRId32 "/fd/%" PRId32, name->pid, name->fd);
    /* In another PID namespace the path may be anything, such as a terminal or a pipe. */
    int fd = open(path, O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (fd < 0)
        return OPAL_ERROR(MPI_ERR_OTHER, "cannot open the shared memory at %s: %s (%s)", path,
                          strerror(errno), need);
    struct stat file;
    int error =
        fstat(fd, &file) || file.st_ino != name->inode || (uint64_t)file.st_size != name->size
            ? OPAL_ERROR(MPI_ERR_OTHER, "%s is not the shared memory that was announced (%s)", path, need)
            : map_shared(fd, name->size, base);
    close(fd);
    return error;
}

void opal_segment_detach(void *base, size_t size)
{
    munmap(base, size);
}

void opal_segment_destroy(const struct opal_segment_name *name, void *base)
{
    munmap(base, name->size);
    close(name->fd);
}
