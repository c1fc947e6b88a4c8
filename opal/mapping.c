/* A table of mappings, and the few that are kept idle. Their pages are the owner's, which gives them back as
 * it frees them, so an idle mapping costs only address space. */
#include "opal/mapping.h"

#include "opal/list.h"

#include <search.h>
#include <sys/mman.h>

enum {
    /* Mappings start and end at multiples of this, so that small neighbouring blocks share one. Linux allows
     * a process only 65,530 by default. */
    GRAIN = 256 << 10,
    MOST_IDLE_BYTES = 16 << 20,
};

struct part {
    struct opal_memfd_name file;
    uint64_t offset, size;
};

struct opal_mapping {
    struct part part;
    void *base;
    size_t users;
    bool reusable;
    struct opal_list idle_link;
};

static void *mappings;                               /* a search tree */
static struct opal_list idle = OPAL_LIST_INIT(idle); /* oldest first */
static size_t idle_bytes;

static int compare_parts(const void *left, const void *right)
{
    return memcmp(left, right, sizeof(struct part));
}

static void unmap(struct opal_mapping *mapping)
{
    tdelete(mapping, &mappings, compare_parts);
    munmap(mapping->base, mapping->part.size);
    free(mapping);
}

static void unmap_idle_down_to(size_t limit)
{
    while (idle_bytes > limit) {
        struct opal_mapping *oldest =
            OPAL_CONTAINER_OF(opal_list_take_first(&idle), struct opal_mapping, idle_link);
        idle_bytes -= oldest->part.size;
        unmap(oldest);
    }
}

void opal_mappings_trim(void)
{
    unmap_idle_down_to(0);
}

static struct opal_mapping *find_or_map(const struct part *part, bool reusable)
{
    struct opal_mapping **found = tfind(part, &mappings, compare_parts);
    if (found) {
        if ((*found)->users == 0) {
            opal_list_remove(&(*found)->idle_link);
            idle_bytes -= part->size;
        }
        return *found;
    }
    void *base;
    if (opal_memfd_map(&part->file, part->offset, part->size, &base) != MPI_SUCCESS)
        return NULL;
    struct opal_mapping *mapping = opal_alloc(sizeof *mapping);
    *mapping = (struct opal_mapping){.part = *part, .base = base, .reusable = reusable};
    if (!tsearch(mapping, &mappings, compare_parts))
        opal_fatal("out of memory");
    return mapping;
}

struct opal_mapping *opal_mapping_acquire(const struct opal_segment_name *segment, uint64_t offset,
                                          size_t size, bool reusable, char **address)
{
    uint64_t start = offset - offset % GRAIN;
    struct opal_mapping *mapping = find_or_map(
        &(struct part){segment->file, start, opal_round_up(offset + size, GRAIN) - start}, reusable);
    *address = mapping ? (char *)mapping->base + (offset - start) : NULL;
    if (mapping)
        mapping->users++;
    return mapping;
}

void opal_mapping_release(struct opal_mapping *mapping)
{
    if (!mapping || --mapping->users > 0)
        return;
    if (!mapping->reusable || mapping->part.size > MOST_IDLE_BYTES) {
        unmap(mapping);
        return;
    }
    opal_list_append(&idle, &mapping->idle_link);
    idle_bytes += mapping->part.size;
    unmap_idle_down_to(MOST_IDLE_BYTES);
}
