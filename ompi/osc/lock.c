/* The lock of passive-target epochs.
 *
 * Atomics of CPUs and of different adapters do not exclude one another, so the lock has a word for each:
 * word 0 for the CPUs of the node, which also act for origins that send commands, and then one for each
 * atomic domain of the transport. A word counts holders and contenders, shared ones in its lower half.
 *
 * A contender adds to its own word and then reads the others, so of any two, at least one sees the other. It
 * withdraws if it meets a rival in its own word or a later one, and outwaits those in earlier words. */
#include "ompi/hang/describe.h"
#include "ompi/osc/access.h"

static uint64_t weight(int lock_type)
{
    return lock_type == MPI_LOCK_EXCLUSIVE ? UINT64_C(1) << 32 : 1;
}

static bool is_rival(uint64_t word, int lock_type)
{
    return lock_type == MPI_LOCK_EXCLUSIVE ? word : word >> 32;
}

/* Every access is sequentially consistent, which the argument above needs. */
static bool cpu_sees_rival(const struct osc_control *control, unsigned first_word, int lock_type)
{
    uint64_t all = 0;
    for (unsigned word = first_word; word < OSC_LOCK_WORDS; word++)
        all |= atomic_load(&control->lock[word]);
    return is_rival(all, lock_type);
}

bool osc_lock_try(struct osc_control *control, int lock_type)
{
    if (cpu_sees_rival(control, 0, lock_type))
        return false;
    if (!is_rival(atomic_fetch_add(&control->lock[0], weight(lock_type)), lock_type) &&
        !cpu_sees_rival(control, 1, lock_type))
        return true;
    osc_lock_drop(control, lock_type);
    return false;
}

void osc_lock_drop(struct osc_control *control, int lock_type)
{
    atomic_fetch_sub(&control->lock[0], weight(lock_type));
}

/* ---- Through an adapter ---- */

static bool has_atomics(const struct osc_target *target)
{
    return osc_view_is_direct(target, &target->control) && target->btl->rdma->fetch_add;
}

static unsigned own_word(const struct osc_target *target)
{
    return 1 + target->btl->rdma->atomic_domain(target->endpoint);
}

static uint64_t add_remotely(struct osc_target *target, uint64_t addend)
{
    osc_rdma_now(target, OSC_RDMA_ADD, &target->control, own_word(target) * sizeof addend, &addend,
                 sizeof addend);
    return addend;
}

/* One bit for each word that holds a rival. */
static unsigned read_rivals(struct osc_target *target)
{
    uint64_t words[OSC_LOCK_WORDS];
    osc_peek(target, &target->control, offsetof(struct osc_control, lock), words, sizeof words);
    unsigned rivals = 0;
    for (unsigned word = 0; word < OSC_LOCK_WORDS; word++)
        rivals |= (unsigned)is_rival(words[word], target->lock_type) << word;
    return rivals;
}

static void acquire_remotely(struct osc_target *target)
{
    unsigned own = 1U << own_word(target), earlier = own - 1;
    struct opal_wait wait = {0};
    for (;;) {
        if (!is_rival(add_remotely(target, weight(target->lock_type)), target->lock_type)) {
            unsigned rivals;
            while ((rivals = read_rivals(target) & ~own) && !(rivals & ~earlier))
                opal_wait_step(&wait);
            if (!rivals)
                return;
        }
        add_remotely(target, -weight(target->lock_type));
        while (read_rivals(target) & ~earlier)
            opal_wait_step(&wait);
    }
}

static void describe_lock(const void *subject)
{
    const struct osc_target *target = subject;
    hang_awaits_lock(target->win->owner.comm, target->rank);
}

void osc_lock_acquire(struct osc_target *target)
{
    struct osc_control *control = (struct osc_control *)target->control.mapped;
    if (control) {
        for (struct opal_wait wait = {0}; !osc_lock_try(control, target->lock_type);)
            opal_wait_step_for(&wait, describe_lock, target);
    } else if (has_atomics(target)) {
        acquire_remotely(target);
    } else {
        osc_command_ask(target, OSC_ASK_LOCK, target->lock_type);
        for (struct opal_wait wait = {0}; target->pending;)
            opal_wait_step_for(&wait, describe_lock, target);
    }
}

void osc_lock_release(struct osc_target *target, int lock_type)
{
    if (target->control.mapped) {
        osc_lock_drop((struct osc_control *)target->control.mapped, lock_type);
    } else if (has_atomics(target)) {
        add_remotely(target, -weight(lock_type));
    } else {
        osc_command_ask(target, OSC_ASK_UNLOCK, lock_type);
        osc_jobs_await(target, 0);
    }
}
