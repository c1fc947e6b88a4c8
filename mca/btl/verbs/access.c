/* Remote memory access: registration, writes and reads over all rails, flushes and atomic adds. */
#include "mca/btl/verbs/verbs.h"
#include "opal/counter.h"
#include "opal/param.h"
#include "opal/rcache.h"

#include <errno.h>

OPAL_PARAM_SIZE(btl_verbs_stripe_from, 256 << 10, VERBS_FRAGMENT + 1, INT64_C(1) << 50,
                "Smallest transfer that is shared among the rails");
OPAL_COUNTER(btl_verbs_registrations, "Registrations of the program's memory, one for each device");
OPAL_COUNTER(btl_verbs_writes, "RDMA writes posted");
OPAL_COUNTER(btl_verbs_reads, "RDMA reads posted, those of flushes included");
OPAL_COUNTER(btl_verbs_flushes, "RDMA reads posted only to flush writes");
OPAL_COUNTER(btl_verbs_atomics, "Atomic adds posted");

/* ---- Registration ---- */

struct btl_region {
    struct opal_region base;
    struct ibv_mr *of_device[BTL_MAX_RAILS];
};

static void unpin(struct opal_region *base)
{
    struct btl_region *region = (struct btl_region *)base;
    for (unsigned i = 0; i < verbs.device_count; i++) {
        if (region->of_device[i])
            ibv_dereg_mr(region->of_device[i]);
        region->of_device[i] = NULL;
    }
}

static struct ibv_mr *register_with(const struct verbs_device *device, struct opal_region *region)
{
    int access = IBV_ACCESS_REMOTE_READ;
    if (region->writable)
        access |= IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                  (device->limits.atomic_cap == IBV_ATOMIC_NONE ? 0 : IBV_ACCESS_REMOTE_ATOMIC);
    struct ibv_mr *made = NULL;
    if (device->on_demand && !region->device)
        made = ibv_reg_mr(device->pd, region->base, region->size, access | IBV_ACCESS_ON_DEMAND);
    if (made)
        return made;
    region->on_demand = false;
    return ibv_reg_mr(device->pd, region->base, region->size, access);
}

static int pin(struct opal_region *base)
{
    struct btl_region *region = (struct btl_region *)base;
    base->on_demand = true;
    for (unsigned i = 0; i < verbs.device_count; i++) {
        region->of_device[i] = register_with(&verbs.devices[i], base);
        if (!region->of_device[i]) {
            int error = errno;
            unpin(base);
            return error;
        }
        btl_verbs_registrations.value++;
    }
    return 0;
}

static struct opal_rcache cache = {.region_size = sizeof(struct btl_region), .pin = pin, .unpin = unpin};

/* A key holds 32 bits for each of its owner's rails. */
static uint32_t remote_key(const struct btl_operation *operation, const struct verbs_link *link)
{
    return (uint32_t)(operation->key->words[link->name.remote_rail / 2] >> link->name.remote_rail % 2 * 32);
}

static int acquire(void *base, size_t size, enum btl_access access, bool device, struct btl_region **region,
                   struct btl_key *key)
{
    struct opal_region *found;
    OPAL_TRY(opal_rcache_acquire(&cache, base, size, access == BTL_TARGET, device, &found));
    *region = (struct btl_region *)found;
    *key = (struct btl_key){0};
    for (unsigned rail = 0; rail < verbs.card.count; rail++)
        key->words[rail / 2] |= (uint64_t)(*region)->of_device[verbs.rails[rail].device - verbs.devices]->rkey
                                << rail % 2 * 32;
    return MPI_SUCCESS;
}

static void release(struct btl_region *region)
{
    opal_rcache_release(&region->base);
}

/* ---- Writes and reads ---- */

/* The peers whose `striping` is set. */
static struct opal_list striping = OPAL_LIST_INIT(striping);

static bool prepare(struct btl_endpoint *endpoint)
{
    struct verbs_peer *peer = (struct verbs_peer *)endpoint;
    if (!verbs_peer_route(peer))
        return false;
    bool ready = true;
    for (unsigned i = 0; i < peer->path_count; i++) {
        verbs_link_want(peer->paths[i].link);
        ready = ready && peer->paths[i].link->ready;
    }
    return ready;
}

static void post_transfer(struct verbs_link *link, enum ibv_wr_opcode opcode,
                          const struct btl_operation *operation, size_t offset, struct ibv_sge local,
                          struct verbs_pending pending)
{
    bool writing = opcode == IBV_WR_RDMA_WRITE;
    link->written |= writing;
    (writing ? &btl_verbs_writes : &btl_verbs_reads)->value++;
    *verbs.bytes += local.length;
    struct ibv_send_wr request = {.opcode = opcode,
                                  .send_flags = pending.operation || pending.buffer ? 0 : IBV_SEND_INLINE,
                                  .wr.rdma = {operation->remote + offset, remote_key(operation, link)}};
    verbs_link_post(link, &request, local, pending);
}

/* Moves the bytes inline, or through a buffer. */
static bool transfer_by_copy(struct verbs_link *link, enum ibv_wr_opcode opcode,
                             struct btl_operation *operation)
{
    assert(operation->size <= VERBS_FRAGMENT);
    bool writing = opcode == IBV_WR_RDMA_WRITE;
    bool inlined = writing && operation->size <= link->device->inline_limit;
    if (!verbs_link_has_room(link, !inlined))
        return false;
    struct ibv_sge local = {(uintptr_t)operation->local, (uint32_t)operation->size, 0};
    struct verbs_buffer *buffer = inlined ? NULL : verbs_link_take_buffer(link);
    if (buffer)
        local = (struct ibv_sge){(uintptr_t)buffer->bytes, local.length, buffer->key};
    if (!writing) {
        operation->own[VERBS_PARTS_LEFT] = 1;
        operation->own[VERBS_COPY_SIZE] = operation->size;
        post_transfer(
            link, opcode, operation, 0, local,
            (struct verbs_pending){.operation = operation, .buffer = buffer, .kind = VERBS_COPY_OUT});
        return true;
    }
    if (buffer)
        memcpy(buffer->bytes, operation->local, operation->size);
    post_transfer(link, opcode, operation, 0, local, (struct verbs_pending){.buffer = buffer});
    operation->done(operation);
    return true;
}

/* Posts as much of the peer's `striping` as there is room for. */
static void post_shares(struct verbs_peer *peer)
{
    struct btl_operation *operation = peer->striping;
    bool whole = true;
    for (struct verbs_path *path = peer->paths; path < peer->paths + peer->path_count; path++) {
        struct verbs_link *link = path->link;
        size_t most =
            OPAL_MIN(verbs.card.ports[link->name.rail].largest_message, link->remote.largest_message);
        while (path->next < path->end && verbs_link_has_room(link, false)) {
            struct ibv_sge local = {(uintptr_t)operation->local + path->next,
                                    (uint32_t)OPAL_MIN(path->end - path->next, most),
                                    operation->region->of_device[link->device - verbs.devices]->lkey};
            operation->own[VERBS_PARTS_LEFT]++;
            post_transfer(link, peer->striping_opcode, operation, path->next, local,
                          (struct verbs_pending){.operation = operation});
            path->next += local.length;
        }
        whole = whole && path->next == path->end;
    }
    if (!whole)
        return;
    peer->striping = NULL;
    opal_list_remove(&peer->striping_link);
    verbs_part_done(operation);
}

void verbs_access_resume(void)
{
    OPAL_LIST_EACH (link, &striping)
        post_shares(OPAL_CONTAINER_OF(link, struct verbs_peer, striping_link));
}

static uint64_t weight(const struct verbs_peer *peer, unsigned path, size_t size)
{
    const struct verbs_link *link = peer->paths[path].link;
    if (size < btl_verbs_stripe_from)
        return path == peer->primary;
    return OPAL_MAX(OPAL_MIN(verbs.card.ports[link->name.rail].speed, link->remote.speed), 1);
}

/* Gives each rail a share in proportion to its speed, unless one has no room. */
static bool share_out(struct verbs_peer *peer, size_t size)
{
    uint64_t total = 0, so_far = 0;
    bool room = true;
    for (unsigned i = 0; i < peer->path_count; i++) {
        total += weight(peer, i, size);
        room &= !weight(peer, i, size) || verbs_link_has_room(peer->paths[i].link, false);
    }
    size_t start = 0;
    for (unsigned i = 0; i < peer->path_count; start = peer->paths[i++].end) {
        so_far += weight(peer, i, size);
        peer->paths[i].next = start;
        peer->paths[i].end = so_far >= total ? size : size / total * so_far & -(size_t)OPAL_CACHE_LINE;
    }
    return room;
}

static bool transfer(struct btl_endpoint *endpoint, enum ibv_wr_opcode opcode,
                     struct btl_operation *operation)
{
    struct verbs_peer *peer = (struct verbs_peer *)endpoint;
    if (OPAL_UNLIKELY(!peer->path_count) && !verbs_peer_route(peer))
        return false;
    struct verbs_link *primary = peer->paths[peer->primary].link;
    if (!operation->region ||
        (opcode == IBV_WR_RDMA_WRITE && operation->size <= primary->device->inline_limit &&
         !operation->region->base.device))
        return transfer_by_copy(primary, opcode, operation);
    if (peer->striping || !share_out(peer, operation->size))
        return false;
    operation->own[VERBS_PARTS_LEFT] = 1; /* until all is posted */
    peer->striping = operation;
    peer->striping_opcode = opcode;
    opal_list_append(&striping, &peer->striping_link);
    post_shares(peer);
    return true;
}

static bool start_write(struct btl_endpoint *endpoint, struct btl_operation *operation)
{
    return transfer(endpoint, IBV_WR_RDMA_WRITE, operation);
}

static bool start_read(struct btl_endpoint *endpoint, struct btl_operation *operation)
{
    return transfer(endpoint, IBV_WR_RDMA_READ, operation);
}

/* ---- Flushes and adds ---- */

static bool needs_flush(const struct verbs_link *link)
{
    return link->written || link->flushes;
}

/* A write's completion says only that the peer's device has the bytes. A read is served after the writes of
 * its queue, and on the peer's bus it cannot pass them. */
static bool flush(struct btl_endpoint *endpoint, struct btl_operation *operation)
{
    struct verbs_peer *peer = (struct verbs_peer *)endpoint;
    if (peer->striping && peer->striping_opcode == IBV_WR_RDMA_WRITE)
        return false;
    for (unsigned i = 0; i < peer->path_count; i++)
        if (needs_flush(peer->paths[i].link) && !verbs_link_has_room(peer->paths[i].link, false))
            return false;
    operation->own[VERBS_PARTS_LEFT] = 1;
    for (unsigned i = 0; i < peer->path_count; i++) {
        struct verbs_link *link = peer->paths[i].link;
        if (!needs_flush(link))
            continue;
        link->written = false;
        link->flushes++;
        operation->own[VERBS_PARTS_LEFT]++;
        btl_verbs_reads.value++;
        btl_verbs_flushes.value++;
        const struct ibv_mr *words = link->device->flush_word;
        verbs_link_post(
            link,
            &(struct ibv_send_wr){.opcode = IBV_WR_RDMA_READ,
                                  .wr.rdma = {link->remote.flush_address, link->remote.flush_key}},
            (struct ibv_sge){(uintptr_t)words->addr + sizeof(uint64_t), sizeof(uint64_t), words->lkey},
            (struct verbs_pending){.operation = operation, .kind = VERBS_FLUSH});
    }
    verbs_part_done(operation);
    return true;
}

static bool fetch_add(struct btl_endpoint *endpoint, struct btl_operation *operation, uint64_t addend)
{
    struct verbs_peer *peer = (struct verbs_peer *)endpoint;
    if (!verbs_peer_route(peer) || !verbs_link_has_room(peer->paths[peer->atomic].link, true))
        return false;
    struct verbs_link *link = peer->paths[peer->atomic].link;
    struct verbs_buffer *buffer = verbs_link_take_buffer(link);
    operation->own[VERBS_PARTS_LEFT] = 1;
    operation->own[VERBS_COPY_SIZE] = sizeof addend;
    btl_verbs_atomics.value++;
    verbs_link_post(
        link,
        &(struct ibv_send_wr){.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
                              .wr.atomic = {operation->remote, addend, 0, remote_key(operation, link)}},
        (struct ibv_sge){(uintptr_t)buffer->bytes, sizeof addend, buffer->key},
        (struct verbs_pending){.operation = operation, .buffer = buffer, .kind = VERBS_COPY_OUT});
    return true;
}

static unsigned atomic_domain(const struct btl_endpoint *endpoint)
{
    const struct verbs_peer *peer = (const struct verbs_peer *)endpoint;
    return peer->path_count ? peer->paths[peer->atomic].link->name.remote_rail : 0;
}

const struct btl_rdma *verbs_access_open(void)
{
    static struct btl_rdma rdma = {.bounce_limit = VERBS_FRAGMENT,
                                   .autonomous = true,
                                   .acquire = acquire,
                                   .release = release,
                                   .prepare = prepare,
                                   .write = start_write,
                                   .read = start_read,
                                   .flush = flush};
    bool atomics = true;
    for (unsigned i = 0; i < verbs.device_count; i++)
        atomics = atomics && verbs.devices[i].limits.atomic_cap != IBV_ATOMIC_NONE;
    rdma.fetch_add = atomics ? fetch_add : NULL;
    rdma.atomic_domain = atomics ? atomic_domain : NULL;
    /* Unless the kernel copies pinned pages at a fork, libibverbs marks registered pages with madvise, and
     * must unmark them before they are unmapped. */
    cache.keeps_nothing = ibv_is_fork_initialized() != IBV_FORK_UNNEEDED;
    return &rdma;
}

void verbs_access_close(void)
{
    opal_list_init(&striping);
    opal_rcache_close(&cache);
}
