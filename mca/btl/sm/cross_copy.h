/* Copies between two processes of a node by the kernel: process_vm_readv and process_vm_writev. */
#pragma once

#include "opal/error.h"

#include <sys/uio.h>

/* How a process makes itself known. In another PID namespace its PID is some other process's, so a peer
 * first checks that it finds `token` at `token_address`. */
struct sm_process {
    uint64_t token, token_address;
    int64_t pid;
};

/* Describes this process, and lets the other processes of its job reach it. */
int sm_cross_copy_offer(struct sm_process *process);

struct sm_cross_copier {
    struct sm_process process;
    bool verified;
};

/* Copies between `size` local bytes and as many in `remote`, which it may change. False if the system
 * refuses, perhaps after a part. */
bool sm_cross_copy(struct sm_cross_copier *copier, bool writing, char *local, size_t size,
                   struct iovec *remote, size_t count);
