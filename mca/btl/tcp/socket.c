/* Listening and dialling. Every socket is non-blocking, and closed on exec. */
#include "mca/btl/tcp/socket.h"

#include "opal/error.h"
#include "opal/fd.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    /* Linux keeps every other port for outgoing connections, which may take them all. */
    CLOSED_PORT_DISTANCE = 2,
    MOST_TRIES_TO_LISTEN = 64,
    FEWEST_STRANGERS = 4,
    FILES_PER_STRANGER = 8,
    DIALLER_PROBE_PERIOD = 60,
    MOST_KERNEL_PROBES = 127,
};

static int open_socket(const union tcp_socket_address *address)
{
    return OPAL_ABOVE_STDIO(socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

/* Fills in the port. The caller closes `*bound` in any case. */
static bool bind_to(struct tcp_address *wanted, int *bound)
{
    union tcp_socket_address address;
    socklen_t length = tcp_address_to_socket(wanted, &address);
    *bound = open_socket(&address);
    if (*bound < 0 || bind(*bound, &address.any, length) != 0 ||
        getsockname(*bound, &address.any, &length) != 0)
        return false;
    *wanted = tcp_address_from_socket(&address.any);
    return true;
}

struct tcp_address tcp_closed_port_beside(const struct tcp_address *listening)
{
    struct tcp_address closed = *listening;
    closed.port = htons(ntohs(listening->port) ^ CLOSED_PORT_DISTANCE);
    return closed;
}

/* Returns an errno or 0. */
static int try_to_listen(struct tcp_address *address, struct tcp_listener *listener)
{
    *listener = (struct tcp_listener){-1, -1};
    if (!bind_to(address, &listener->socket))
        return errno;
    struct tcp_address closed = tcp_closed_port_beside(address);
    return bind_to(&closed, &listener->closed_port) && listen(listener->socket, SOMAXCONN) == 0 ? 0 : errno;
}

static int listen_at(struct tcp_address *address, struct tcp_listener *listener)
{
    int error = EADDRINUSE;
    for (int tries = 0; error == EADDRINUSE && tries < MOST_TRIES_TO_LISTEN; tries++) {
        struct tcp_address chosen = *address;
        error = try_to_listen(&chosen, listener);
        if (!error) {
            *address = chosen;
            return MPI_SUCCESS;
        }
        tcp_stop_listening(*listener);
    }
    char text[TCP_ADDRESS_TEXT];
    return OPAL_ERROR(MPI_ERR_OTHER, "cannot listen on %s: %s", tcp_address_text(address, text),
                      strerror(error));
}

/* One address is enough: a new IPv6 address, for instance, cannot be used for a while. */
int tcp_listen_at_some(const struct tcp_addresses *offered, struct tcp_addresses *used,
                       struct tcp_listener listeners[TCP_MAX_ADDRESSES])
{
    int error = MPI_SUCCESS;
    used->count = 0;
    for (uint32_t i = 0; i < offered->count; i++) {
        struct tcp_address address = offered->at[i];
        if (!(error = listen_at(&address, &listeners[used->count])))
            used->at[used->count++] = address;
    }
    return used->count ? MPI_SUCCESS : error;
}

void tcp_stop_listening(struct tcp_listener listener)
{
    if (listener.socket >= 0)
        close(listener.socket);
    if (listener.closed_port >= 0)
        close(listener.closed_port);
}

unsigned tcp_room_for_strangers(void)
{
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    return (unsigned)OPAL_MIN(OPAL_MAX(files.rlim_cur / FILES_PER_STRANGER, FEWEST_STRANGERS),
                              TCP_MOST_STRANGERS);
}

void tcp_keep_alive(int socket, int period)
{
    setsockopt(socket, IPPROTO_TCP, TCP_KEEPIDLE, &period, sizeof period);
    setsockopt(socket, IPPROTO_TCP, TCP_KEEPINTVL, &period, sizeof period);
    setsockopt(socket, IPPROTO_TCP, TCP_KEEPCNT, &(int){MOST_KERNEL_PROBES}, sizeof(int));
    setsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &(int){true}, sizeof(int));
}

int tcp_start_connecting(const struct tcp_address *address, int *dialler)
{
    union tcp_socket_address remote;
    socklen_t length = tcp_address_to_socket(address, &remote);
    *dialler = open_socket(&remote);
    if (*dialler < 0)
        return errno;
    /* A dialler may wait for hours, and must learn if the other host has forgotten the connection. */
    tcp_keep_alive(*dialler, DIALLER_PROBE_PERIOD);
    return connect(*dialler, &remote.any, length) != 0 && errno != EINPROGRESS ? errno : 0;
}

/* A listener that is flooded hangs up on those that have not yet spoken. And the kernel's own time limit
 * takes no account of a stopped listener whose queue is full. */
bool tcp_is_worth_dialling_again(int error)
{
    return error == ECONNRESET || error == EPIPE || error == ETIMEDOUT;
}
