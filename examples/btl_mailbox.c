/* A small transport for Tern, built as a plug-in:
 *
 *     mpicc -shared -fPIC -I"$(mpicc --showme:incdirs)/tern" btl_mailbox.c -o btl_mailbox.so
 *     mpirun -n 2 --mca component_path "$PWD" --mca btl self,mailbox ./program
 *
 * Each process shares a file with a mailbox for every rank. A mailbox is a ring of whole packets, with
 * one writer and one reader, so both lanes are in order.
 *
 * Tern calls `open` when MPI starts, and `connect` on a peer's first use. It sends a packet by `reserve` and
 * then `commit`, and receives by calling the poller. None of these waits. mca/btl/btl.h has the contract. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "mca/btl/btl.h"
#include "opal/counter.h"
#include "opal/param.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { FRAGMENT = 16 << 10, SLOTS = 16 };

OPAL_PARAM_INT(btl_mailbox_depth, SLOTS, 1, SLOTS, "Packets that may wait in a mailbox");
OPAL_COUNTER(btl_mailbox_bytes, "Payload bytes that this process put into mailboxes");

struct packet {
    size_t header_size, payload_size;
    uint64_t header[BTL_MAX_HEADER / sizeof(uint64_t)];
    char payload[FRAGMENT];
};

struct mailbox {
    _Atomic uint64_t written, read; /* each is stored by one side, after it has finished with the packet */
    struct packet packets[SLOTS];
};

struct endpoint {
    struct btl_endpoint base;
    struct mailbox *mailboxes; /* the peer's, or NULL until it is connected */
};

struct address {
    char path[64];
};
static const char address_key[] = "example.btl.mailbox";

static struct btl_host *host; /* the calls upwards, each of which takes this pointer */
static int own_file = -1;
static struct mailbox *own;
static struct endpoint *endpoints; /* by process */

static size_t file_size(void)
{
    return (size_t)opal_job.size * sizeof(struct mailbox);
}

static int map(int file, struct mailbox **mailboxes)
{
    void *base = mmap(NULL, file_size(), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (base == MAP_FAILED)
        return OPAL_ERROR(MPI_ERR_OTHER, "cannot map the mailboxes: %s", strerror(errno));
    *mailboxes = base;
    return MPI_SUCCESS;
}

/* Delivers all that has arrived, and says whether there was anything. A packet's place is given back only
 * after its delivery, which reads it where it lies. */
static bool mailbox_poll(OPAL_UNUSED struct opal_poller *self)
{
    bool busy = false;
    for (opal_proc from = 0; from < opal_job.size; from++) {
        struct mailbox *mailbox = &own[from];
        for (uint64_t written = mailbox->written; mailbox->read < written; mailbox->read++) {
            const struct packet *packet = &mailbox->packets[mailbox->read % SLOTS];
            host->deliver(host, from, packet->header, packet->header_size, packet->payload,
                          packet->payload_size);
            busy = true;
        }
    }
    return busy;
}

/* Senders ring no doorbell, so a waiting process must not sleep for long. */
static struct opal_poller poller = {.poll = mailbox_poll, .silent = true};

/* After a failure Tern calls `close`, which frees whatever has been made by then. */
static int mailbox_open(struct btl_host *calls)
{
    host = calls;
    own_file = memfd_create("mailboxes", MFD_CLOEXEC);
    if (own_file < 0 || ftruncate(own_file, (off_t)file_size()) != 0)
        return OPAL_ERROR(MPI_ERR_OTHER, "cannot make the mailboxes: %s", strerror(errno));
    OPAL_TRY(map(own_file, &own));
    endpoints = opal_alloc_zeroed((size_t)opal_job.size, sizeof *endpoints);
    opal_poller_enable(&poller);
    struct address address = {0};
    snprintf(address.path, sizeof address.path, "/proc/%d/fd/%d", getpid(), own_file);
    return opal_rte_publish(address_key, &address, sizeof address);
}

static void mailbox_close(void)
{
    opal_poller_disable(&poller);
    for (opal_proc peer = 0; endpoints && peer < opal_job.size; peer++)
        if (endpoints[peer].mailboxes)
            munmap(endpoints[peer].mailboxes, file_size());
    free(endpoints);
    if (own)
        munmap(own, file_size());
    if (own_file >= 0)
        close(own_file);
    /* A session after MPI_Finalize opens the transport again. */
    endpoints = NULL;
    own = NULL;
    own_file = -1;
}

static int mailbox_connect(opal_proc peer, struct btl_endpoint **endpoint)
{
    if (peer == opal_job.rank || !opal_proc_is_local(peer))
        return OPAL_ERROR(MPI_ERR_OTHER, "reaches only other processes on the same node");
    struct address address;
    /* Until the launcher has answered, this returns OPAL_RETRY and Tern calls again. So it comes before
     * anything that must be done only once. */
    OPAL_TRY(opal_rte_fetch(peer, address_key, sizeof address, &address));
    int file = open(address.path, O_RDWR | O_CLOEXEC);
    if (file < 0)
        return OPAL_ERROR(MPI_ERR_OTHER, "cannot open %s: %s", address.path, strerror(errno));
    int error = map(file, &endpoints[peer].mailboxes);
    close(file);
    *endpoint = &endpoints[peer].base;
    return error;
}

/* The peer's mailbox for this process. */
static struct mailbox *mailbox_at(struct btl_endpoint *endpoint)
{
    return &((struct endpoint *)endpoint)->mailboxes[opal_job.rank];
}

static struct btl_space mailbox_reserve(struct btl_endpoint *endpoint, enum btl_lane lane, size_t header_size,
                                        size_t payload_size)
{
    (void)lane;
    struct mailbox *mailbox = mailbox_at(endpoint);
    if (mailbox->written - mailbox->read >= (uint64_t)btl_mailbox_depth)
        return (struct btl_space){0}; /* Tern queues the packet, and asks again */
    struct packet *packet = &mailbox->packets[mailbox->written % SLOTS];
    packet->header_size = header_size;
    packet->payload_size = payload_size;
    btl_mailbox_bytes.value += payload_size;
    return (struct btl_space){packet->header, packet->payload};
}

/* Tern has written the header and the payload, and this publishes them. */
static void mailbox_commit(struct btl_endpoint *endpoint)
{
    mailbox_at(endpoint)->written++;
}

static struct btl module = {
    .component = {.framework = "btl", .name = "mailbox", .help = "An example of a plug-in", .priority = 50},
    .reach = BTL_REACHES_NODE,
    .fragment_size = {FRAGMENT, FRAGMENT},
    .open = mailbox_open,
    .close = mailbox_close,
    .connect = mailbox_connect,
    .reserve = mailbox_reserve,
    .commit = mailbox_commit,
};
OPAL_PLUGIN(module.component, BTL_VERSION);
