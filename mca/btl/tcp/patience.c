/* Telling a stopped process from one that cannot be reached. None of it blocks, and any thread may use it. */
#include "mca/btl/tcp/patience.h"

#include "mca/btl/tcp/socket.h"

#include <errno.h>
#include <stdatomic.h>
#include <unistd.h>

enum { ROUNDS = 6, MOST_INQUIRIES = 2 * TCP_MAX_ADDRESSES };

/* The sockets to one address, or -1. */
struct tcp_inquiry {
    int knock;
    int call; /* to a reception */
};

/* Thousands of peers may be stopped, and the program needs its descriptors. The time of a dial for which
 * there is no room does not run. */
static _Atomic unsigned inquiry_count;

/* The last round is short, so that the process is known to have been running until nearly the end. */
static uint64_t round_length(const struct tcp_patience *patience)
{
    uint64_t last = OPAL_MIN(patience->limit / ROUNDS, OPAL_SECOND);
    return patience->rounds == ROUNDS - 1 ? last : (patience->limit - last) / (ROUNDS - 1);
}

struct tcp_patience tcp_patience_start(const struct tcp_addresses *candidates, int seconds)
{
    struct tcp_patience patience = {.candidates = candidates, .limit = seconds * OPAL_SECOND};
    patience.round_end = opal_now() + round_length(&patience);
    return patience;
}

static void hang_up(int *socket)
{
    if (*socket >= 0)
        close(*socket);
    *socket = -1;
}

void tcp_patience_end(struct tcp_patience *patience)
{
    if (!patience->inquiries)
        return;
    for (uint32_t i = 0; i < patience->candidates->count; i++) {
        hang_up(&patience->inquiries[i].knock);
        hang_up(&patience->inquiries[i].call);
    }
    inquiry_count -= patience->candidates->count;
    free(patience->inquiries);
    patience->inquiries = NULL;
}

static bool make_room(struct tcp_patience *patience)
{
    uint32_t count = patience->candidates->count;
    if (patience->inquiries || count == 0)
        return true;
    if (atomic_fetch_add(&inquiry_count, count) + count > MOST_INQUIRIES) {
        inquiry_count -= count;
        return false;
    }
    patience->inquiries = opal_resize(NULL, count, sizeof *patience->inquiries);
    for (uint32_t i = 0; i < count; i++)
        patience->inquiries[i] = (struct tcp_inquiry){-1, -1};
    return true;
}

static void start_connecting(struct tcp_address address, int *socket)
{
    if (tcp_start_connecting(&address, socket) != 0)
        hang_up(socket);
}

/* 0 if something has come, EAGAIN while there is no answer, or the socket's error. */
static int outcome_of(int socket)
{
    return socket < 0 ? EBADF : recv(socket, &(char){0}, 1, MSG_PEEK) < 0 ? errno : 0;
}

/* Judges the round that has ended, and starts the next with a knock at each candidate in `to_knock`. */
static bool turn_round(struct tcp_patience *patience, unsigned unanswered, unsigned to_knock, uint64_t now)
{
    bool is_stopped = false;
    for (uint32_t i = 0; i < patience->candidates->count; i++) {
        int *knock = &patience->inquiries[i].knock;
        is_stopped |= (unanswered >> i & 1) && outcome_of(*knock) == ECONNREFUSED;
        hang_up(knock);
    }
    patience->rounds = is_stopped ? 0 : patience->rounds + 1;
    if (patience->rounds >= ROUNDS)
        return true;
    for (uint32_t i = 0; i < patience->candidates->count; i++)
        if (to_knock >> i & 1)
            start_connecting(tcp_closed_port_beside(&patience->candidates->at[i]),
                             &patience->inquiries[i].knock);
    patience->round_end = now + round_length(patience);
    return false;
}

static bool round_has_ended(struct tcp_patience *patience, uint64_t now)
{
    if (now < patience->round_end)
        return false;
    if (make_room(patience))
        return true;
    patience->round_end = now + round_length(patience);
    return false;
}

bool tcp_patience_with_listener_is_over(struct tcp_patience *patience, unsigned unanswered, uint64_t now)
{
    return round_has_ended(patience, now) && turn_round(patience, unanswered, unanswered, now);
}

/* A call that is unanswered is kept, since each takes a place in the stopped process's queue. */
bool tcp_patience_with_reception_is_over(struct tcp_patience *patience, uint64_t now)
{
    if (!round_has_ended(patience, now))
        return false;
    unsigned unanswered = 0;
    bool is_running = false;
    for (uint32_t i = 0; i < patience->candidates->count; i++) {
        int *call = &patience->inquiries[i].call, outcome = outcome_of(*call);
        is_running |= outcome == 0;
        if (outcome == EAGAIN) {
            unanswered |= 1U << i;
        } else {
            hang_up(call);
            start_connecting(patience->candidates->at[i], call);
        }
    }
    return turn_round(patience, is_running ? 0 : unanswered, ~0U, now);
}
