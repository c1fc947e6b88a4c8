/* Segments, which are memfds that peers open through /proc, and a heap in them.
 *
 * The heap cuts blocks, whose sizes are powers of two, from the newest of its arenas, and keeps freed
 * ones for requests of the same size. Untouched pages take no memory and a large block gives its pages
 * back when freed, so the rounding costs little but address space. Each arena is at least twice its
 * predecessor, which bounds the descriptors. All bookkeeping is outside the shared memory. */
#include "opal/mappable.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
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

/* ---- The heap ---- */

enum { FIRST_ARENA_SIZE = 16 << 20, LARGE_BLOCK = 256 << 10 };

struct arena {
    struct opal_segment_name name;
    char *base;
    size_t used;
    struct arena *older;
};

struct block {
    char *address; /* what the user holds: `start`, aligned further if that was asked for */
    char *start;
    int order; /* the size is 2 to this power */
    struct block *next_free;
};

static struct arena *newest_arena;
static struct block *free_blocks[64]; /* by order */
static void *used_blocks;             /* a search tree, by address */

static size_t page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

static int compare_blocks(const void *left, const void *right)
{
    uintptr_t a = (uintptr_t)((const struct block *)left)->address,
              b = (uintptr_t)((const struct block *)right)->address;
    return (a > b) - (a < b);
}

static int add_arena(size_t least)
{
    size_t size = newest_arena ? 2 * newest_arena->name.size : FIRST_ARENA_SIZE;
    struct opal_segment_name name;
    void *base;
    OPAL_TRY(opal_segment_create("tern-heap", OPAL_MAX(size, least), &name, &base));
    struct arena *arena = opal_alloc(sizeof *arena);
    *arena = (struct arena){.name = name, .base = base, .older = newest_arena};
    newest_arena = arena;
    return MPI_SUCCESS;
}

static int add_free_block(int order)
{
    size_t size = (size_t)1 << order;
    size_t offset = newest_arena ? opal_round_up(newest_arena->used, OPAL_MIN(size, page_size())) : 0;
    if (!newest_arena || offset + size > newest_arena->name.size) {
        OPAL_TRY(add_arena(size));
        offset = 0;
    }
    newest_arena->used = offset + size;
    struct block *block = opal_alloc(sizeof *block);
    *block = (struct block){.start = newest_arena->base + offset, .order = order};
    free_blocks[order] = block;
    return MPI_SUCCESS;
}

/* A memfd of any size can be made, and the lack of memory would show only when the process is killed. */
static int check_possible(size_t size, size_t alignment)
{
    struct sysinfo machine;
    if (OPAL_MAX(size, alignment) < LARGE_BLOCK || sysinfo(&machine) != 0)
        return MPI_SUCCESS;
    size_t total = (machine.totalram + machine.totalswap) * machine.mem_unit;
    if (OPAL_MAX(size, alignment) > total)
        return OPAL_ERROR(MPI_ERR_NO_MEM, "%s is %zu, but this node has %zu bytes of memory and swap",
                          size > total ? "size" : "the alignment", OPAL_MAX(size, alignment), total);
    return MPI_SUCCESS;
}

int opal_mappable_alloc(size_t size, size_t alignment, void **address)
{
    OPAL_TRY(check_possible(size, alignment));
    size_t needed = OPAL_MAX(size, OPAL_CACHE_LINE);
    needed = alignment > page_size() ? needed + alignment - page_size() : OPAL_MAX(needed, alignment);
    int order = 64 - __builtin_clzl(needed - 1);
    if (!free_blocks[order])
        OPAL_TRY(add_free_block(order));
    struct block *block = free_blocks[order];
    block->address = block->start + (-(uintptr_t)block->start & (alignment - 1));
    if (!tsearch(block, &used_blocks, compare_blocks))
        return OPAL_ERROR(MPI_ERR_NO_MEM, "out of memory");
    free_blocks[order] = block->next_free;
    *address = block->address;
    return MPI_SUCCESS;
}

bool opal_mappable_free(void *address)
{
    struct block **found = tfind(&(struct block){.address = address}, &used_blocks, compare_blocks);
    if (!found)
        return false;
    struct block *block = *found;
    tdelete(block, &used_blocks, compare_blocks);
    size_t size = (size_t)1 << block->order;
    if (size >= LARGE_BLOCK)
        madvise(block->start, size, MADV_REMOVE);
    block->next_free = free_blocks[block->order];
    free_blocks[block->order] = block;
    return true;
}

bool opal_mappable_locate(const void *address, size_t size, struct opal_segment_name *name, size_t *offset)
{
    for (const struct arena *arena = newest_arena; arena; arena = arena->older) {
        size_t distance = (uintptr_t)address - (uintptr_t)arena->base;
        if (distance < arena->name.size && size <= arena->name.size - distance) {
            *name = arena->name;
            *offset = distance;
            return true;
        }
    }
    return false;
}
