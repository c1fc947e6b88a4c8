/* Has the kernel deny system calls, as the default profiles of some containers do. */
#pragma once

#include "test/support/check_mpi.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

static inline bool can_read(pid_t process, void *address)
{
    char byte;
    return process_vm_readv(process, &(struct iovec){&byte, 1}, 1, &(struct iovec){address, 1}, 1, 0) == 1;
}

/* For the calling thread, and those that it starts. */
static inline void deny_call(unsigned number)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){OPAL_COUNT_OF(code), code}) == 0);
}

/* To other processes' memory. */
static inline void deny_access(void)
{
    deny_call(SYS_process_vm_readv);
    deny_call(SYS_process_vm_writev);
    CHECK(!can_read(getpid(), &(char){0}));
}
