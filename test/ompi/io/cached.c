/* MPI's consistency rules on a stand-in for a file system that Tern does not know. This program's own
 * functions take the place of the C library's. Each process caches one page, and writes all of it back.
 *
 * The argument says what the file system makes of O_DIRECT, and whether hosts see each other's record locks.
 */
// run: -n 3 -- direct local-locks
// run: -n 3 -- direct no-locks
// run: -n 3 -- aligned locks
// run: -n 2 -- refused locks
#undef _FORTIFY_SOURCE
#include "consistency.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

enum { PAGE = 4096, DESCRIPTORS = 1024 };

static const char *direct_mode = "", *lock_mode = "";
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* of all that follows */
static bool is_direct[DESCRIPTORS];
static struct {
    int fd; /* or 0 */
    off_t start;
    size_t length;
    bool dirty;
    char bytes[PAGE];
} page;

/* The file system holds only the file NAME. */
static bool holds(int fd)
{
    struct stat file, named;
    return *direct_mode && fd < DESCRIPTORS && fstat(fd, &file) == 0 && stat(NAME, &named) == 0 &&
           file.st_dev == named.st_dev && file.st_ino == named.st_ino;
}

static void write_back(void)
{
    if (page.dirty)
        CHECK_EQUAL(syscall(SYS_pwrite64, page.fd, page.bytes, page.length, page.start), page.length);
    page.dirty = false;
}

static void load(int fd, off_t start)
{
    if (page.fd == fd && page.start == start)
        return;
    write_back();
    FILE *file = fopen(NAME, "re"); /* `fd` may be only for writing */
    CHECK(file && fseeko(file, start, SEEK_SET) == 0);
    memset(page.bytes, 0, PAGE);
    page.length = fread(page.bytes, 1, PAGE, file);
    fclose(file);
    page.fd = fd;
    page.start = start;
}

static ssize_t transfer_cached(bool writing, int fd, char *bytes, size_t size, off_t offset)
{
    size_t skipped = (size_t)(offset % PAGE);
    load(fd, offset - (off_t)skipped);
    size_t end = writing ? PAGE : page.length;
    size = end <= skipped ? 0 : size < end - skipped ? size : end - skipped;
    memcpy(writing ? page.bytes + skipped : bytes, writing ? bytes : page.bytes + skipped, size);
    if (writing && skipped + size > page.length)
        page.length = skipped + size;
    page.dirty |= writing;
    return (ssize_t)size;
}

static ssize_t transfer(long call, int fd, char *bytes, size_t size, off_t offset)
{
    if (!holds(fd))
        return syscall(call, fd, bytes, size, offset);
    pthread_mutex_lock(&mutex);
    ssize_t result;
    if (!is_direct[fd])
        result = transfer_cached(call == SYS_pwrite64, fd, bytes, size, offset);
    else if (strcmp(direct_mode, "aligned") == 0 && (size % PAGE || offset % PAGE))
        result = (errno = EINVAL, -1);
    else
        result = syscall(call, fd, bytes, size, offset);
    pthread_mutex_unlock(&mutex);
    usleep(100); /* lets other ranks come between two transfers */
    return result;
}

ssize_t pread(int fd, void *bytes, size_t size, off_t offset)
{
    return transfer(SYS_pread64, fd, bytes, size, offset);
}

ssize_t pwrite(int fd, const void *bytes, size_t size, off_t offset)
{
    return transfer(SYS_pwrite64, fd, (char *)bytes, size, offset);
}

int fdatasync(int fd)
{
    (void)fd;
    pthread_mutex_lock(&mutex);
    write_back();
    pthread_mutex_unlock(&mutex);
    return 0;
}

int posix_fadvise(int fd, off_t offset, off_t length, int advice)
{
    (void)fd, (void)offset, (void)length;
    pthread_mutex_lock(&mutex);
    if (advice == POSIX_FADV_DONTNEED && !page.dirty)
        page.fd = 0;
    pthread_mutex_unlock(&mutex);
    return 0;
}

int fallocate(int fd, int mode, off_t offset, off_t length)
{
    return holds(fd) ? (errno = EOPNOTSUPP, -1) : (int)syscall(SYS_fallocate, fd, mode, offset, length);
}

int fstatfs(int fd, struct statfs *system)
{
    int result = (int)syscall(SYS_fstatfs, fd, system);
    if (holds(fd))
        system->f_type = 0x7e57;
    return result;
}

int fcntl(int fd, int command, ...)
{
    va_list arguments;
    va_start(arguments, command);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    bool locks = command == F_OFD_GETLK || command == F_OFD_SETLK || command == F_OFD_SETLKW;
    if (locks && strcmp(lock_mode, "no-locks") == 0)
        return errno = ENOLCK, -1;
    if (locks && strcmp(lock_mode, "local-locks") == 0) {
        ((struct flock *)argument)->l_type = F_UNLCK;
        return 0;
    }
    if (command != F_SETFL || !holds(fd))
        return (int)syscall(SYS_fcntl, fd, command, argument);
    bool direct = (uintptr_t)argument & O_DIRECT;
    if (direct && strcmp(direct_mode, "refused") == 0)
        return errno = EINVAL, -1;
    pthread_mutex_lock(&mutex);
    is_direct[fd] = direct;
    pthread_mutex_unlock(&mutex);
    return 0;
}

/* Each write is a request to the server, so a collective call joins blocks that only adjoin. */
static void check_joined_writes(void)
{
    MPI_File fh = open_scratch();
    uint64_t writes = test_counter("io_writes");
    write_letter(fh, COLLECTIVE, (MPI_Offset)rank * RECORD, 'a' + rank, RECORD);
    writes = test_counter("io_writes") - writes;
    MPI_Allreduce(MPI_IN_PLACE, &writes, 1, MPI_UINT64_T, MPI_SUM, WORLD);
    CHECK_EQUAL(writes, strcmp(direct_mode, "aligned") == 0 ? 2 : 1); /* there, the first is refused */
    check_stored(ranks * RECORD, RECORD);
    OK(MPI_File_close(&fh));
}

int main(int argc, char **argv)
{
    CHECK(argc >= 3);
    direct_mode = argv[1];
    lock_mode = argv[2];
    start(MPI_THREAD_MULTIPLE);
    check_consistency(argv[3]);
    if (!argv[3])
        check_joined_writes();
    return MPI_Finalize();
}
