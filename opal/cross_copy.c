/* Cross copies, and the permission that they need. */
#include "opal/cross_copy.h"

#include "opal/process.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <unistd.h>

/* Wrapper scripts may stand between a launcher and its rank. */
enum { MOST_ANCESTORS = 64 };

static bool is_launcher(const char *name)
{
    static const char *const launchers[] = {"mpirun", "mpiexec", "prte", "slurmstepd"};
    for (size_t i = 0; i < OPAL_COUNT_OF(launchers); i++)
        if (strncmp(name, launchers[i], strlen(launchers[i])) == 0)
            return true;
    return false;
}

/* The nearest ancestor that is the launcher's process on this node, or 0. */
static pid_t find_launcher(void)
{
    struct opal_process ancestor = {.parent = opal_processes_are_visible() ? getppid() : 0};
    for (int depth = 0; depth < MOST_ANCESTORS && opal_process_read(ancestor.parent, &ancestor); depth++)
        if (is_launcher(ancestor.name))
            return ancestor.pid;
    return 0;
}

int opal_cross_copy_offer(struct opal_cross_identity *process, bool allowed)
{
    static uint64_t token;
    if (getentropy(&token, sizeof token) != 0)
        return OPAL_ERROR(MPI_ERR_OTHER, "cannot make a token: %s", strerror(errno));
    *process = (struct opal_cross_identity){token, (uintptr_t)&token, getpid()};
    /* Yama lets only ancestors reach a process, and ranks are siblings. This adds the launcher's descendants,
     * which are the job. Without Yama it fails harmlessly. */
    pid_t launcher = allowed ? find_launcher() : 0;
    if (launcher)
        prctl(PR_SET_PTRACER, (unsigned long)launcher, 0, 0, 0);
    return MPI_SUCCESS;
}

static bool verify(struct opal_cross_copier *copier)
{
    uint64_t token;
    struct iovec local = {&token, sizeof token},
                 remote = {(void *)copier->process.token_address, sizeof token};
    copier->verified =
        process_vm_readv((pid_t)copier->process.pid, &local, 1, &remote, 1, 0) == sizeof token &&
        token == copier->process.token;
    return copier->verified;
}

bool opal_cross_copy(struct opal_cross_copier *copier, bool writing, char *local, size_t size,
                     struct iovec *remote, size_t count)
{
    if (copier->refused || (!copier->verified && !verify(copier))) {
        copier->refused = true;
        return false;
    }
    for (size_t done = 0; done < size;) {
        ssize_t moved = (writing ? process_vm_writev : process_vm_readv)(
            (pid_t)copier->process.pid, &(struct iovec){local + done, size - done}, 1, remote, count, 0);
        if (moved <= 0) {
            copier->refused = true;
            return false;
        }
        done += (size_t)moved;
        for (; count > 1 && (size_t)moved >= remote->iov_len; remote++, count--)
            moved -= (ssize_t)remote->iov_len;
        *remote = (struct iovec){(void *)((uintptr_t)remote->iov_base + (size_t)moved),
                                 remote->iov_len - (size_t)moved};
    }
    return true;
}
