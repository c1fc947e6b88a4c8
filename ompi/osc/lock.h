/* The lock of passive-target epochs, as the server of commands uses it. lock.c has the protocol. */
#pragma once

#include "ompi/osc/win.h"

enum osc_lock_stage {
    OSC_LOCK_NEW,
    OSC_LOCK_BARRED,    /* a reader lets a writer go first */
    OSC_LOCK_COUNTED,   /* a reader keeps further writers out, and waits for the one that is in */
    OSC_LOCK_QUEUED,    /* a writer waits for its ticket's turn */
    OSC_LOCK_DEFERRING, /* it is the head of its queue, and lets the heads of other domains go first */
    OSC_LOCK_CLAIMING,  /* it has put up its claim, and waits for the holders to leave */
    OSC_LOCK_HELD,
};

/* One request for a lock. It starts as zeros, apart from `exclusive`. */
struct osc_contender {
    bool exclusive;
    enum osc_lock_stage stage;
    uint16_t earlier[OSC_LOCK_DOMAINS]; /* the claims that it waits to see go */
    /* Of a writer. */
    uint32_t ticket, turn; /* the second is the ticket that it last saw served */
    uint16_t claim;
    uint64_t bar_ns, next_change;
};

/* Goes as far as it can without waiting, and says whether the lock is held. A contender that has taken a step
 * must go on until it is. These two are for a CPU of the control block's node. */
bool osc_lock_step(struct osc_control *control, struct osc_contender *contender);
void osc_lock_drop(struct osc_control *control, int lock_type);

/* Whether the contender will get further by itself, even if no lock is released. */
static inline bool osc_lock_may_pass(const struct osc_contender *contender)
{
    return contender->stage == OSC_LOCK_BARRED;
}
