/* MPI's ports, at which two processes that know nothing of each other get a private socket. A port's name
 * holds its addresses and a secret, and only a caller that proves that it knows the secret is accepted.
 *
 * Ports share the TCP transport's code for addresses and sockets, but work whether or not that transport is
 * open. The calls wait, and make progress meanwhile. */
#pragma once

#include "opal/base.h"

/* The size of a name, which also suits MPICH's ABI. */
enum { OMPI_PORT_NAME = 256 };

int ompi_port_open(char name[OMPI_PORT_NAME]);
/* Callers that wait there are refused. */
int ompi_port_close(const char *name);
void ompi_ports_close(void);

/* Gives the socket of the next caller. `check` may be NULL; its failure ends the wait. */
int ompi_port_accept(const char *name, int (*check)(void *context), void *context, int *socket);

struct ompi_port_timeout {
    double seconds;
    /* Unless this is set, only whole seconds count, and only while neither process is stopped. */
    bool is_strict;
};

/* Fails unless it is accepted in time. */
int ompi_port_dial(const char *name, struct ompi_port_timeout timeout, int *socket);

/* Sends and receives at once, on any stream socket. It reads no more than `their_size` bytes. */
int ompi_socket_swap(int socket, const void *ours, size_t our_size, void *theirs, size_t their_size);
