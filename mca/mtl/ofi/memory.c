/* Registration, and remote memory access.
 *
 * On EFA nothing orders a read or a message after a write. So every write asks for FI_DELIVERY_COMPLETE, and
 * a flush is only a mark in the peer's list of writes, which is done when it reaches the head.
 *
 * Other providers may complete a write that is still on its way to memory. There the mark then reads back a
 * byte of the latest write, which on a connection passes none of the writes before it. That byte's region is
 * still registered, because the flush that its owner waits for is this one or a later one. */
#include "mca/mtl/ofi/ofi.h"
#include "opal/rcache.h"

#include <errno.h>
#include <sys/random.h>

OPAL_COUNTER(mtl_ofi_registrations, "Regions that Tern registered with libfabric");
OPAL_COUNTER(mtl_ofi_read_backs, "Reads by which flushes made sure that writes had reached memory");

static bool reads_back;

struct btl_region {
    struct opal_region pages;
    struct fid_mr *handle;
};

/* The words of a struct btl_key. */
enum { KEY, ORIGIN /* what to subtract from a virtual address */ };

/* ---- Registration ---- */

static int pinning_device;

static int pin(struct opal_region *pages)
{
    /* For providers that do not choose. They let any caller use a key, so the first is random. */
    static uint64_t next_key;
    if (!next_key) {
        if (getentropy(&next_key, OPAL_MIN(ofi.info->domain_attr->mr_key_size, sizeof next_key)) != 0)
            return errno;
        next_key /= 2; /* leaves room for the later ones */
    }
    struct btl_region *region = OPAL_CONTAINER_OF(pages, struct btl_region, pages);
    uint64_t writing = FI_RECV | FI_READ | FI_REMOTE_WRITE, reading = FI_SEND | FI_WRITE | FI_REMOTE_READ;
    struct fi_mr_attr attributes = {.mr_iov = &(struct iovec){pages->base, pages->size},
                                    .iov_count = 1,
                                    .access = reading | (pages->writable ? writing : 0),
                                    .requested_key = ++next_key,
                                    .iface = pages->device ? FI_HMEM_CUDA : FI_HMEM_SYSTEM};
    if (pages->device)
        attributes.device.cuda = pinning_device;
    int error = -fi_mr_regattr(ofi.domain, &attributes, 0, &region->handle);
    mtl_ofi_registrations.value += !error;
    return error < FI_ERRNO_OFFSET ? error : EINVAL;
}

static void unpin(struct opal_region *pages)
{
    fi_close(&OPAL_CONTAINER_OF(pages, struct btl_region, pages)->handle->fid);
}

static struct opal_rcache cache = {.region_size = sizeof(struct btl_region), .pin = pin, .unpin = unpin};

static int acquire_region(const void *base, size_t size, enum btl_access access, int device,
                          struct btl_region **region)
{
    struct opal_region *pages;
    pinning_device = device;
    OPAL_TRY(opal_rcache_acquire(&cache, base, size, access == BTL_TARGET, device != OFI_HOST, &pages));
    *region = OPAL_CONTAINER_OF(pages, struct btl_region, pages);
    return MPI_SUCCESS;
}

int ofi_region_acquire(const void *base, size_t size, enum btl_access access, int device,
                       struct btl_region **region)
{
    *region = NULL;
    if (size == 0 || (device == OFI_HOST && !ofi.registers_host))
        return MPI_SUCCESS;
    return acquire_region(base, size, access, device, region);
}

void ofi_region_release(struct btl_region *region)
{
    if (region)
        opal_rcache_release(&region->pages);
}

void *ofi_descriptor(const struct btl_region *region)
{
    return region ? fi_mr_desc(region->handle) : NULL;
}

static int acquire(void *base, size_t size, enum btl_access access, bool device, struct btl_region **region,
                   struct btl_key *key)
{
    /* A delivered write may still be invisible to the GPU, until its owner flushes the device. */
    if (device)
        return OPAL_ERROR(MPI_ERR_OTHER, "ofi gives no remote access to device memory");
    OPAL_TRY(acquire_region(base, size, access, OFI_HOST, region));
    bool virtual = ofi.info->domain_attr->mr_mode & FI_MR_VIRT_ADDR;
    *key = (struct btl_key){
        {[KEY] = fi_mr_key((*region)->handle), [ORIGIN] = virtual ? 0 : (uintptr_t)(*region)->pages.base}};
    return MPI_SUCCESS;
}

/* ---- Reads, writes and flushes ---- */

struct access {
    struct ofi_work work; /* a flush has no kind, unless it is reading back */
    struct opal_list link;
    struct btl_operation *operation;
    struct btl_region *region; /* that this access acquired */
    size_t moved;
    struct fi_rma_iov remote; /* of the latest piece */
    char byte;                /* that a flush reads back */
};

static const struct ofi_kind writing, reading_back;

static size_t piece_size(const struct access *access)
{
    return OPAL_MIN(access->operation->size - access->moved, ofi.largest_piece);
}

static ssize_t post_access(struct ofi_work *work)
{
    struct access *access = OPAL_CONTAINER_OF(work, struct access, work);
    const struct btl_operation *operation = access->operation;
    const uint64_t *key = operation->key->words;
    size_t size = piece_size(access);
    void *descriptor = ofi_descriptor(operation->region ? operation->region : access->region);
    access->remote = (struct fi_rma_iov){operation->remote + access->moved - key[ORIGIN], size, key[KEY]};
    struct fi_msg_rma message = {.msg_iov = &(struct iovec){(char *)operation->local + access->moved, size},
                                 .desc = &descriptor,
                                 .iov_count = 1,
                                 .addr = work->peer->address,
                                 .rma_iov = &access->remote,
                                 .rma_iov_count = 1,
                                 .context = work};
    return work->kind == &writing ? fi_writemsg(ofi.endpoint, &message, FI_COMPLETION | FI_DELIVERY_COMPLETE)
                                  : fi_readmsg(ofi.endpoint, &message, FI_COMPLETION);
}

static void access_free(struct access *access)
{
    opal_list_remove(&access->link);
    ofi_region_release(access->region);
    free(access);
}

static void access_finish(struct access *access)
{
    struct btl_operation *operation = access->operation;
    access_free(access);
    operation->done(operation);
}

static void acquire_local(struct access *access, void *base, size_t size)
{
    const struct ofi_work *work = &access->work;
    if (ofi_region_acquire(base, size, work->kind == &writing ? BTL_SOURCE : BTL_TARGET, OFI_HOST,
                           &access->region) != MPI_SUCCESS)
        opal_fatal("%s rank %d on %s failed: %s", work->kind->what, opal_proc_name(work->peer->proc).rank,
                   opal_proc_host(work->peer->proc), opal_error_text());
}

static void read_back(struct access *flush)
{
    struct ofi_peer *peer = flush->work.peer;
    flush->work.kind = &reading_back;
    flush->remote = peer->written;
    peer->unconfirmed = false;
    acquire_local(flush, &flush->byte, 1);
    mtl_ofi_read_backs.value++;
    ofi_post_or_stall(&flush->work);
}

static void finish_flushes(struct ofi_peer *peer)
{
    OPAL_LIST_EACH (link, &peer->writes) {
        struct access *oldest = OPAL_CONTAINER_OF(link, struct access, link);
        if (!oldest->work.kind && peer->unconfirmed)
            read_back(oldest);
        if (oldest->work.kind)
            break;
        access_finish(oldest);
    }
}

static ssize_t post_read_back(struct ofi_work *work)
{
    struct access *flush = OPAL_CONTAINER_OF(work, struct access, work);
    struct fi_msg_rma message = {.msg_iov = &(struct iovec){&flush->byte, 1},
                                 .desc = &(void *){ofi_descriptor(flush->region)},
                                 .iov_count = 1,
                                 .addr = work->peer->address,
                                 .rma_iov = &flush->remote,
                                 .rma_iov_count = 1,
                                 .context = work};
    return fi_readmsg(ofi.endpoint, &message, FI_COMPLETION);
}

static void complete_read_back(struct ofi_work *work, const struct fi_cq_err_entry *entry)
{
    (void)entry;
    struct ofi_peer *peer = work->peer;
    access_finish(OPAL_CONTAINER_OF(work, struct access, work));
    finish_flushes(peer);
}

static void complete_access(struct ofi_work *work, const struct fi_cq_err_entry *entry)
{
    (void)entry;
    struct access *access = OPAL_CONTAINER_OF(work, struct access, work);
    struct ofi_peer *peer = work->peer;
    access->moved += piece_size(access);
    if (access->moved < access->operation->size) {
        ofi_post_or_stall(work);
        return;
    }
    if (reads_back && work->kind == &writing) {
        peer->unconfirmed = true;
        peer->written =
            (struct fi_rma_iov){access->remote.addr + access->remote.len - 1, 1, access->remote.key};
    }
    access_finish(access);
    finish_flushes(peer);
}

static const struct ofi_kind writing = {"a write to", OFI_ACCESSES, post_access, complete_access, {0}};
static const struct ofi_kind reading = {"a read from", OFI_ACCESSES, post_access, complete_access, {0}};
static const struct ofi_kind reading_back = {
    "a flush of", OFI_ACCESSES, post_read_back, complete_read_back, {0}};

static struct access *access_new(struct ofi_peer *peer, struct btl_operation *operation,
                                 const struct ofi_kind *kind)
{
    struct access *access = opal_alloc(sizeof *access);
    *access = (struct access){.work = {.kind = kind, .peer = peer}, .operation = operation};
    opal_list_append(kind == &reading ? &peer->reads : &peer->writes, &access->link);
    return access;
}

static bool start(struct ofi_peer *peer, struct btl_operation *operation, const struct ofi_kind *kind)
{
    size_t first_piece = OPAL_MIN(operation->size, ofi.largest_piece);
    ofi_nudge(peer, first_piece);
    ofi_expect_transfer(first_piece);
    if (!ofi.slots[OFI_ACCESSES] || !ofi_may_try(peer))
        return false;
    struct access *access = access_new(peer, operation, kind);
    if (!operation->region)
        acquire_local(access, operation->local, operation->size);
    if (!ofi_post(&access->work)) {
        access_free(access);
        return false;
    }
    ofi_bytes->value += kind == &writing ? operation->size : 0;
    return true;
}

static bool start_write(struct btl_endpoint *endpoint, struct btl_operation *operation)
{
    return start(ofi_peer_of(endpoint), operation, &writing);
}

static bool start_read(struct btl_endpoint *endpoint, struct btl_operation *operation)
{
    return start(ofi_peer_of(endpoint), operation, &reading);
}

static bool start_flush(struct btl_endpoint *endpoint, struct btl_operation *operation)
{
    access_new(ofi_peer_of(endpoint), operation, NULL);
    finish_flushes(ofi_peer_of(endpoint));
    return true;
}

struct btl_rdma ofi_rdma = {.acquire = acquire,
                            .release = ofi_region_release,
                            .write = start_write,
                            .read = start_read,
                            .flush = start_flush};

/* ---- Opening and closing ---- */

void ofi_memory_open(void)
{
    reads_back = !ofi_honours_delivery();
    ofi_rdma.bounce_limit = ofi.registers_host ? 256 : PTRDIFF_MAX;
}

void ofi_memory_forget(struct ofi_peer *peer)
{
    OPAL_LIST_EACH (link, &peer->reads)
        access_free(OPAL_CONTAINER_OF(link, struct access, link));
    OPAL_LIST_EACH (link, &peer->writes)
        access_free(OPAL_CONTAINER_OF(link, struct access, link));
}

void ofi_memory_close(void)
{
    opal_rcache_close(&cache);
}
