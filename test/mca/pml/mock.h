/* A transport for unit tests of the PML. The test plays the peers: it hands in their packets, and takes the
 * headers of those that the PML sends. */
#pragma once

#include "mca/pml/shard.h"
#include "opal/param.h"
#include "test/support/check_unit.h"

enum { MOCK_FRAGMENT = 64 << 10, MOCK_BACKLOG = 1024 };

static struct btl_host *mock_host;
static opal_proc mock_unready = -1; /* for this peer, `connect` answers OPAL_RETRY */
static struct mock_packet {
    opal_proc to;
    union wire_header header;
} mock_packets[MOCK_BACKLOG];
static unsigned mock_sent, mock_taken;
static char mock_payload[MOCK_FRAGMENT]; /* of the latest packet */
static struct btl_endpoint *mock_endpoints;

static int mock_open(struct btl_host *host)
{
    mock_host = host;
    mock_endpoints = opal_alloc_zeroed((size_t)opal_job.size, sizeof *mock_endpoints);
    return MPI_SUCCESS;
}

static int mock_connect(opal_proc peer, struct btl_endpoint **endpoint)
{
    if (peer == mock_unready)
        return OPAL_RETRY;
    *endpoint = &mock_endpoints[peer];
    return MPI_SUCCESS;
}

static struct btl_space mock_reserve(struct btl_endpoint *endpoint, OPAL_UNUSED enum btl_lane lane,
                                     OPAL_UNUSED size_t header_size, OPAL_UNUSED size_t payload_size)
{
    if (mock_sent - mock_taken == MOCK_BACKLOG)
        return (struct btl_space){0};
    struct mock_packet *packet = &mock_packets[mock_sent % MOCK_BACKLOG];
    packet->to = (opal_proc)(endpoint - mock_endpoints);
    return (struct btl_space){&packet->header, mock_payload};
}

static void mock_commit(OPAL_UNUSED struct btl_endpoint *endpoint)
{
    mock_sent++;
}

static void mock_start(int job_size)
{
    static struct btl mock = {.component = {.framework = "btl", .name = "mock"},
                              .fragment_size = {MOCK_FRAGMENT, MOCK_FRAGMENT},
                              .open = mock_open,
                              .connect = mock_connect,
                              .reserve = mock_reserve,
                              .commit = mock_commit};
    opal_component_declare(&mock.component);
    opal_job = (struct opal_job){.size = job_size, .local_size = 1};
    setenv("TERN_MCA_btl", "mock", true);
    setenv("TERN_MCA_mtl", "^ofi", true);
    ck_assert_int_eq(opal_params_read(), MPI_SUCCESS);
    ck_assert_int_eq(pml_init(), MPI_SUCCESS);
}

static void mock_deliver(opal_proc from, union wire_header header, const void *payload, size_t size)
{
    mock_host->deliver(mock_host, from, &header, wire_header_size(header.type), payload, size);
}

/* The oldest packet that the PML has sent and the test has not seen, or NULL. */
static const struct mock_packet *mock_take(void)
{
    return mock_taken == mock_sent ? NULL : &mock_packets[mock_taken++ % MOCK_BACKLOG];
}
