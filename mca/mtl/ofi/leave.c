/* Leaving without losing messages.
 *
 * Closing discards what the provider has yet to deliver. Where no fence has shown that a peer has all it
 * needs, its goodbye does. A peer may compute or sit in a debugger for hours, so time alone never ends the
 * wait.
 *
 * But a peer may also have gone without its goodbye arriving, and no provider tells of that unasked. So this
 * process repeats its own, ever more rarely, so that they never fill a queue. Some providers then fail the
 * send. The others refuse it for good, as they try to connect again. */
#include "mca/mtl/ofi/ofi.h"

#include <unistd.h>

static const uint64_t first_repeat_ns = OPAL_SECOND, refused_for_good_ns = 10 * OPAL_SECOND,
                      notice_after_ns = 60 * OPAL_SECOND, shortest_sleep_ns = 100000,
                      longest_sleep_ns = 10 * OPAL_MILLISECOND;

/* `slept_ns` is the time since the last look. */
static bool is_awaited(struct ofi_peer *peer, uint64_t slept_ns)
{
    if (!peer || !peer->said_goodbye || peer->is_gone || (peer->has_left && !peer->packets_out))
        return false;
    /* A peer that was never reached may just not have accepted the connection yet. */
    bool seems_gone = peer->has_left || (peer->was_reached && !ofi_may_try(peer));
    peer->seemed_gone_ns = seems_gone ? peer->seemed_gone_ns + slept_ns : 0;
    return peer->seemed_gone_ns < refused_for_good_ns;
}

void ofi_take_leave(void)
{
    ofi.closing = true;
    for (size_t i = 0; i < ofi.peer_capacity; i++)
        if (ofi.peers[i] && ofi.peers[i]->used &&
            (opal_job.leaves_alone || opal_proc_is_outsider(ofi.peers[i]->proc)))
            ofi_say_goodbye(ofi.peers[i]);
    /* Only sleeps count as time, since this process may be stopped too. */
    uint64_t waited_ns = 0, slept_ns = 0, next_repeat_ns = first_repeat_ns;
    for (bool told = false;; waited_ns += slept_ns) {
        bool repeats = waited_ns >= next_repeat_ns;
        next_repeat_ns *= repeats ? 2 : 1;
        const struct ofi_peer *awaited = NULL;
        for (size_t i = 0; i < ofi.peer_capacity; i++) {
            if (!is_awaited(ofi.peers[i], slept_ns))
                continue;
            awaited = ofi.peers[i];
            if (repeats && !ofi.peers[i]->has_left && ofi_may_try(ofi.peers[i]))
                ofi_send_goodbye(ofi.peers[i]);
        }
        if (!awaited)
            return;
        if (!told && (told = waited_ns >= notice_after_ns))
            opal_warn("cannot end until rank %d on %s makes an MPI call or ends, or messages might be lost",
                      opal_proc_name(awaited->proc).rank, opal_proc_host(awaited->proc));
        slept_ns = ofi_poll() ? 0 : OPAL_MIN(shortest_sleep_ns + waited_ns / 256, longest_sleep_ns);
        usleep((useconds_t)(slept_ns / 1000));
    }
}
