/* A port's name reads tern://SECRET@HOST/ADDRESS:PORT,... A connection begins with these four messages:
 *
 *     listener -> caller    one byte
 *     caller -> listener    HELLO
 *     listener -> caller    WELCOME
 *     caller -> listener    one byte
 *
 * The reception's thread handles the first two. The WELCOME is sent only when the program accepts. By then
 * the caller may have given up, or have been welcomed at another address, so its last byte confirms the
 * connection. */
#include "ompi/dynamic/port.h"

#include "mca/btl/tcp/patience.h"
#include "mca/btl/tcp/reception.h"
#include "mca/btl/tcp/socket.h"
#include "opal/error.h"
#include "opal/outsider.h"
#include "opal/progress.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

enum { PAUSE_MS = 1, REDIAL_MS = 250 };

struct port {
    struct opal_list link;
    char name[OMPI_PORT_NAME];
    struct tcp_reception *reception;
};

static struct opal_list ports = OPAL_LIST_INIT(ports);

static void pause_for(struct opal_wait *wait, struct pollfd *sockets, size_t count)
{
    bool busy = opal_wait_poll(wait);
    opal_unlock();
    poll(sockets, count, busy ? 0 : PAUSE_MS);
    opal_lock();
}

int ompi_socket_swap(int socket, const void *ours, size_t our_size, void *theirs, size_t their_size)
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

static void send_promptly(int socket)
{
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){true}, sizeof(int));
}

/* ---- Opening and closing ---- */

/* Leaves out the addresses for which the name has no room. */
static void make_name(const struct tcp_card *card, char name[OMPI_PORT_NAME])
{
    size_t length = (size_t)snprintf(name, OMPI_PORT_NAME, "tern://%016" PRIx64 "%016" PRIx64 "@%s/",
                                     card->secret.words[0], card->secret.words[1], opal_card_own().host);
    char text[TCP_ADDRESS_TEXT];
    for (uint32_t i = 0; i < card->addresses.count && length + sizeof text < OMPI_PORT_NAME; i++)
        length += (size_t)snprintf(name + length, OMPI_PORT_NAME - length, "%s%s", i ? "," : "",
                                   tcp_address_text(&card->addresses.at[i], text));
}

int ompi_port_open(char name[OMPI_PORT_NAME])
{
    struct tcp_reception *reception;
    struct tcp_card card;
    OPAL_TRY(tcp_reception_open(&reception, &card));
    struct port *port = opal_alloc(sizeof *port);
    *port = (struct port){.reception = reception};
    make_name(&card, port->name);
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
    tcp_reception_close(port->reception);
    opal_list_remove(&port->link);
    free(port);
}

int ompi_port_close(const char *name)
{
    struct port *port;
    OPAL_TRY(find_port(name, &port));
    close_port(port);
    return MPI_SUCCESS;
}

void ompi_ports_close(void)
{
    OPAL_LIST_EACH (link, &ports)
        close_port(OPAL_CONTAINER_OF(link, struct port, link));
}

/* ---- Accepting ---- */

/* The port is looked up anew after each wait, in which another thread may have closed it. */
int ompi_port_accept(const char *name, int (*check)(void *context), void *context, int *socket)
{
    for (struct opal_wait wait = {0};;) {
        struct port *port;
        struct tcp_greeting welcome;
        OPAL_TRY(find_port(name, &port));
        int caller;
        OPAL_TRY(tcp_reception_take(port->reception, &caller, &welcome));
        if (caller < 0) {
            OPAL_TRY(check ? check(context) : MPI_SUCCESS);
            pause_for(&wait, NULL, 0);
            continue;
        }
        send_promptly(caller);
        if (ompi_socket_swap(caller, &welcome, sizeof welcome, &(char){0}, 1) == MPI_SUCCESS) {
            *socket = caller;
            return MPI_SUCCESS;
        }
        close(caller);
    }
}

/* ---- Dialling ---- */

/* The attempts at one address. */
struct line {
    enum { TO_DIAL, CONNECTING, AWAITING_BYTE, AWAITING_WELCOME, FAILED } stage;
    uint64_t next_attempt;
    struct tcp_greeting received;
    size_t received_size;
};

struct dial {
    struct tcp_secret secret;
    char host[64];
    struct tcp_addresses candidates;
    struct tcp_greeting about;
    struct line lines[TCP_MAX_ADDRESSES];
    struct pollfd sockets[TCP_MAX_ADDRESSES]; /* of the lines; -1 between attempts */
    struct tcp_patience patience;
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

static void hang_up(struct pollfd *socket)
{
    if (socket->fd >= 0)
        close(socket->fd);
    *socket = (struct pollfd){.fd = -1};
}

/* Returns 0 once the line is accepted, EAGAIN until then, or an error. */
static int advance_line(struct dial *dial, uint32_t index)
{
    struct line *line = &dial->lines[index];
    struct pollfd *socket = &dial->sockets[index];
    const struct tcp_address *address = &dial->candidates.at[index];
    if (line->stage == TO_DIAL && opal_now() >= line->next_attempt) {
        *line = (struct line){.stage = CONNECTING, .next_attempt = opal_now() + REDIAL_MS * OPAL_MILLISECOND};
        socket->events = POLLOUT;
        return tcp_start_connecting(address, &socket->fd) ?: EAGAIN;
    }
    if (!socket->revents)
        return EAGAIN;
    if (line->stage == CONNECTING) {
        struct tcp_greeting hello = tcp_greeting_make(TCP_HELLO, &dial->about, &dial->secret, address);
        line->stage = AWAITING_BYTE;
        socket->events = POLLIN;
        send_promptly(socket->fd);
        return send(socket->fd, &hello, sizeof hello, MSG_NOSIGNAL) < 0 ? errno : EAGAIN;
    }
    if (line->stage == AWAITING_BYTE) {
        if (recv(socket->fd, &(char){0}, 1, 0) < 0)
            return errno;
        line->stage = AWAITING_WELCOME;
    }
    int error = tcp_greeting_read(socket->fd, &line->received, &line->received_size);
    if (error)
        return error;
    struct tcp_greeting welcome = tcp_greeting_make(TCP_WELCOME, &dial->about, &dial->secret, address);
    if (!tcp_greetings_equal(&line->received, &welcome))
        return EPROTO;
    return send(socket->fd, "", 1, MSG_NOSIGNAL) < 0 ? errno : 0;
}

/* Gives the socket of a line that has been accepted, or -1. */
static int advance_lines(struct dial *dial, int *socket)
{
    bool trying = false;
    *socket = -1;
    for (uint32_t i = 0; i < dial->candidates.count; i++) {
        int error = advance_line(dial, i);
        if (!error) {
            *socket = dial->sockets[i].fd;
            dial->sockets[i].fd = -1;
            return MPI_SUCCESS;
        }
        if (error != EAGAIN) {
            hang_up(&dial->sockets[i]);
            dial->lines[i].stage = tcp_is_worth_dialling_again(error) ? TO_DIAL : FAILED;
            dial->last_error = error;
        }
        trying |= dial->lines[i].stage != FAILED;
    }
    if (trying)
        return MPI_SUCCESS;
    return OPAL_ERROR(MPI_ERR_PORT, "the port on %s is closed, or port_name is not its name: %s", dial->host,
                      strerror(dial->last_error));
}

static int await_welcome(struct dial *dial, struct ompi_port_timeout timeout, int *socket)
{
    uint64_t start = opal_now();
    for (struct opal_wait wait = {0};; pause_for(&wait, dial->sockets, dial->candidates.count)) {
        OPAL_TRY(advance_lines(dial, socket));
        if (*socket >= 0)
            return MPI_SUCCESS;
        uint64_t now = opal_now();
        if (timeout.is_strict ? (double)(now - start) > timeout.seconds * OPAL_SECOND
                              : tcp_patience_with_reception_is_over(&dial->patience, now))
            return OPAL_ERROR(MPI_ERR_PORT, "nobody accepted at the port on %s within %g s", dial->host,
                              timeout.seconds);
    }
}

int ompi_port_dial(const char *name, struct ompi_port_timeout timeout, int *socket)
{
    struct dial dial = {0};
    OPAL_TRY(choose_candidates(name, &dial));
    if (getentropy(&dial.about.nonce, sizeof dial.about.nonce) != 0)
        return OPAL_ERROR(MPI_ERR_OTHER, "cannot make a nonce: %s", strerror(errno));
    for (uint32_t i = 0; i < dial.candidates.count; i++)
        dial.sockets[i].fd = -1;
    if (!timeout.is_strict)
        dial.patience = tcp_patience_start(&dial.candidates, (int)timeout.seconds);
    int error = await_welcome(&dial, timeout, socket);
    tcp_patience_end(&dial.patience);
    for (uint32_t i = 0; i < dial.candidates.count; i++)
        hang_up(&dial.sockets[i]);
    return error;
}
