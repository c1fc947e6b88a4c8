/* The blocks of the mappable heap. Programs mostly write past a buffer's end by mistake, and peers can too,
 * so all bookkeeping is outside the arenas.
 *
 * An arena is cut into blocks, each in use or free, and free neighbours are always merged. Free blocks are
 * binned by size. A free block's pages are "dirty" while they may still take memory. Some stay so, because
 * touching fresh pages costs a hundred times as much as reusing these. The oldest go back to the system, and
 * an arena goes with its last block. */
#include "opal/mappable.h"

#include "opal/arena.h"

#include <search.h>

enum {
    /* A new arena adds half to the heap, within these bounds, unless its first block needs more. */
    SMALLEST_ARENA = 64 << 10,
    LARGEST_ARENA = 64 << 20,
    /* Twice the largest block that has been freed may stay dirty, within these bounds. The C library's malloc
     * has the same rule and the same upper bound. */
    LEAST_KEPT = 4 << 20,
    MOST_KEPT = 64 << 20,
    BIN_BITS = 2, /* each doubling of the size has four bins */
    BIN_COUNT = 64 << BIN_BITS,
};

struct block {
    char *start;
    size_t size;
    struct opal_arena *arena;
    struct block *lower, *higher; /* its neighbours in the arena, or NULL */
    /* The rest is for a free block. */
    bool free;
    char *dirty_start, *dirty_end; /* all dirty bytes lie between these, which are equal if there are none */
    struct opal_list bin_link, dirty_link;
};

static void *used_blocks; /* a search tree, by address */
static struct opal_list bins[BIN_COUNT];
static struct opal_list dirty_blocks = OPAL_LIST_INIT(dirty_blocks); /* oldest first */
static size_t arena_bytes, dirty_bytes, dirty_limit = LEAST_KEPT;

static int compare_blocks(const void *left, const void *right)
{
    uintptr_t a = (uintptr_t)((const struct block *)left)->start,
              b = (uintptr_t)((const struct block *)right)->start;
    return (a > b) - (a < b);
}

static char *align_up(char *address, size_t alignment)
{
    return address + (-(uintptr_t)address & (alignment - 1));
}

static char *align_down(char *address, size_t alignment)
{
    return address - ((uintptr_t)address & (alignment - 1));
}

/* ---- Free blocks ---- */

static struct opal_list *bin_at(unsigned index)
{
    if (!bins[index].next)
        opal_list_init(&bins[index]);
    return &bins[index];
}

static unsigned bin_index(size_t size)
{
    unsigned order = 63 - (unsigned)__builtin_clzl(size);
    return order << BIN_BITS | (size >> (order - BIN_BITS) & ((1 << BIN_BITS) - 1));
}

/* The block takes what lies in it of the dirty bytes that are given. */
static void enlist(struct block *block, char *dirty_start, char *dirty_end)
{
    block->free = true;
    block->dirty_start = OPAL_MIN(OPAL_MAX(dirty_start, block->start), block->start + block->size);
    block->dirty_end = OPAL_MAX(block->dirty_start, OPAL_MIN(dirty_end, block->start + block->size));
    opal_list_append(bin_at(bin_index(block->size))->next,
                     &block->bin_link); /* in front: it is the warmest */
    opal_list_init(&block->dirty_link);
    if (block->dirty_start < block->dirty_end)
        opal_list_append(&dirty_blocks, &block->dirty_link);
    dirty_bytes += (size_t)(block->dirty_end - block->dirty_start);
}

static void delist(struct block *block)
{
    block->free = false;
    opal_list_remove(&block->bin_link);
    opal_list_remove(&block->dirty_link);
    dirty_bytes -= (size_t)(block->dirty_end - block->dirty_start);
}

static void clean(struct block *block)
{
    delist(block);
    if (block->size == block->arena->size) {
        arena_bytes -= block->size;
        opal_arena_destroy(block->arena);
        free(block);
        return;
    }
    size_t page = opal_page_size();
    char *start = OPAL_MAX(align_down(block->dirty_start, page), align_up(block->start, page)),
         *end = OPAL_MIN(align_up(block->dirty_end, page), align_down(block->start + block->size, page));
    if (start < end)
        opal_arena_discard(block->arena, start, (size_t)(end - start));
    enlist(block, block->start, block->start);
}

static void clean_down_to(size_t limit)
{
    while (dirty_bytes > limit)
        clean(OPAL_CONTAINER_OF(dirty_blocks.next, struct block, dirty_link));
}

void opal_mappable_trim(void)
{
    clean_down_to(0);
}

/* ---- Allocating ---- */

/* Looks at one block of each bin, so the time is bounded. */
static struct block *find_free(size_t size, size_t alignment)
{
    if (size > arena_bytes)
        return NULL;
    for (unsigned index = bin_index(size), last = bin_index(arena_bytes); index <= last; index++) {
        if (opal_list_empty(bin_at(index)))
            continue;
        struct block *block = OPAL_CONTAINER_OF(bins[index].next, struct block, bin_link);
        if ((-(uintptr_t)block->start & (alignment - 1)) + size <= block->size)
            return block;
    }
    return NULL;
}

static int add_arena(size_t size, size_t alignment, struct block **block)
{
    size_t page = opal_page_size(), needed = opal_round_up(size, page) + OPAL_MAX(alignment, page) - page,
           usual = opal_round_up(OPAL_MIN(OPAL_MAX(arena_bytes / 2, SMALLEST_ARENA), LARGEST_ARENA), page);
    struct opal_arena *arena;
    /* An arena with room for just one such block would mostly lie idle. */
    if (opal_arena_create(needed > usual / 2 ? needed : usual, &arena) != MPI_SUCCESS) {
        opal_mappable_trim();
        OPAL_TRY(opal_arena_create(needed, &arena));
    }
    arena_bytes += arena->size;
    *block = opal_alloc(sizeof **block);
    **block = (struct block){.start = arena->base, .size = arena->size, .arena = arena};
    enlist(*block, arena->base, arena->base);
    return MPI_SUCCESS;
}

/* Cuts a block in two, and returns the higher part. */
static struct block *split(struct block *block, size_t lower_size)
{
    struct block *higher = opal_alloc(sizeof *higher);
    *higher = (struct block){.start = block->start + lower_size,
                             .size = block->size - lower_size,
                             .arena = block->arena,
                             .lower = block,
                             .higher = block->higher};
    if (block->higher)
        block->higher->lower = higher;
    block->higher = higher;
    block->size = lower_size;
    return higher;
}

int opal_mappable_alloc(size_t size, size_t alignment, void **address)
{
    if (OPAL_MAX(size, alignment) > LARGEST_ARENA) {
        OPAL_TRY(opal_segment_check_size("size", size));
        OPAL_TRY(opal_segment_check_size("the alignment", alignment));
    }
    size = opal_round_up(OPAL_MAX(size, 1), OPAL_CACHE_LINE);
    alignment = OPAL_MAX(alignment, size >= opal_page_size() ? opal_page_size() : OPAL_CACHE_LINE);
    struct block *block = find_free(size, alignment);
    if (!block)
        OPAL_TRY(add_arena(size, alignment, &block));
    delist(block);
    char *dirty_start = block->dirty_start, *dirty_end = block->dirty_end;
    size_t gap = (size_t)(align_up(block->start, alignment) - block->start);
    if (gap) {
        block = split(block, gap);
        enlist(block->lower, dirty_start, dirty_end);
    }
    if (block->size > size)
        enlist(split(block, size), dirty_start, dirty_end);
    if (!tsearch(block, &used_blocks, compare_blocks))
        opal_fatal("out of memory");
    *address = block->start;
    return MPI_SUCCESS;
}

/* ---- Freeing ---- */

/* Makes a free neighbour, if it is one, a part of the block. */
static void absorb(struct block *block, struct block *neighbour)
{
    if (!neighbour || !neighbour->free)
        return;
    delist(neighbour);
    if (neighbour->dirty_start < neighbour->dirty_end) {
        block->dirty_start = OPAL_MIN(block->dirty_start, neighbour->dirty_start);
        block->dirty_end = OPAL_MAX(block->dirty_end, neighbour->dirty_end);
    }
    block->size += neighbour->size;
    if (neighbour == block->lower) {
        block->start = neighbour->start;
        if ((block->lower = neighbour->lower))
            block->lower->higher = block;
    } else if ((block->higher = neighbour->higher)) {
        block->higher->lower = block;
    }
    free(neighbour);
}

bool opal_mappable_free(void *address)
{
    struct block **found = tfind(&(struct block){.start = address}, &used_blocks, compare_blocks);
    if (!found)
        return false;
    struct block *block = *found;
    tdelete(block, &used_blocks, compare_blocks);
    size_t size = block->size;
    block->dirty_start = block->start;
    block->dirty_end = block->start + size;
    absorb(block, block->lower);
    absorb(block, block->higher);
    enlist(block, block->dirty_start, block->dirty_end);
    /* A block that is too large to keep must not push out all the others first. */
    if (size > dirty_limit)
        clean(block);
    clean_down_to(dirty_limit);
    if (size <= MOST_KEPT / 2)
        dirty_limit = OPAL_MAX(dirty_limit, 2 * size);
    return true;
}
