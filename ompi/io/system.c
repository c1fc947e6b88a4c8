/* The system calls on files. Any of them can wait for a disk or a server, so none holds the lock. */
#include "ompi/io/file.h"
#include "opal/counter.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

OPAL_COUNTER(io_reads, "System calls that read a file");
OPAL_COUNTER(io_writes, "System calls that wrote a file");

/* Evaluates to the call's result, or to its negated errno. */
#define UNLOCKED(call) \
    ({ \
        opal_unlock(); \
        long result_ = TEMP_FAILURE_RETRY(call); \
        result_ = result_ < 0 ? -errno : result_; \
        opal_lock(); \
        result_; \
    })

static int class_of(int cause)
{
    switch (cause) {
    case ENOENT:
        return MPI_ERR_NO_SUCH_FILE;
    case EEXIST:
        return MPI_ERR_FILE_EXISTS;
    case EACCES:
    case EPERM:
        return MPI_ERR_ACCESS;
    case EROFS:
        return MPI_ERR_READ_ONLY;
    case ENOSPC:
    case EFBIG:
        return MPI_ERR_NO_SPACE;
    case EDQUOT:
        return MPI_ERR_QUOTA;
    case EBUSY:
    case ETXTBSY:
        return MPI_ERR_FILE_IN_USE;
    case EISDIR:
    case ELOOP:
    case ENAMETOOLONG:
    case ENOTDIR:
        return MPI_ERR_BAD_FILE;
    default:
        return MPI_ERR_IO;
    }
}

/* A long name loses its start, so that the message keeps its end. */
static int check(long result, const char *verb, const char *name)
{
    enum { SHOWN = 256 };
    if (result >= 0)
        return MPI_SUCCESS;
    size_t cut = OPAL_MAX(strlen(name), SHOWN) - SHOWN;
    return OPAL_ERROR(class_of((int)-result), "cannot %s \"%s%s\": %s", verb, cut ? "..." : "", name + cut,
                      strerror((int)-result));
}

/* Only the first rank creates the file. */
int io_system_open(struct io_file *file, bool first, int permissions)
{
    int amode = file->amode;
    int flags = O_CLOEXEC | (amode & MPI_MODE_RDONLY   ? O_RDONLY
                             : amode & MPI_MODE_WRONLY ? O_WRONLY
                                                       : O_RDWR);
    if (first && (amode & MPI_MODE_CREATE))
        flags |= O_CREAT | (amode & MPI_MODE_EXCL ? O_EXCL : 0);
    file->fd = (int)UNLOCKED(open(file->name, flags, permissions));
    OPAL_TRY(check(file->fd, "open", file->name));
    struct stat status;
    OPAL_TRY(check(UNLOCKED(fstat(file->fd, &status)), "open", file->name));
    return check(S_ISDIR(status.st_mode) ? -EISDIR : 0, "open", file->name);
}

int io_system_close(struct io_file *file)
{
    opal_unlock();
    int result = close(file->fd) && errno != EINTR ? -errno : 0; /* it is closed either way */
    opal_lock();
    file->fd = -1;
    return check(result, "close", file->name);
}

int io_system_delete(const char *name)
{
    return check(UNLOCKED(unlink(name)), "delete", name);
}

/* Unlike fstat, seeking knows a block device's size. Nothing else uses the descriptor's offset. */
int io_system_size(const struct io_file *file, MPI_Offset *size)
{
    long end = UNLOCKED(lseek(file->fd, 0, SEEK_END));
    *size = OPAL_MAX(end, 0);
    return check(end, "find the size of", file->name);
}

int io_system_truncate(struct io_file *file, MPI_Offset size)
{
    file->unsynced = true;
    return check(UNLOCKED(ftruncate(file->fd, size)), "resize", file->name);
}

int io_system_allocate(struct io_file *file, MPI_Offset size)
{
    file->unsynced = true;
    long result = size > 0 ? UNLOCKED((errno = posix_fallocate(file->fd, 0, size)) ? -1 : 0) : 0;
    return check(result, "allocate space for", file->name);
}

int io_system_sync(struct io_file *file)
{
    if (!file->unsynced)
        return MPI_SUCCESS;
    file->unsynced = false; /* first, since another thread may write meanwhile */
    long result = UNLOCKED(fdatasync(file->fd));
    if (result == -EINVAL) /* a device that stores nothing, such as /dev/null */
        return MPI_SUCCESS;
    file->unsynced |= result < 0;
    return check(result, "synchronise", file->name);
}

int io_system_move(struct io_file *file, enum io_direction direction, int64_t offset, char *bytes,
                   size_t size, size_t *moved)
{
    bool writing = direction == IO_WRITE;
    while (size > 0) {
        long result =
            UNLOCKED(writing ? pwrite(file->fd, bytes, size, offset) : pread(file->fd, bytes, size, offset));
        (writing ? &io_writes : &io_reads)->value++;
        file->unsynced |= writing;
        if (result <= 0)
            return writing ? check(result ?: -ENOSPC, "write", file->name)
                           : check(result, "read", file->name);
        offset += result;
        bytes += result;
        size -= (size_t)result;
        *moved += (size_t)result;
    }
    return MPI_SUCCESS;
}

/* These locks belong to the descriptor, so closing another one of the same file does not drop them. */
int io_system_lock(struct io_file *file, enum io_direction direction, int64_t low, int64_t high)
{
    struct flock range = {
        .l_type = direction == IO_WRITE ? F_WRLCK : F_RDLCK, .l_start = low, .l_len = high - low};
    opal_unlock();
    pthread_mutex_lock(&file->turns);
    opal_lock();
    int error =
        check(UNLOCKED(fcntl(file->fd, F_OFD_SETLKW, &range)), "lock, as atomic mode must,", file->name);
    if (error)
        pthread_mutex_unlock(&file->turns);
    return error;
}

void io_system_unlock(struct io_file *file)
{
    UNLOCKED(fcntl(file->fd, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK}));
    pthread_mutex_unlock(&file->turns);
}
