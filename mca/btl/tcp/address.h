/* Which of this host's addresses to listen on, and which of a peer's to try. */
#pragma once

#include "opal/base.h"

#include <net/if.h>
#include <netinet/in.h>

enum { TCP_MAX_ADDRESSES = 16, TCP_ADDRESS_TEXT = INET6_ADDRSTRLEN + 8 };

/* An IPv4 address is held in its mapped form, ::ffff:a.b.c.d, and its prefix counts those 96 bits. */
struct tcp_address {
    struct in6_addr ip;
    uint16_t port; /* in network order */
    uint16_t prefix;
};

struct tcp_addresses {
    uint32_t count;
    struct tcp_address at[TCP_MAX_ADDRESSES];
};

struct tcp_interface {
    char name[IF_NAMESIZE];
    struct tcp_address address;
    bool running;
};

/* Every address of this host, usable or not. */
struct tcp_host {
    size_t count;
    struct tcp_interface *interfaces;
};

union tcp_socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* The caller frees `interfaces`. */
OPAL_EXPORT int tcp_host_read(struct tcp_host *host);
/* `include` and `exclude` list interface names and subnets. A job on one node takes only loopback, if
 * they allow it. */
int tcp_addresses_to_offer(const struct tcp_host *host, const char *include, const char *exclude,
                           bool one_node, struct tcp_addresses *offered);
/* Those of `offered` that can lead to the peer, the likeliest first. */
OPAL_EXPORT int tcp_addresses_to_try(const struct tcp_host *host, const struct tcp_addresses *offered,
                                     bool same_node, struct tcp_addresses *candidates);

struct tcp_address tcp_address_from_socket(const struct sockaddr *socket_address);
/* Returns the length of the result. */
socklen_t tcp_address_to_socket(const struct tcp_address *address, union tcp_socket_address *result);
/* Writes "10.0.0.1:80" or "[fd00::1]:80", and returns `text`. */
const char *tcp_address_text(const struct tcp_address *address, char text[TCP_ADDRESS_TEXT]);
/* Reads the same form, and returns where it ends; or NULL if `text` does not begin with one. */
const char *tcp_address_parse(const char *text, struct tcp_address *address);
