/* The heap's file, the arenas in it, and a child's copy of them. */
#include "opal/arena.h"

#include "opal/fd.h"
#include "opal/mappable.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <search.h>
#include <sys/mman.h>

/* It exists while any arena lies in it, and never shrinks. */
static struct opal_memfd_name file;
static uint64_t file_size;
static struct opal_list by_offset = OPAL_LIST_INIT(by_offset);
static void *by_address; /* a search tree of the same arenas */
/* A thread that calls no MPI function may fork, so the library's lock does not guard all this. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static struct opal_arena *arena_at(struct opal_list *link)
{
    return OPAL_CONTAINER_OF(link, struct opal_arena, link);
}

/* Arenas are equal if they overlap. */
static int compare_arenas(const void *left, const void *right)
{
    const struct opal_arena *a = left, *b = right;
    return ((uintptr_t)a->base >= (uintptr_t)b->base + b->size) -
           ((uintptr_t)b->base >= (uintptr_t)a->base + a->size);
}

/* ---- Forks ----
 *
 * The child replaces each arena by ordinary memory, and reads the file's data into it. Pages that were never
 * touched are holes in the file, and cost nothing. The parent must not change the file meanwhile, so it waits
 * for the end of a pipe, which comes when the child has finished or has died, or if there is no child. */

static int fork_pipe[2];
static bool has_fork_pipe, borrowed_spares;

static void before_fork(void)
{
    pthread_mutex_lock(&mutex);
    if (opal_list_empty(&by_offset))
        return;
    has_fork_pipe = OPAL_ABOVE_STDIO(pipe2(fork_pipe, O_CLOEXEC)) == 0;
    borrowed_spares = !has_fork_pipe && opal_fd_borrow_spares();
    if (borrowed_spares)
        has_fork_pipe = OPAL_ABOVE_STDIO(pipe2(fork_pipe, O_CLOEXEC)) == 0;
}

static void after_fork_in_parent(void)
{
    int error = errno;
    if (has_fork_pipe) {
        close(fork_pipe[1]);
        while (read(fork_pipe[0], &(char){0}, 1) < 0 && errno == EINTR)
            continue;
        close(fork_pipe[0]);
    }
    if (borrowed_spares)
        opal_fd_return_spares();
    has_fork_pipe = borrowed_spares = false;
    pthread_mutex_unlock(&mutex);
    errno = error;
}

static bool make_private(struct opal_arena *arena)
{
    if (mmap(arena->base, arena->size, PROT_READ | PROT_WRITE,
             MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) == MAP_FAILED)
        return false;
    arena->shared = false;
    off_t start = (off_t)arena->offset, end = start + (off_t)arena->size, at = start;
    while ((at = lseek(file.fd, at, SEEK_DATA)) >= 0 && at < end) {
        off_t hole = lseek(file.fd, at, SEEK_HOLE);
        ssize_t moved =
            hole < 0 ? -1
                     : pread(file.fd, arena->base + (at - start), (size_t)(OPAL_MIN(hole, end) - at), at);
        if (moved < 0 && errno != EINTR)
            return false;
        at += OPAL_MAX(moved, 0);
    }
    return at >= 0 || errno == ENXIO; /* no data follows */
}

static void keep_arena(void *arena)
{
    (void)arena;
}

static void after_fork_in_child(void)
{
    if (!opal_list_empty(&by_offset)) {
        while (!opal_list_empty(&by_offset))
            if (!has_fork_pipe || !make_private(arena_at(opal_list_take_first(&by_offset)))) {
                opal_warn("a forked child cannot get its own copy of the memory from MPI_Alloc_mem: %s",
                          strerror(has_fork_pipe ? errno : EMFILE));
                _exit(EXIT_FAILURE);
            }
        close(fork_pipe[1]);
        close(fork_pipe[0]);
        close(file.fd);
        tdestroy(by_address, keep_arena);
        by_address = NULL;
    }
    has_fork_pipe = borrowed_spares = false;
    pthread_mutex_unlock(&mutex);
}

/* Later than the constructors of fd.c and memfd.c, so that the child resets those first, and the locks are
 * taken in the usual order. */
static void watch_forks(void)
{
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

/* ---- Arenas ---- */

/* Sets the arena's offset to that of the first gap in the file that holds it. Returns the link that follows.
 */
static struct opal_list *find_gap(struct opal_arena *arena)
{
    arena->offset = 0;
    OPAL_LIST_EACH (link, &by_offset) {
        if (arena_at(link)->offset - arena->offset >= arena->size)
            return link;
        arena->offset = arena_at(link)->offset + arena_at(link)->size;
    }
    return &by_offset;
}

static bool place_in_file(struct opal_arena *arena)
{
    if (opal_list_empty(&by_offset)) {
        if (opal_memfd_create("tern-heap", &file) != MPI_SUCCESS)
            return false;
        file_size = 0;
    }
    struct opal_list *next = find_gap(arena);
    uint64_t end = arena->offset + arena->size;
    if (end > file_size && opal_memfd_grow(&file, end) == MPI_SUCCESS)
        file_size = end;
    void *base;
    if (end > file_size || opal_memfd_map(&file, arena->offset, arena->size, &base) != MPI_SUCCESS) {
        if (opal_list_empty(&by_offset))
            opal_memfd_close(&file);
        return false;
    }
    arena->base = base;
    opal_list_append(next, &arena->link);
    if (!tsearch(arena, &by_address, compare_arenas))
        opal_fatal("out of memory");
    return true;
}

int opal_arena_create(size_t size, struct opal_arena **created)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    struct opal_arena *arena = opal_alloc(sizeof *arena);
    *arena = (struct opal_arena){.size = size};
    pthread_mutex_lock(&mutex);
    arena->shared = place_in_file(arena);
    pthread_mutex_unlock(&mutex);
    if (!arena->shared)
        arena->base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (arena->base == MAP_FAILED) {
        int error = OPAL_ERROR(MPI_ERR_NO_MEM, "cannot map %zu bytes of memory: %s", size, strerror(errno));
        free(arena);
        return error;
    }
    *created = arena;
    return MPI_SUCCESS;
}

void opal_arena_destroy(struct opal_arena *arena)
{
    pthread_mutex_lock(&mutex);
    if (arena->shared) {
        fallocate(file.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)arena->offset,
                  (off_t)arena->size);
        tdelete(arena, &by_address, compare_arenas);
        opal_list_remove(&arena->link);
        if (opal_list_empty(&by_offset))
            opal_memfd_close(&file);
    }
    pthread_mutex_unlock(&mutex);
    munmap(arena->base, arena->size);
    free(arena);
}

void opal_arena_discard(const struct opal_arena *arena, char *pages, size_t size)
{
    madvise(pages, size, arena->shared ? MADV_REMOVE : MADV_DONTNEED);
}

bool opal_mappable_locate(const void *address, size_t size, struct opal_segment_name *name, size_t *offset)
{
    struct opal_arena **found =
        tfind(&(struct opal_arena){.base = (char *)address, .size = 1}, &by_address, compare_arenas);
    if (!found)
        return false;
    const struct opal_arena *arena = *found;
    size_t distance = (uintptr_t)address - (uintptr_t)arena->base;
    if (size > arena->size - distance)
        return false;
    *name = (struct opal_segment_name){file, arena->offset + arena->size};
    *offset = arena->offset + distance;
    return true;
}
