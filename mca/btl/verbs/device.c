/* Finding the usable ports, and what each device has once for all peers: a protection domain, a completion
 * queue, a shared receive queue and registered buffers. */
#include "mca/btl/verbs/verbs.h"
#include "opal/param.h"

#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <netinet/in.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

OPAL_PARAM_TEXT(btl_verbs_if_include, "", "Devices and ports to use, as in mlx5_0,mlx5_1:2; all if empty");
OPAL_PARAM_INT(btl_verbs_buffers, 256, 8, 1 << 14,
               "Receive buffers of 8 KiB for each device; fewer are taken if ulimit -l is low");
OPAL_PARAM_INT(btl_verbs_gid_index, -1, -1, 255,
               "The entry of a RoCE port's GID table to use; the best if -1");
OPAL_PARAM_INT(btl_verbs_service_level, 0, 0, 15, "The service level of all packets");
OPAL_PARAM_INT(btl_verbs_traffic_class, 0, 0, 255,
               "The traffic class of RoCE packets: DSCP times 4, plus ECN");
OPAL_PARAM_BOOL(btl_verbs_on_demand, true, "Use on-demand paging on the devices that have it");

enum {
    FEWEST_BUFFERS = 8,
    SEND_COMPLETIONS = 4096,
    /* For a flush, which checks for room once for all rails, and for what a failed queue gives back. */
    SPARE_COMPLETIONS = BTL_MAX_RAILS + VERBS_QUEUE_DEPTH,
    MOST_READS = 16,
    STARVED_MS = 10,
    HOP_LIMIT = 64,
};

static int failed(const char *what)
{
    int error = errno;
    return OPAL_ERROR(error == ENOMEM ? MPI_ERR_NO_MEM : MPI_ERR_OTHER, "%s: %s%s", what, strerror(error),
                      error == ENOMEM ? " (raise the locked-memory limit, ulimit -l)" : "");
}

/* ---- Buffers ---- */

static struct ibv_mr *registered_pages(const struct verbs_device *device, size_t size, int access)
{
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct ibv_mr *region = pages == MAP_FAILED ? NULL : ibv_reg_mr(device->pd, pages, size, access);
    if (!region && pages != MAP_FAILED)
        munmap(pages, size);
    return region;
}

static void free_pages(struct ibv_mr *region)
{
    struct ibv_mr was = *region;
    ibv_dereg_mr(region);
    munmap(was.addr, was.length);
}

/* Returns them as a chain, or NULL. */
static struct verbs_buffer *add_buffers(struct verbs_device *device, size_t count)
{
    struct ibv_mr *slab =
        registered_pages(device, count * sizeof(struct verbs_buffer), IBV_ACCESS_LOCAL_WRITE);
    if (!slab)
        return NULL;
    device->slabs = opal_resize(device->slabs, device->slab_count + 1, sizeof(struct ibv_mr *));
    device->slabs[device->slab_count++] = slab;
    struct verbs_buffer *buffers = slab->addr;
    for (size_t i = 0; i < count; i++) {
        buffers[i].key = slab->lkey;
        buffers[i].next = i + 1 < count ? &buffers[i + 1] : NULL;
    }
    return buffers;
}

/* Peers that are not receiving may hold every send buffer for as long as they like, and must not keep this
 * process from the others. */
bool verbs_device_relieve(struct verbs_device *device)
{
    uint64_t now = opal_now();
    if (!device->starved_since)
        device->starved_since = now;
    if (now - device->starved_since < STARVED_MS * OPAL_MILLISECOND)
        return false;
    device->starved_since = 0;
    device->free_buffers = add_buffers(device, device->buffers_per_link);
    return device->free_buffers;
}

void verbs_device_post_receives(struct verbs_device *device, struct verbs_buffer *chain)
{
    enum { BATCH = 16 };
    struct ibv_sge pieces[BATCH];
    struct ibv_recv_wr requests[BATCH], *refused;
    while (chain) {
        for (size_t i = 0; chain && i < BATCH; i++, chain = chain->next) {
            pieces[i] = (struct ibv_sge){(uintptr_t)chain->bytes, sizeof chain->bytes, chain->key};
            requests[i] = (struct ibv_recv_wr){.wr_id = (uintptr_t)chain | VERBS_RECEIVE,
                                               .next = chain->next && i + 1 < BATCH ? &requests[i + 1] : NULL,
                                               .sg_list = &pieces[i],
                                               .num_sge = 1};
        }
        int error = ibv_post_srq_recv(device->srq, requests, &refused);
        if (error)
            opal_fatal("verbs: %s takes no receive buffers: %s", device->context->device->name,
                       strerror(error));
    }
}

/* With half as many again for sending, the buffers of all devices take a third of the locked-memory limit. */
static unsigned receive_buffer_count(const struct verbs_device *device, unsigned devices)
{
    struct rlimit limit = {.rlim_cur = RLIM_INFINITY};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    size_t affordable =
        OPAL_MAX(limit.rlim_cur / 9 * 2 / devices / sizeof(struct verbs_buffer), FEWEST_BUFFERS);
    int possible = OPAL_MIN(device->limits.max_srq_wr, device->limits.max_cqe / 4);
    return (unsigned)OPAL_MIN(affordable, (size_t)OPAL_MIN(btl_verbs_buffers, possible));
}

/* ---- Devices ---- */

struct ibv_qp *verbs_device_make_qp(const struct verbs_device *device, unsigned *depth)
{
    *depth = (unsigned)OPAL_MIN(VERBS_QUEUE_DEPTH, device->limits.max_qp_wr);
    return ibv_create_qp(
        device->pd,
        &(struct ibv_qp_init_attr){
            .send_cq = device->cq,
            .recv_cq = device->cq,
            .srq = device->srq,
            .cap = {.max_send_wr = *depth, .max_send_sge = 1, .max_inline_data = device->inline_limit},
            .qp_type = IBV_QPT_RC});
}

/* No query tells whether a device has RC, or how much it takes inline. */
static int try_queue_pair(struct verbs_device *device)
{
    for (device->inline_limit = VERBS_MOST_INLINE;; device->inline_limit /= 2) {
        struct ibv_qp *qp = verbs_device_make_qp(device, &(unsigned){0});
        if (qp) {
            ibv_destroy_qp(qp);
            return MPI_SUCCESS;
        }
        if (!device->inline_limit)
            return failed("it makes no RC queue pairs");
    }
}

static int query(struct verbs_device *device)
{
    struct ibv_device_attr_ex all = {0};
    if ((errno = ibv_query_device_ex(device->context, NULL, &all)))
        return failed("ibv_query_device_ex");
    device->limits = all.orig_attr;
    uint32_t needed = IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_WRITE | IBV_ODP_SUPPORT_READ |
                      (device->limits.atomic_cap == IBV_ATOMIC_NONE ? 0 : IBV_ODP_SUPPORT_ATOMIC);
    device->on_demand = btl_verbs_on_demand && all.odp_caps.general_caps & IBV_ODP_SUPPORT &&
                        (all.odp_caps.per_transport_caps.rc_odp_caps & needed) == needed;
    if (device->context->device->transport_type != IBV_TRANSPORT_IB || !device->limits.max_srq ||
        !device->limits.max_qp_rd_atom)
        return OPAL_ERROR(MPI_ERR_OTHER, "it lacks RC queue pairs with a shared receive queue and reads");
    return MPI_SUCCESS;
}

static int equip(struct verbs_device *device, unsigned devices)
{
    unsigned receives = receive_buffer_count(device, devices);
    int completions = OPAL_MIN((int)receives + SEND_COMPLETIONS + SPARE_COMPLETIONS, device->limits.max_cqe);
    device->completions_left = completions - (int)receives - SPARE_COMPLETIONS;
    device->buffers_per_link = OPAL_MAX(receives / 8, 2);
    if (device->completions_left <= 0)
        return OPAL_ERROR(MPI_ERR_OTHER, "its completion queues hold only %d entries", completions);
    if (!(device->pd = ibv_alloc_pd(device->context)) ||
        !(device->channel = ibv_create_comp_channel(device->context)) ||
        !(device->cq = ibv_create_cq(device->context, completions, NULL, device->channel, 0)) ||
        !(device->srq = ibv_create_srq(device->pd, &(struct ibv_srq_init_attr){.attr = {receives, 1, 0}})))
        return failed("cannot make its queues");
    fcntl(device->channel->fd, F_SETFL, O_NONBLOCK);
    fcntl(device->context->async_fd, F_SETFL, O_NONBLOCK);
    OPAL_TRY(try_queue_pair(device));
    struct verbs_buffer *incoming;
    if (!(device->flush_word = registered_pages(device, 2 * sizeof(uint64_t),
                                                IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ)) ||
        !(incoming = add_buffers(device, receives)) ||
        !(device->free_buffers = add_buffers(device, receives / 2)))
        return failed("cannot register its buffers");
    verbs_device_post_receives(device, incoming);
    return MPI_SUCCESS;
}

static void device_close(struct verbs_device *device)
{
    if (device->srq)
        ibv_destroy_srq(device->srq);
    if (device->cq)
        ibv_destroy_cq(device->cq);
    if (device->channel)
        ibv_destroy_comp_channel(device->channel);
    if (device->flush_word)
        free_pages(device->flush_word);
    for (size_t i = 0; i < device->slab_count; i++)
        free_pages(device->slabs[i]);
    free(device->slabs);
    if (device->pd)
        ibv_dealloc_pd(device->pd);
    if (device->context)
        ibv_close_device(device->context);
    *device = (struct verbs_device){0};
}

static bool is_far(const struct ibv_device *device)
{
    char *path = opal_format("%s/device/local_cpulist", device->ibdev_path), list[4096];
    FILE *file = fopen(path, "re");
    free(path);
    if (!file)
        return false;
    cpu_set_t own;
    bool far = fgets(list, sizeof list, file) && sched_getaffinity(0, sizeof own, &own) == 0;
    fclose(file);
    for (char *rest = list, *range; far && (range = strtok_r(rest, ",\n", &rest));) {
        unsigned long first = strtoul(range, &range, 10),
                      last = *range ? strtoul(range + 1, NULL, 10) : first;
        for (unsigned long cpu = first; cpu <= last && cpu < CPU_SETSIZE; cpu++)
            far = far && !CPU_ISSET(cpu, &own);
    }
    return far;
}

/* ---- Ports ---- */

static enum verbs_network network_of(const struct ibv_gid_entry *entry)
{
    struct in6_addr address;
    memcpy(&address, entry->gid.raw, sizeof address);
    if (entry->gid_type != IBV_GID_TYPE_ROCE_V2)
        return VERBS_ROCE_V1;
    if (IN6_IS_ADDR_V4MAPPED(&address))
        return VERBS_ROCE_IPV4;
    return IN6_IS_ADDR_LINKLOCAL(&address) ? VERBS_ROCE_LINK_LOCAL : VERBS_ROCE_IPV6;
}

/* From the netmask of the interface that has the GID as its address. */
static uint8_t subnet_bits_of(const struct verbs_port *port)
{
    bool ipv4 = port->network == VERBS_ROCE_IPV4;
    size_t size = ipv4 ? sizeof(struct in_addr) : sizeof(struct in6_addr), skipped = sizeof port->gid - size;
    size_t offset = ipv4 ? offsetof(struct sockaddr_in, sin_addr) : offsetof(struct sockaddr_in6, sin6_addr);
    int bits = ipv4 ? 120 : 64;
    struct ifaddrs *all;
    if (port->network < VERBS_ROCE_IPV6 || getifaddrs(&all) != 0)
        return (uint8_t)bits;
    for (const struct ifaddrs *each = all; each; each = each->ifa_next) {
        if (!each->ifa_addr || each->ifa_addr->sa_family != (ipv4 ? AF_INET : AF_INET6) ||
            memcmp((char *)each->ifa_addr + offset, port->gid + skipped, size) != 0)
            continue;
        bits = 8 * (int)skipped;
        for (size_t i = 0; i < size; i++)
            bits += __builtin_popcount(((uint8_t *)each->ifa_netmask)[offset + i]);
    }
    freeifaddrs(all);
    return (uint8_t)bits;
}

static int choose_roce_gid(struct verbs_rail *rail, int table_length, struct verbs_port *port)
{
    size_t room = (size_t)table_length * rail->device->limits.phys_port_cnt;
    struct ibv_gid_entry *table = opal_alloc_zeroed(room, sizeof *table);
    ssize_t count = ibv_query_gid_table(rail->device->context, table, room, 0);
    for (const struct ibv_gid_entry *entry = table; entry - table < count; entry++) {
        if (entry->port_num != rail->number || entry->gid_index > UINT8_MAX ||
            network_of(entry) <= port->network ||
            (btl_verbs_gid_index >= 0 && entry->gid_index != (uint32_t)btl_verbs_gid_index))
            continue;
        port->network = network_of(entry);
        memcpy(port->gid, entry->gid.raw, sizeof port->gid);
        rail->gid_index = (uint8_t)entry->gid_index;
    }
    free(table);
    if (port->network == VERBS_INFINIBAND)
        return OPAL_ERROR(MPI_ERR_OTHER, "it has no GID%s",
                          btl_verbs_gid_index < 0 ? "" : " at btl_verbs_gid_index");
    return MPI_SUCCESS;
}

/* Both are given as one bit each. A speed too new for the field leaves it empty. */
static uint16_t speed_of(const struct ibv_port_attr *state)
{
    static const uint16_t lanes[] = {1, 1, 4, 8, 12, 2, 1, 1, 1};
    static const uint16_t lane_speeds[] = {2000, 25, 50, 100, 100, 140, 250, 500, 1000};
    return lanes[ffs(state->active_width)] * lane_speeds[ffs(state->active_speed)];
}

static int describe_port(struct verbs_rail *rail, struct verbs_port *port)
{
    const struct verbs_device *device = rail->device;
    struct ibv_port_attr state;
    if ((errno = ibv_query_port(device->context, rail->number, &state)))
        return failed("ibv_query_port");
    if (state.state != IBV_PORT_ACTIVE)
        return OPAL_ERROR(MPI_ERR_OTHER, "it is down");
    *port = (struct verbs_port){.largest_message = OPAL_MIN(state.max_msg_sz, 1U << 30),
                                .lid = state.lid,
                                .speed = speed_of(&state),
                                .mtu = state.active_mtu,
                                .reads = (uint8_t)OPAL_MIN(device->limits.max_qp_rd_atom, MOST_READS),
                                .far = is_far(device->context->device)};
    rail->global = state.link_layer == IBV_LINK_LAYER_ETHERNET || state.flags & IBV_QPF_GRH_REQUIRED;
    if (state.link_layer == IBV_LINK_LAYER_ETHERNET) {
        OPAL_TRY(choose_roce_gid(rail, state.gid_tbl_len, port));
    } else {
        union ibv_gid gid;
        if (ibv_query_gid(device->context, rail->number, 0, &gid) != 0)
            return failed("ibv_query_gid");
        memcpy(port->gid, gid.raw, sizeof port->gid);
    }
    port->subnet_bits = subnet_bits_of(port);
    return MPI_SUCCESS;
}

static int add_rail(struct verbs_device *device, uint8_t number, unsigned devices)
{
    if (verbs.card.count == BTL_MAX_RAILS)
        return OPAL_ERROR(MPI_ERR_OTHER, "%d rails are the most", BTL_MAX_RAILS);
    struct verbs_rail *rail = &verbs.rails[verbs.card.count];
    struct verbs_port *port = &verbs.card.ports[verbs.card.count];
    *rail = (struct verbs_rail){.device = device, .number = number};
    OPAL_TRY(describe_port(rail, port));
    if (!device->pd)
        OPAL_TRY(equip(device, devices));
    port->flush_address = (uintptr_t)device->flush_word->addr;
    port->flush_key = device->flush_word->rkey;
    if ((errno = verbs_mailbox_open(rail, port))) {
        int error = failed("cannot make a UD queue pair");
        verbs_mailbox_close(rail);
        return error;
    }
    verbs.card.count++;
    return MPI_SUCCESS;
}

/* Port 0 stands for any. */
static bool is_included(const char *name, unsigned port)
{
    size_t length = strlen(name);
    for (const char *item = btl_verbs_if_include; *item; item += strcspn(item, ","), item += *item == ',') {
        if (strncmp(item, name, length) != 0)
            continue;
        char *end = (char *)item + length;
        bool port_fits = *end != ':' || strtoul(end + 1, &end, 10) == port || !port;
        if (port_fits && (!*end || *end == ','))
            return true;
    }
    return !*btl_verbs_if_include;
}

/* Why each port was left out. */
static char refusals[600];

static void note_refusal(int error, const char *name, unsigned port)
{
    char number[24] = "";
    if (port)
        snprintf(number, sizeof number, " port %u", port);
    size_t used = strlen(refusals);
    snprintf(refusals + used, sizeof refusals - used, "%s%s%s: %s", used ? ", " : "", name, number,
             opal_error_text());
    if (error == MPI_ERR_NO_MEM && opal_job.rank == 0)
        opal_warn("verbs leaves out %s%s: %s", name, number, opal_error_text());
}

static void add_device(struct ibv_device *found, unsigned devices)
{
    struct verbs_device *device = &verbs.devices[verbs.device_count];
    unsigned rails_before = verbs.card.count;
    device->context = ibv_open_device(found);
    int error = device->context ? query(device) : failed("cannot open it");
    if (error)
        note_refusal(error, found->name, 0);
    for (unsigned port = 1; !error && port <= device->limits.phys_port_cnt; port++) {
        int refusal = is_included(found->name, port) ? add_rail(device, (uint8_t)port, devices) : MPI_SUCCESS;
        if (refusal)
            note_refusal(refusal, found->name, port);
        if (refusal && device->pd && !device->free_buffers) /* it could not be equipped */
            break;
    }
    if (verbs.card.count > rails_before)
        verbs.device_count++;
    else
        device_close(device);
}

static int by_name(const void *a, const void *b)
{
    return strverscmp((*(struct ibv_device *const *)a)->name, (*(struct ibv_device *const *)b)->name);
}

int verbs_rails_open(void)
{
    int count = 0;
    struct ibv_device **all = ibv_get_device_list(&count);
    if (!all)
        return OPAL_ERROR(MPI_ERR_OTHER, "this host has no RDMA device");
    qsort(all, (size_t)count, sizeof(struct ibv_device *), by_name);
    unsigned included = 0;
    for (int i = 0; i < count; i++)
        included += is_included(all[i]->name, 0);
    *refusals = '\0';
    for (int i = 0; i < count && verbs.card.count < BTL_MAX_RAILS; i++)
        if (is_included(all[i]->name, 0))
            add_device(all[i], OPAL_MIN(included, BTL_MAX_RAILS));
    ibv_free_device_list(all);
    if (verbs.card.count > 0)
        return MPI_SUCCESS;
    if (count == 0)
        return OPAL_ERROR(MPI_ERR_OTHER, "this host has no RDMA device");
    if (*refusals)
        return OPAL_ERROR(MPI_ERR_OTHER, "no port is usable (%s)", refusals);
    return OPAL_ERROR(MPI_ERR_ARG,
                      "parameter btl_verbs_if_include is \"%.200s\", which names no port of this host",
                      btl_verbs_if_include);
}

void verbs_rails_close(void)
{
    for (unsigned i = 0; i < verbs.card.count; i++)
        verbs_mailbox_close(&verbs.rails[i]);
    for (unsigned i = 0; i < verbs.device_count; i++)
        device_close(&verbs.devices[i]);
}

char *verbs_rail_blame(unsigned rail, char *text)
{
    struct ibv_context *context = verbs.rails[rail].device->context;
    struct ibv_port_attr state;
    bool down =
        ibv_query_port(context, verbs.rails[rail].number, &state) != 0 || state.state != IBV_PORT_ACTIVE;
    char *whole = opal_format("%s port %u%s: %s", context->device->name, verbs.rails[rail].number,
                              down ? " is down" : "", text);
    free(text);
    return whole;
}

struct ibv_ah_attr verbs_rail_route(unsigned rail, const struct verbs_port *remote)
{
    const struct verbs_rail *own = &verbs.rails[rail];
    struct ibv_ah_attr route = {.grh = {.sgid_index = own->gid_index,
                                        .hop_limit = HOP_LIMIT,
                                        .traffic_class = (uint8_t)btl_verbs_traffic_class},
                                .dlid = remote->lid,
                                .sl = (uint8_t)btl_verbs_service_level,
                                .is_global = own->global,
                                .port_num = own->number};
    memcpy(route.grh.dgid.raw, remote->gid, sizeof remote->gid);
    return route;
}
