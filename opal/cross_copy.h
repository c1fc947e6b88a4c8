/* Copies between two processes of a node by the kernel: process_vm_readv and process_vm_writev. */
#pragma once

#include "opal/error.h"

#include <sys/uio.h>

/* How a process makes itself known. In another PID namespace its PID is some other process's, so a peer
 * first checks that it finds `token` at `token_address`. */
struct opal_cross_identity {
    uint64_t token, token_address;
    int64_t pid;
};

/* Describes this process. Unless `allowed` is false, it also lets the other processes of its job reach it. */
int opal_cross_copy_offer(struct opal_cross_identity *process, bool allowed);

struct opal_cross_copier {
    struct opal_cross_identity process;
    bool verified;
    bool refused; /* a copy has failed, so no other will be tried */
};

/* Copies between `size` local bytes and as many in `remote`, which it may change. False if the system
 * refuses, perhaps after a part. */
bool opal_cross_copy(struct opal_cross_copier *copier, bool writing, char *local, size_t size,
                     struct iovec *remote, size_t count);
