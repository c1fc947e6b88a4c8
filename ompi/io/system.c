/* The system calls on files. */
#include "ompi/io/system.h"

#include "opal/counter.h"
#include "opal/fd.h"

#include <sys/resource.h>

OPAL_COUNTER(io_reads, "System calls that read a file");
OPAL_COUNTER(io_writes, "System calls that wrote a file");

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
int io_system_check(long result, const char *verb, const char *name)
{
    enum { SHOWN = 256 };
    if (result >= 0)
        return MPI_SUCCESS;
    size_t cut = OPAL_MAX(strlen(name), SHOWN) - SHOWN;
    return OPAL_ERROR(class_of((int)-result), "cannot %s \"%s%s\": %s", verb, cut ? "..." : "", name + cut,
                      strerror((int)-result));
}

/* The kernel kills a process that makes a regular file longer than `ulimit -f` allows, so Tern looks first.
 */
static int check_length(struct io_file *file, int64_t length, const char *verb)
{
    struct rlimit limit;
    if (!file->regular || getrlimit(RLIMIT_FSIZE, &limit) != 0)
        return MPI_SUCCESS;
    file->length_limit = (int64_t)OPAL_MIN(limit.rlim_cur, (rlim_t)INT64_MAX);
    if (length <= file->length_limit)
        return MPI_SUCCESS;
    return OPAL_ERROR(MPI_ERR_NO_SPACE, "cannot %s \"%s\": ulimit -f allows only %" PRId64 " bytes", verb,
                      file->name, file->length_limit);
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
    io_cache_refresh_path(file->path);
    for (int attempts = first ? 1 : 2;;) {
        file->fd = (int)UNLOCKED(OPAL_ABOVE_STDIO(open(file->path, flags, permissions)));
        if (file->fd != -ENOENT || --attempts == 0)
            break;
        io_cache_forget_absence(file->path);
    }
    OPAL_TRY(io_system_check(file->fd, "open", file->name));
    struct stat status;
    OPAL_TRY(io_system_check(UNLOCKED(fstat(file->fd, &status)), "open", file->name));
    OPAL_TRY(io_system_check(S_ISDIR(status.st_mode) ? -EISDIR : 0, "open", file->name));
    file->regular = S_ISREG(status.st_mode);
    if (file->regular)
        io_cache_choose(file);
    file->length_limit = INT64_MAX;
    return check_length(file, 0, "open");
}

int io_system_close(struct io_file *file)
{
    opal_unlock();
    int result = close(file->fd) && errno != EINTR ? -errno : 0; /* it is closed either way */
    opal_lock();
    file->fd = -1;
    return io_system_check(result, "close", file->name);
}

int io_system_delete(const char *path)
{
    io_cache_refresh_path(path);
    return io_system_check(UNLOCKED(unlink(path)), "delete", path);
}

/* Unlike fstat, seeking knows a block device's size. Nothing else uses the descriptor's offset. */
int io_system_size(const struct io_file *file, MPI_Offset *size)
{
    long end =
        file->caching == IO_COHERENT ? UNLOCKED(lseek(file->fd, 0, SEEK_END)) : io_cache_fetch_size(file);
    *size = OPAL_MAX(end, 0);
    return io_system_check(end, "find the size of", file->name);
}

/* NFS skips a truncation to the size that it has cached, so fetching the size serves that too. */
static int prepare_resize(struct io_file *file, MPI_Offset size, const char *verb, MPI_Offset *old_size)
{
    file->unsynced = true;
    OPAL_TRY(io_system_size(file, old_size));
    return size > *old_size ? check_length(file, size, verb) : MPI_SUCCESS;
}

int io_system_truncate(struct io_file *file, MPI_Offset size)
{
    OPAL_TRY(prepare_resize(file, size, "resize", &(MPI_Offset){0}));
    return io_system_check(UNLOCKED(ftruncate(file->fd, size)), "resize", file->name);
}

static int write_zeros(struct io_file *file, int64_t low, int64_t high)
{
    enum { STEP = 1 << 20 };
    char *zeros = memset(opal_alloc(STEP), 0, STEP);
    int error = MPI_SUCCESS;
    for (; low < high && !error; low += STEP)
        error = io_system_move(file, IO_WRITE, low, zeros, (size_t)OPAL_MIN(high - low, STEP), &(size_t){0});
    free(zeros);
    return error;
}

/* Without fallocate, as on NFSv3, posix_fallocate would need to read the file, and write to each block apart.
 */
int io_system_allocate(struct io_file *file, MPI_Offset size)
{
    MPI_Offset old_size;
    OPAL_TRY(prepare_resize(file, size, "allocate space for", &old_size));
    long result = size > 0 ? UNLOCKED(fallocate(file->fd, 0, 0, size)) : 0;
    return result == -EOPNOTSUPP ? write_zeros(file, old_size, size)
                                 : io_system_check(result, "allocate space for", file->name);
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
    return io_system_check(result, "synchronise", file->name);
}

long io_system_transfer(const struct io_file *file, enum io_direction direction, int64_t offset, char *bytes,
                        size_t size)
{
    bool writing = direction == IO_WRITE;
    (writing ? &io_writes : &io_reads)->value++;
    return UNLOCKED(writing ? pwrite(file->fd, bytes, size, offset) : pread(file->fd, bytes, size, offset));
}

int io_system_move(struct io_file *file, enum io_direction direction, int64_t offset, char *bytes,
                   size_t size, size_t *moved)
{
    bool writing = direction == IO_WRITE;
    while (size > 0) {
        if (writing && offset >= file->length_limit) /* a write that starts below it is only cut short */
            OPAL_TRY(check_length(file, offset + 1, "write"));
        long result = file->caching == IO_COHERENT ? io_system_transfer(file, direction, offset, bytes, size)
                                                   : io_cache_transfer(file, direction, offset, bytes, size);
        file->unsynced |= writing;
        if (result <= 0)
            return writing ? io_system_check(result ?: -ENOSPC, "write", file->name)
                           : io_system_check(result, "read", file->name);
        offset += result;
        bytes += result;
        size -= (size_t)result;
        *moved += (size_t)result;
    }
    return MPI_SUCCESS;
}
