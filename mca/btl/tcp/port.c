/* Ports. A name reads tern://SECRET@HOST/ADDRESS:PORT,... and a connection begins so:
 *
 *     HELLO ->    <- WELCOME    one byte ->
 *
 * The WELCOME comes only once somebody accepts. A caller may have given up by then, or have been welcomed
 * at another address, so it is the last byte that settles the matter. */
#include "mca/btl/tcp/port.h"

#include "mca/btl/tcp/tcp.h"
#include "opal/outsider.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/tcp.h>
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

enum { MAX_CALLERS = 64, PAUSE_MS = 1 };

/* A connection whose greeting is on its way. */
struct line {
    int socket; /* -1 once it is dropped */
    struct tcp_address address;
    struct tcp_greeting received;
    size_t received_size;
};

struct port {
    struct opal_list link;
    char name[TCP_PORT_NAME];
    struct tcp_secret secret;
    struct tcp_addresses addresses;
    int listeners[TCP_MAX_ADDRESSES];
    struct line callers[MAX_CALLERS]; /* oldest first */
    size_t caller_count;
};

static struct opal_list ports = OPAL_LIST_INIT(ports);

static void pause_for(struct opal_wait *wait, struct pollfd *sockets, size_t count)
{
    bool busy = opal_wait_poll(wait);
    opal_unlock();
    poll(sockets, count, busy ? 0 : PAUSE_MS);
    opal_lock();
}

int tcp_socket_swap(int socket, const void *ours, size_t our_size, void *theirs, size_t their_size)
{
    size_t sent = 0, received = 0;
    for (struct opal_wait wait = {0};;) {
        ssize_t size = sent < our_size ? send(socket, (const char *)ours + sent, our_size - sent,
                                              MSG_DONTWAIT | MSG_NOSIGNAL)
                                       : 0;
        if (size < 0 && errno != EAGAIN)
            break;
        sent += (size_t)OPAL_MAX(size, 0);
        if (received < their_size) {
            errno = ECONNRESET; /* stands for the end of the stream */
            size = recv(socket, (char *)theirs + received, their_size - received, MSG_DONTWAIT);
            if (size <= 0 && errno != EAGAIN)
                break;
            received += (size_t)OPAL_MAX(size, 0);
        }
        short awaited = (short)((sent < our_size ? POLLOUT : 0) | (received < their_size ? POLLIN : 0));
        if (!awaited)
            return MPI_SUCCESS;
        pause_for(&wait, &(struct pollfd){.fd = socket, .events = awaited}, 1);
    }
    return OPAL_ERROR(MPI_ERR_OTHER, "lost the connection with the other group: %s", strerror(errno));
}

static int read_greeting(struct line *line)
{
    return tcp_greeting_read(line->socket, &line->received, &line->received_size);
}

static void send_promptly(int socket)
{
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){true}, sizeof(int));
}

/* ---- Opening and closing ---- */

static int listen_at_some(struct port *port, const struct tcp_addresses *offered)
{
    int error = MPI_SUCCESS;
    for (uint32_t i = 0; i < offered->count; i++) {
        size_t used = strlen(port->name);
        struct tcp_address address = offered->at[i];
        char text[TCP_ADDRESS_TEXT];
        if (used + sizeof text >= sizeof port->name)
            break;
        if ((error = tcp_listen(&address, &port->listeners[port->addresses.count])))
            continue;
        snprintf(port->name + used, sizeof port->name - used, "%s%s", port->addresses.count ? "," : "",
                 tcp_address_text(&address, text));
        port->addresses.at[port->addresses.count++] = address;
    }
    return port->addresses.count ? MPI_SUCCESS : error;
}

static int set_up(struct port *port)
{
    if (getentropy(&port->secret, sizeof port->secret) != 0)
        return OPAL_ERROR(MPI_ERR_OTHER, "cannot make a secret: %s", strerror(errno));
    snprintf(port->name, sizeof port->name, "tern://%016" PRIx64 "%016" PRIx64 "@%s/", port->secret.words[0],
             port->secret.words[1], opal_card_own().host);
    struct tcp_host host;
    struct tcp_addresses offered;
    OPAL_TRY(tcp_host_read(&host));
    int error = tcp_choose_addresses(&host, true, &offered);
    free(host.interfaces);
    return error ? error : listen_at_some(port, &offered);
}

int tcp_port_open(char name[TCP_PORT_NAME])
{
    struct port *port = opal_alloc_zeroed(1, sizeof *port);
    int error = set_up(port);
    if (error) {
        free(port);
        return error;
    }
    opal_list_append(&ports, &port->link);
    memcpy(name, port->name, strlen(port->name) + 1);
    return MPI_SUCCESS;
}

static int find_port(const char *name, struct port **port)
{
    OPAL_LIST_EACH (link, &ports) {
        *port = OPAL_CONTAINER_OF(link, struct port, link);
        if (strcmp((*port)->name, name) == 0)
            return MPI_SUCCESS;
    }
    /* Not so much of it as to give a secret away. */
    return OPAL_ERROR(MPI_ERR_PORT, "port_name (\"%.16s...\") is not a port that this process has open",
                      name);
}

static void close_port(struct port *port)
{
    for (uint32_t i = 0; i < port->addresses.count; i++)
        close(port->listeners[i]);
    for (size_t i = 0; i < port->caller_count; i++)
        close(port->callers[i].socket);
    opal_list_remove(&port->link);
    free(port);
}

int tcp_port_close(const char *name)
{
    struct port *port;
    OPAL_TRY(find_port(name, &port));
    close_port(port);
    return MPI_SUCCESS;
}

void tcp_ports_close(void)
{
    OPAL_LIST_EACH (link, &ports)
        close_port(OPAL_CONTAINER_OF(link, struct port, link));
}

/* ---- Accepting ---- */

static struct line take_caller(struct port *port, size_t index)
{
    struct line line = port->callers[index];
    memmove(&port->callers[index], &port->callers[index + 1], (--port->caller_count - index) * sizeof line);
    return line;
}

/* One from each listener, so that each has its chance to speak before a flood can push it out. */
static int let_callers_in(struct port *port)
{
    for (uint32_t i = 0; i < port->addresses.count; i++) {
        int socket = accept4(port->listeners[i], NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (socket < 0 && (errno == EMFILE || errno == ENFILE))
            return OPAL_ERROR(MPI_ERR_OTHER, "cannot accept a connection: %s", strerror(errno));
        if (socket < 0)
            continue;
        if (port->caller_count == MAX_CALLERS)
            close(take_caller(port, 0).socket);
        port->callers[port->caller_count++] =
            (struct line){.socket = socket, .address = port->addresses.at[i]};
    }
    return MPI_SUCCESS;
}

/* The socket of the first caller that has proved itself, or -1. */
static int find_genuine(struct port *port, struct tcp_greeting *welcome)
{
    for (size_t i = 0; i < port->caller_count;) {
        int error = read_greeting(&port->callers[i]);
        if (error == EAGAIN) {
            i++;
            continue;
        }
        struct line line = take_caller(port, i);
        struct tcp_greeting hello =
            tcp_greeting_make(TCP_HELLO, &line.received, &port->secret, &line.address);
        *welcome = tcp_greeting_make(TCP_WELCOME, &line.received, &port->secret, &line.address);
        if (!error && tcp_greetings_equal(&line.received, &hello))
            return line.socket;
        close(line.socket);
    }
    return -1;
}

static void await_callers(struct opal_wait *wait, const struct port *port)
{
    struct pollfd sockets[TCP_MAX_ADDRESSES + MAX_CALLERS];
    size_t count = 0;
    for (uint32_t i = 0; i < port->addresses.count; i++)
        sockets[count++] = (struct pollfd){.fd = port->listeners[i], .events = POLLIN};
    for (size_t i = 0; i < port->caller_count; i++)
        sockets[count++] = (struct pollfd){.fd = port->callers[i].socket, .events = POLLIN};
    pause_for(wait, sockets, count);
}

/* The port is looked up anew after each wait, in which another thread may have closed it. */
int tcp_port_accept(const char *name, int (*check)(void *context), void *context, int *socket)
{
    for (struct opal_wait wait = {0};;) {
        struct port *port;
        struct tcp_greeting welcome;
        OPAL_TRY(find_port(name, &port));
        OPAL_TRY(let_callers_in(port));
        int caller = find_genuine(port, &welcome);
        if (caller < 0) {
            OPAL_TRY(check ? check(context) : MPI_SUCCESS);
            await_callers(&wait, port);
            continue;
        }
        send_promptly(caller);
        if (tcp_socket_swap(caller, &welcome, sizeof welcome, &(char){0}, 1) == MPI_SUCCESS) {
            *socket = caller;
            return MPI_SUCCESS;
        }
        close(caller);
    }
}

/* ---- Dialling ---- */

struct dial {
    struct tcp_secret secret;
    char host[64];
    struct tcp_addresses candidates;
    struct tcp_greeting about;
    struct line lines[TCP_MAX_ADDRESSES];
    struct pollfd sockets[TCP_MAX_ADDRESSES]; /* awaiting POLLOUT until the HELLO has left */
    int last_error;
};

static bool parse_name(const char *name, struct dial *dial, struct tcp_addresses *offered)
{
    char words[2][17];
    int length = 0;
    if (sscanf(name, "tern://%16[0-9a-f]%16[0-9a-f]@%63[^/]/%n", words[0], words[1], dial->host, &length) !=
            3 ||
        !length)
        return false;
    for (size_t i = 0; i < OPAL_COUNT_OF(words); i++)
        dial->secret.words[i] = strtoull(words[i], NULL, 16);
    offered->count = 0;
    for (const char *text = name + length; offered->count < TCP_MAX_ADDRESSES; text++) {
        text = tcp_address_parse(text, &offered->at[offered->count++]);
        if (!text || *text != ',')
            return text && !*text;
    }
    return false;
}

static int choose_candidates(const char *name, struct dial *dial)
{
    struct tcp_addresses offered;
    struct tcp_host host;
    if (!parse_name(name, dial, &offered))
        return OPAL_ERROR(MPI_ERR_PORT, "port_name (\"%.16s...\") did not come from MPI_Open_port", name);
    OPAL_TRY(tcp_host_read(&host));
    int error = tcp_addresses_to_try(&host, &offered, strcmp(dial->host, opal_card_own().host) == 0,
                                     &dial->candidates);
    free(host.interfaces);
    if (error)
        return OPAL_ERROR(MPI_ERR_PORT,
                          "the port on %s cannot be reached: %s; btl_tcp_if_include opens it to other hosts",
                          dial->host, opal_error_text());
    return MPI_SUCCESS;
}

static void drop_line(struct dial *dial, uint32_t index, int error)
{
    dial->last_error = error;
    if (dial->lines[index].socket >= 0)
        close(dial->lines[index].socket);
    dial->lines[index].socket = dial->sockets[index].fd = -1;
}

static void start_line(struct dial *dial, uint32_t index)
{
    struct line *line = &dial->lines[index];
    *line = (struct line){.address = dial->candidates.at[index]};
    int error = tcp_start_connecting(&line->address, &line->socket);
    dial->sockets[index] = (struct pollfd){.fd = line->socket, .events = POLLOUT};
    if (error)
        drop_line(dial, index, error);
}

/* Returns 0 once the line is accepted, EAGAIN until then, or an error. */
static int advance_line(struct dial *dial, uint32_t index)
{
    struct line *line = &dial->lines[index];
    if (dial->sockets[index].events == POLLOUT) {
        struct tcp_greeting hello = tcp_greeting_make(TCP_HELLO, &dial->about, &dial->secret, &line->address);
        dial->sockets[index].events = POLLIN;
        send_promptly(line->socket);
        return send(line->socket, &hello, sizeof hello, MSG_NOSIGNAL) < 0 ? errno : EAGAIN;
    }
    int error = read_greeting(line);
    if (error)
        return error;
    struct tcp_greeting welcome = tcp_greeting_make(TCP_WELCOME, &dial->about, &dial->secret, &line->address);
    if (!tcp_greetings_equal(&line->received, &welcome))
        return EPROTO;
    return send(line->socket, "", 1, MSG_NOSIGNAL) < 0 ? errno : 0;
}

static int await_welcome(struct dial *dial, double seconds, int *socket)
{
    uint64_t start = opal_now();
    struct opal_wait wait = {0};
    for (bool trying = true; trying;) {
        if ((double)(opal_now() - start) > seconds * OPAL_SECOND)
            return OPAL_ERROR(MPI_ERR_PORT, "nobody accepted at the port on %s within %g s", dial->host,
                              seconds);
        pause_for(&wait, dial->sockets, dial->candidates.count);
        trying = false;
        for (uint32_t i = 0; i < dial->candidates.count; i++) {
            int error = dial->sockets[i].revents ? advance_line(dial, i) : EAGAIN;
            if (!error) {
                *socket = dial->lines[i].socket;
                dial->lines[i].socket = -1;
                return MPI_SUCCESS;
            }
            if (error != EAGAIN)
                drop_line(dial, i, error);
            trying |= dial->lines[i].socket >= 0;
        }
    }
    return OPAL_ERROR(MPI_ERR_PORT, "the port on %s is closed, or port_name is not its name: %s", dial->host,
                      strerror(dial->last_error));
}

int tcp_port_dial(const char *name, double seconds, int *socket)
{
    struct dial dial = {0};
    OPAL_TRY(choose_candidates(name, &dial));
    if (getentropy(&dial.about.nonce, sizeof dial.about.nonce) != 0)
        return OPAL_ERROR(MPI_ERR_OTHER, "cannot make a nonce: %s", strerror(errno));
    for (uint32_t i = 0; i < dial.candidates.count; i++)
        start_line(&dial, i);
    int error = await_welcome(&dial, seconds, socket);
    for (uint32_t i = 0; i < dial.candidates.count; i++)
        drop_line(&dial, i, 0);
    return error;
}
