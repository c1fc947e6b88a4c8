/* Progress, waiting, and the library's one lock.
 *
 * All of the library's state is guarded by the lock, which is real only under MPI_THREAD_MULTIPLE.
 * It is taken at the API boundary, and dropped while waiting and around calls to user code.
 *
 * A wait spins, then yields, then sleeps on the process's doorbell:
 *
 *     for (struct opal_wait wait = {0}; !done;)
 *         opal_wait_step(&wait); */
#pragma once

#include "opal/list.h"

#include <stdatomic.h>

OPAL_INTERNAL extern bool opal_threaded;
void opal_lock_threaded(void);
void opal_unlock_threaded(void);

static inline void opal_lock(void)
{
    if (OPAL_UNLIKELY(opal_threaded))
        opal_lock_threaded();
}

static inline void opal_unlock(void)
{
    if (OPAL_UNLIKELY(opal_threaded))
        opal_unlock_threaded();
}

/* Something that has work to poll for. Only enabled pollers cost anything. */
struct opal_poller {
    /* Does the work that is ready and says whether there was any. It never waits, and it may
     * enable and disable pollers, itself included. It may drop the lock, but not while a
     * transport is delivering. */
    bool (*poll)(void);
    /* Optional: called before each sleep, to see to it that work will ring the doorbell. */
    void (*before_sleep)(void);
    /* A poll takes a system call. Waits poll it less often the longer it has had no work. */
    bool costly;
    /* Nobody rings the doorbell when this poller has work, so sleeps must be short. */
    bool silent;
    bool enabled;
};

OPAL_EXPORT void opal_poller_enable(struct opal_poller *poller);
OPAL_EXPORT void opal_poller_disable(struct opal_poller *poller);

/* Polls everything once, and says whether anything happened. A poller that finds work may leave
 * some, for the sake of latency, but two calls in a row take all that had arrived before them. */
bool opal_progress(void);
/* The same, but costly pollers are polled only when their turn has come. */
bool opal_progress_briefly(void);
/* For calls that users repeat in a loop, such as MPI_Test. It takes all that has arrived, and gives
 * way to other processes when the loop finds nothing and they need the core. */
void opal_progress_politely(void);

struct opal_wait {
    unsigned idle_polls;
    uint64_t idle_since; /* when spinning ended, or 0 */
    uint32_t armed;      /* the doorbell's value when this waiter armed it, or 0 */
};

void opal_wait_idle(struct opal_wait *wait);

/* Makes progress or lets time pass. Other threads may run meanwhile. */
static inline void opal_wait_step(struct opal_wait *wait)
{
    if (opal_progress_briefly())
        *wait = (struct opal_wait){0};
    else
        opal_wait_idle(wait);
}

/* A futex word. Bit 0 says that a thread may be asleep on it; the rest count the rings. */
typedef _Atomic uint32_t opal_doorbell;

/* This process's doorbell. A transport may move it to memory that peers can reach. */
OPAL_INTERNAL extern opal_doorbell *opal_own_doorbell;
void opal_doorbell_move(opal_doorbell *place);
void opal_doorbell_wake(opal_doorbell *doorbell);

/* Call after making work visible to the doorbell's owner. There is no fence before the load, which
 * would halve the message rate. A waiter keeps polling for a while after it arms the doorbell, and
 * every sleep has a time limit, so a ring that is missed all the same costs time, not liveness. */
static inline void opal_doorbell_ring(opal_doorbell *doorbell)
{
    atomic_signal_fence(memory_order_seq_cst);
    if (OPAL_UNLIKELY(atomic_load_explicit(doorbell, memory_order_relaxed) & 1))
        opal_doorbell_wake(doorbell);
}

/* Call after changing anything that another thread of this process may be waiting for. */
static inline void opal_wake_threads(void)
{
    if (OPAL_UNLIKELY(opal_threaded))
        opal_doorbell_ring(opal_own_doorbell);
}
