/* A stand-in for EFA: a layer that makes libfabric's tcp provider, on loopback, as strict and as unhelpful as
 * EFA's documentation allows. It is linked into a copy of the plug-in, where it wraps fi_getinfo and
 * fi_fabric. A breach of the contract prints "strict: ..." and aborts. These variables change it:
 *
 *     STRICT_HMEM=1      FI_HMEM is offered, and every third registration of device memory fails
 *     STRICT_LOCAL=1     FI_MR_LOCAL is required
 *     STRICT_LARGEST=N   max_msg_size
 *     STRICT_TAG_BITS=N  the usable bits of a tag
 *     STRICT_FAIL=N      a tagged send of N bytes completes with an error
 *     STRICT_DIRECT=1    there is only the fabric efa-direct
 *     STRICT_EARLY=1     it calls itself verbs;ofi_rxm, and ignores FI_DELIVERY_COMPLETE as that does: a
 * write completes at once, and may stay on its way until a read follows it */
#pragma once

#include "opal/list.h"

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <stdio.h>

#define REQUIRE(condition, what) ((condition) ? (void)0 : (fprintf(stderr, "strict: %s\n", what), abort()))

/* A key has the region's first page above these bits, so that an origin can work out the offset that tcp
 * wants. It is always above 2^32. */
enum { KEY_SERIAL_BITS = 24, PAGE = 4096 };
enum { QUEUE_SIZE = 64, INJECT_SIZE = 64 };

struct region {
    struct fid_mr handle;
    struct fid_mr *real; /* NULL for device memory */
    struct opal_list link;
    uintptr_t start, end;
    uint64_t access;
    bool device;
    int users;
};

extern const struct fi_info *strict_info; /* that the domain was opened with */
extern struct opal_list strict_regions;

static inline size_t strict_setting(const char *name, size_t usual)
{
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : usual;
}

/* Where a network card would find the bytes of device memory, or NULL for host memory. */
char *strict_device_bytes(const void *address);
void strict_wrap_endpoint(struct fid_ep *endpoint);
void strict_wrap_queue(struct fid_cq *queue, size_t size);
