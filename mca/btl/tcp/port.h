/* Ports: where two processes that know nothing of each other get a private socket. A port's name holds
 * its addresses and a secret, and only a caller that proves to know the secret is accepted.
 *
 * The calls wait, and make progress meanwhile. They work whether or not the transport is open. */
#pragma once

#include "opal/base.h"

/* The size of a name, which also suits MPICH's ABI. */
enum { TCP_PORT_NAME = 256 };

int tcp_port_open(char name[TCP_PORT_NAME]);
/* Callers that wait there are refused. */
int tcp_port_close(const char *name);
void tcp_ports_close(void);

/* Gives the socket of the next caller. `check` may be NULL; its failure ends the wait. */
int tcp_port_accept(const char *name, int (*check)(void *context), void *context, int *socket);

struct tcp_port_timeout {
    double seconds;
    bool is_strict; /* otherwise they are whole, and do not pass while either process is stopped */
};

/* Fails unless it is accepted in time. */
int tcp_port_dial(const char *name, struct tcp_port_timeout timeout, int *socket);

/* Sends and receives at once, on any stream socket. It reads no further. */
int tcp_socket_swap(int socket, const void *ours, size_t our_size, void *theirs, size_t their_size);
