/* A time limit for reaching another process, which does not run while that process or this one is stopped,
 * as in a debugger.
 *
 * A process is stopped if a connection to it goes unanswered while its host is alive. The host shows that by
 * refusing a "knock", a connection to the closed port beside the listening one (socket.h). That the kernel
 * has completed the first connection would show it too, but a stopped process's queue of connections can be
 * full.
 *
 * The time passes in rounds. One that finds the process stopped starts the limit afresh, and a stop of this
 * process, however long, uses up only one. Nothing is sent during the first, so a prompt peer costs nothing.
 */
#pragma once

#include "mca/btl/tcp/address.h"

struct tcp_patience {
    const struct tcp_addresses *candidates; /* where the process listens; they must outlive this */
    uint64_t limit;
    uint64_t round_end;            /* the next call is due then */
    unsigned rounds;               /* that are over, since the process was last found stopped */
    struct tcp_inquiry *inquiries; /* one for each candidate; NULL until the first is made */
};

OPAL_EXPORT struct tcp_patience tcp_patience_start(const struct tcp_addresses *candidates, int seconds);
OPAL_EXPORT void tcp_patience_end(struct tcp_patience *patience);

/* For a dialler whose own connections would be answered at once by a running process. `unanswered` has a bit
 * for each candidate at which one waits. */
bool tcp_patience_with_listener_is_over(struct tcp_patience *patience, unsigned unanswered, uint64_t now);
/* For one who waits for something else. The candidates are a reception's (reception.h), and this makes the
 * connections itself. */
OPAL_EXPORT bool tcp_patience_with_reception_is_over(struct tcp_patience *patience, uint64_t now);
