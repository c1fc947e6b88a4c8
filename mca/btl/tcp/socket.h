/* Listening and dialling, for the transport and for ports. */
#pragma once

#include "mca/btl/tcp/address.h"

enum { TCP_MOST_STRANGERS = 128 };

/* Beside each listening port a process holds a closed one, at which its kernel refuses every caller whatever
 * the process is doing. See patience.h. The two are neighbours so that a firewall treats them alike. */
struct tcp_listener {
    int socket, closed_port;
};

/* Fails only if none of the addresses can be used. Gives those that can, each with its listener and the port
 * that the system chose. */
int tcp_listen_at_some(const struct tcp_addresses *offered, struct tcp_addresses *used,
                       struct tcp_listener listeners[TCP_MAX_ADDRESSES]);
void tcp_stop_listening(struct tcp_listener listener);
struct tcp_address tcp_closed_port_beside(const struct tcp_address *listening);
/* How many callers that have proved nothing a listener may keep, without starving the program of
 * descriptors. */
unsigned tcp_room_for_strangers(void);

/* Starts to connect, and returns an errno or 0. The caller closes `*dialler` in any case, unless it is -1. */
int tcp_start_connecting(const struct tcp_address *address, int *dialler);
bool tcp_is_worth_dialling_again(int error);
/* Has the kernel probe the connection whenever it has been idle for so many seconds. */
void tcp_keep_alive(int socket, int period);
