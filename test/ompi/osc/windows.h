/* What the one-sided tests share: a window of each kind behind one interface, and each kind of epoch. Every
 * rank is the origin for its right neighbour, and so the target of its left one. */
#pragma once

#include "test/support/mirror.h"

#define WORLD MPI_COMM_WORLD

static int rank, ranks, left, right;
static bool one_node;

static inline void ring_begin(int thread_level)
{
    MPI_Init_thread(NULL, NULL, thread_level, &(int){0});
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    right = (rank + 1) % ranks;
    left = (rank + ranks - 1) % ranks;
    one_node = test_node_size() == ranks;
}

static inline bool transport_is(const char *name)
{
    return strcmp(test_transport(), name) == 0;
}

/* Gives `size` bytes to the left neighbour, and replaces them by the right one's. */
static inline void learn_from_right(void *bytes, int size)
{
    MPI_Sendrecv_replace(bytes, size, MPI_BYTE, left, 0, right, 0, WORLD, MPI_STATUS_IGNORE);
}

enum kind { CREATED, CREATED_MAPPABLE, ALLOCATED, SHARED, DYNAMIC, DYNAMIC_MAPPABLE, BY_HANDLE, KINDS };

struct window {
    enum kind kind;
    size_t size;
    char *host, *memory; /* the same, unless the window's memory is a device's */
    MPI_Win win, access; /* for epochs, and for operations on the right neighbour */
    MPI_Aint *starts;    /* the displacement of each rank's first byte; the unit is 1 */
    MPIX_Memhandle handle;
};

static inline bool kind_is_possible(enum kind kind)
{
    return kind != SHARED || one_node;
}

/* Its bytes start as zero. */
static inline struct window window_make(enum kind kind, size_t size)
{
    struct window window = {kind, size, .starts = calloc(ranks, sizeof(MPI_Aint))};
    if (kind == ALLOCATED)
        MPI_Win_allocate((MPI_Aint)size, 1, MPI_INFO_NULL, WORLD, &window.host, &window.win);
    else if (kind == SHARED)
        MPI_Win_allocate_shared((MPI_Aint)size, 1, MPI_INFO_NULL, WORLD, &window.host, &window.win);
    else if (kind == CREATED_MAPPABLE || kind == DYNAMIC_MAPPABLE)
        MPI_Alloc_mem((MPI_Aint)size, MPI_INFO_NULL, &window.host);
    else
        window.memory = mirror_create(window.host = malloc(size), size);
    CHECK(window.host);
    window.memory = window.memory ?: window.host;
    memset(window.host, 0, size);
    mirror_write(window.memory, window.host, size);
    if (kind == CREATED || kind == CREATED_MAPPABLE)
        MPI_Win_create(window.memory, (MPI_Aint)size, 1, MPI_INFO_NULL, WORLD, &window.win);
    if (kind >= DYNAMIC) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window.win);
        MPI_Win_attach(window.win, window.memory, (MPI_Aint)size);
    }
    MPI_Win_set_errhandler(window.win, MPI_ERRORS_ARE_FATAL);
    window.access = window.win;
    if (kind == BY_HANDLE) {
        MPIX_Memhandle_create(window.win, window.memory, (MPI_Aint)size, &window.handle);
        MPIX_Memhandle theirs = window.handle;
        learn_from_right(&theirs, sizeof theirs);
        MPIX_Win_from_memhandle(&theirs, 1, window.win, &window.access);
    }
    MPI_Aint start = kind == DYNAMIC || kind == DYNAMIC_MAPPABLE ? (MPI_Aint)window.memory : 0;
    MPI_Allgather(&start, 1, MPI_AINT, window.starts, 1, MPI_AINT, WORLD);
    return window;
}

static inline void window_free(struct window *window)
{
    MPI_Barrier(WORLD);
    if (window->kind == BY_HANDLE) {
        MPI_Win_free(&window->access);
        MPIX_Memhandle_release(&window->handle, window->win);
    }
    if (window->kind >= DYNAMIC)
        MPI_Win_detach(window->win, window->memory);
    MPI_Win_free(&window->win);
    CHECK(window->win == MPI_WIN_NULL);
    mirror_free(window->memory, window->host);
    if (window->kind == CREATED_MAPPABLE || window->kind == DYNAMIC_MAPPABLE)
        MPI_Free_mem(window->host);
    else if (window->kind != ALLOCATED && window->kind != SHARED)
        free(window->host);
    free(window->starts);
}

static inline MPI_Group group_of(int member)
{
    MPI_Group all, one;
    MPI_Comm_group(WORLD, &all);
    MPI_Group_incl(all, 1, &member, &one);
    MPI_Group_free(&all);
    return one;
}

enum epoch { FENCE, POST_START, EXCLUSIVE, LOCK_ALL, EPOCHS };

static inline void epoch_begin(enum epoch epoch, MPI_Win win)
{
    if (epoch == FENCE) {
        MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
    } else if (epoch == POST_START) {
        MPI_Group origin = group_of(left), target = group_of(right);
        MPI_Win_post(origin, 0, win);
        MPI_Win_start(target, 0, win);
        MPI_Group_free(&origin);
        MPI_Group_free(&target);
    } else {
        MPI_Barrier(WORLD);
        if (epoch == EXCLUSIVE)
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, right, 0, win);
        else
            MPI_Win_lock_all(0, win);
    }
}

/* Afterwards the operations are complete at both ends, and each rank may look at its own memory. */
static inline void epoch_end(enum epoch epoch, MPI_Win win)
{
    if (epoch == FENCE) {
        MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    } else if (epoch == POST_START) {
        MPI_Win_complete(win);
        MPI_Win_wait(win);
    } else {
        if (epoch == EXCLUSIVE)
            MPI_Win_unlock(right, win);
        else
            MPI_Win_unlock_all(win);
        MPI_Barrier(WORLD);
    }
}
