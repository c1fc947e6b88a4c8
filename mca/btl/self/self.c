/* The transport from a process to itself: a queue of packets. They are delivered by the poller and
 * not by commit, because delivery itself sends packets. */
#include "mca/btl/btl.h"
#include "opal/counter.h"

enum { FRAGMENT_SIZE = 32 << 10, MAX_QUEUED_BYTES = 256 << 10 };

OPAL_COUNTER(btl_self_bytes, "Payload bytes that this process sent to itself");

struct packet {
    struct opal_list link;
    size_t header_size, payload_size;
    uint64_t header[BTL_MAX_HEADER / sizeof(uint64_t)];
    char payload[];
};

static struct btl_host *host;
static struct btl_endpoint only_endpoint;
static struct opal_list queue = OPAL_LIST_INIT(queue);
static size_t queued_bytes;

static opal_poll_fn self_poll;
static struct opal_poller poller = {.poll = self_poll};

static void discard(struct packet *packet)
{
    opal_list_remove(&packet->link);
    queued_bytes -= sizeof *packet + packet->payload_size;
    free(packet);
}

static bool self_poll(struct opal_poller *own)
{
    OPAL_LIST_EACH (link, &queue) {
        struct packet *packet = OPAL_CONTAINER_OF(link, struct packet, link);
        host->deliver(host, opal_job.rank, packet->header, packet->header_size, packet->payload,
                      packet->payload_size);
        discard(packet);
    }
    if (opal_list_empty(&queue))
        opal_poller_disable(own);
    return true;
}

static int self_open(struct btl_host *calls)
{
    host = calls;
    return MPI_SUCCESS;
}

static void self_close(void)
{
    OPAL_LIST_EACH (link, &queue)
        discard(OPAL_CONTAINER_OF(link, struct packet, link));
    opal_poller_disable(&poller);
}

static int self_connect(opal_proc peer, struct btl_endpoint **endpoint)
{
    if (peer != opal_job.rank)
        return OPAL_ERROR(MPI_ERR_OTHER, "reaches only the process itself");
    *endpoint = &only_endpoint;
    return MPI_SUCCESS;
}

static struct btl_space self_reserve(struct btl_endpoint *endpoint, enum btl_lane lane, size_t header_size,
                                     size_t payload_size)
{
    (void)endpoint, (void)lane;
    if (queued_bytes > MAX_QUEUED_BYTES)
        return (struct btl_space){0};
    struct packet *packet = opal_alloc(sizeof *packet + payload_size);
    packet->header_size = header_size;
    packet->payload_size = payload_size;
    opal_list_append(&queue, &packet->link);
    queued_bytes += sizeof *packet + payload_size;
    btl_self_bytes.value += payload_size;
    return (struct btl_space){packet->header, packet->payload};
}

static void self_commit(struct btl_endpoint *endpoint)
{
    (void)endpoint;
    opal_poller_enable(&poller);
    opal_wake_threads();
}

static struct btl self = {
    .component = {.framework = "btl",
                  .name = "self",
                  .help = "Messages from a process to itself",
                  .priority = 100},
    .reach = BTL_REACHES_SELF,
    .fragment_size = {FRAGMENT_SIZE, FRAGMENT_SIZE},
    .open = self_open,
    .close = self_close,
    .connect = self_connect,
    .reserve = self_reserve,
    .commit = self_commit,
    .bytes = &btl_self_bytes,
};
OPAL_COMPONENT(self.component);
