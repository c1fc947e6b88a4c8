/* An origin's side of the directory that directory.h describes: reading it, and keeping what was read. */
#include "ompi/osc/directory.h"
#include "opal/counter.h"

#include <search.h>

OPAL_COUNTER(osc_directory_lookups, "Times that the directory of a dynamic window had to be read");

/* Far beyond the depth of any treap: a walk this long has been misled by a change. */
enum { LONGEST_WALK = 256 };

struct osc_cache {
    void *views; /* a search tree */
    /* The views before the latest drop. They only keep their mappings, since most regions are still there. */
    void *old_views;
    bool subscribed;
    uint64_t drops;
    struct remote_view tables[OSC_TABLES]; /* of size 0 until they are needed */
};

/* Views are equal if they overlap. */
static int compare_views(const void *left, const void *right)
{
    const struct remote_key *a = left, *b = right;
    if (osc_key_holds(a, b->address) || osc_key_holds(b, a->address))
        return 0;
    return a->address < b->address ? -1 : 1;
}

static void free_view(void *view)
{
    remote_view_close(view);
    free(view);
}

void osc_cache_destroy(struct osc_target *target)
{
    struct osc_cache *cache = target->cache;
    if (!cache)
        return;
    tdestroy(cache->views, free_view);
    tdestroy(cache->old_views, free_view);
    for (unsigned table = 0; table < OSC_TABLES; table++)
        remote_view_close(&cache->tables[table]);
    free(cache);
}

static void drop_if_stale(struct osc_target *target)
{
    _Atomic uint8_t *stale = &osc_index_of(target->win)->flags[target->win->rank_count + target->rank];
    target->shortcut.stale = stale;
    if (!*stale)
        return;
    *stale = false;
    struct osc_cache *cache = target->cache;
    tdestroy(cache->old_views, free_view);
    cache->old_views = cache->views;
    cache->views = NULL;
    cache->subscribed = false;
    cache->drops++;
    target->shortcut.size = 0;
}

static const struct remote_view *table_view(struct osc_target *target, unsigned table)
{
    struct remote_view *view = &target->cache->tables[table];
    if (view->key.size == 0) {
        struct remote_key key;
        osc_peek(&target->control, offsetof(struct osc_index, tables) + table * sizeof key, &key, sizeof key);
        if (view->key.size == 0) /* another thread may have been faster */
            *view = osc_view_of(target, &key);
    }
    return view;
}

/* One walk from the root. It may miss a region while the tree changes, but never finds a false one. */
static enum osc_lookup walk(struct osc_target *target, uint64_t address, struct remote_key *key)
{
    uint32_t number;
    osc_peek(&target->control, offsetof(struct osc_index, root), &number, sizeof number);
    for (int steps = 0; number && osc_table_of(number) < OSC_TABLES && steps < LONGEST_WALK; steps++) {
        const struct remote_view *table = table_view(target, osc_table_of(number));
        if (!osc_view_is_direct(table))
            return OSC_ASK_TARGET;
        struct osc_node node;
        size_t place = osc_place_in_table(number) * sizeof node;
        osc_peek(table, place, &node, sizeof node);
        if (node.serial && osc_key_holds(&node.key, address)) {
            /* One read may be torn, so the span counts only between two sights of the same serial. */
            uint64_t serial;
            osc_peek(table, place + offsetof(struct osc_node, key), key, sizeof *key);
            osc_peek(table, place + offsetof(struct osc_node, serial), &serial, sizeof serial);
            return serial == node.serial && osc_key_holds(key, address) ? OSC_FOUND : OSC_NOT_ATTACHED;
        }
        number = node.child[address > node.key.address];
    }
    return OSC_NOT_ATTACHED;
}

static uint64_t read_version(struct osc_target *target)
{
    uint64_t version;
    osc_peek(&target->control, offsetof(struct osc_index, version), &version, sizeof version);
    return version;
}

static enum osc_lookup look_up(struct osc_target *target, uint64_t address, struct remote_key *key)
{
    osc_directory_lookups.value++;
    enum osc_lookup result = walk(target, address, key);
    for (struct opal_wait wait = {0}; result == OSC_NOT_ATTACHED; opal_wait_step(&wait, NULL, NULL)) {
        uint64_t version = read_version(target);
        result = walk(target, address, key);
        if (result != OSC_NOT_ATTACHED || (version % 2 == 0 && read_version(target) == version))
            break;
    }
    return result;
}

/* The target must be able to mark this process's copy as stale, too. */
static bool may_subscribe(const struct osc_target *target)
{
    const struct remote_key *own = &target->win->own.control;
    if (target->control.mapped)
        return own->kinds & REMOTE_MAPPED || target->proc == opal_job.rank;
    return osc_view_is_direct(&target->control) && own->kinds & REMOTE_RDMA &&
           own->transport == target->control.key.transport;
}

/* Adds the region that holds `address` to the cache, unless the cache is dropped meanwhile. */
static enum osc_lookup learn(struct osc_target *target, uint64_t address)
{
    struct osc_cache *cache = target->cache;
    uint64_t drops = cache->drops;
    if (!cache->subscribed) {
        osc_poke(&target->control, offsetof(struct osc_index, flags) + (size_t)target->win->owner.comm->rank,
                 &(uint8_t){true}, 1);
        cache->subscribed |= cache->drops == drops;
    }
    struct remote_key key;
    enum osc_lookup result = look_up(target, address, &key);
    /* If another thread has dropped the cache meanwhile, the subscription is used up. */
    if (result != OSC_FOUND || cache->drops != drops)
        return result;
    /* The view of a detached region may overlap this one until its owner has announced the detach. */
    for (struct remote_view **old; (old = tfind(&key, &cache->views, compare_views));) {
        struct remote_view *view = *old;
        tdelete(view, &cache->views, compare_views);
        target->shortcut.size = 0;
        free_view(view);
    }
    struct remote_view *view = opal_alloc(sizeof *view);
    *view = osc_view_of(target, &key);
    if (!tsearch(view, &cache->views, compare_views))
        opal_fatal("out of memory");
    return OSC_FOUND;
}

enum osc_lookup osc_cache_find(struct osc_target *target, uint64_t address, struct remote_view *view)
{
    if (!may_subscribe(target))
        return OSC_ASK_TARGET;
    struct osc_cache *cache = target->cache = target->cache ?: opal_alloc_zeroed(1, sizeof *cache);
    drop_if_stale(target);
    const struct remote_key byte = {.address = address, .size = 1};
    struct remote_view **known;
    while (!(known = tfind(&byte, &cache->views, compare_views))) {
        enum osc_lookup result = learn(target, address);
        if (result != OSC_FOUND)
            return result;
    }
    *view = **known;
    osc_shortcut_aim(&target->shortcut, view, view->key.address);
    return OSC_FOUND;
}
