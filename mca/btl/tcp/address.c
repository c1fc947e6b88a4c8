/* Addresses and the choice of interfaces. Only tcp_host_read asks the system anything. */
#include "mca/btl/tcp/address.h"

#include "opal/error.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <stdio.h>

enum { ALL_BITS = 128, V4_START = 12, V4_PREFIX = 8 * V4_START };

static bool is_v4(const struct tcp_address *address)
{
    return IN6_IS_ADDR_V4MAPPED(&address->ip);
}

static bool is_loopback(const struct tcp_address *address)
{
    return is_v4(address) ? address->ip.s6_addr[V4_START] == IN_LOOPBACKNET
                          : IN6_IS_ADDR_LOOPBACK(&address->ip);
}

static bool share_bits(const struct tcp_address *a, const struct tcp_address *b, unsigned bits)
{
    const uint8_t *x = a->ip.s6_addr, *y = b->ip.s6_addr;
    unsigned whole = bits / 8, rest = bits % 8;
    return is_v4(a) == is_v4(b) && memcmp(x, y, whole) == 0 &&
           (!rest || (x[whole] ^ y[whole]) >> (8 - rest) == 0);
}

struct tcp_address tcp_address_from_socket(const struct sockaddr *socket_address)
{
    if (socket_address->sa_family == AF_INET6) {
        const struct sockaddr_in6 *v6 = (const void *)socket_address;
        return (struct tcp_address){v6->sin6_addr, v6->sin6_port, ALL_BITS};
    }
    const struct sockaddr_in *v4 = (const void *)socket_address;
    return (struct tcp_address){
        {.s6_addr32 = {0, 0, htonl(0xffff), v4->sin_addr.s_addr}}, v4->sin_port, ALL_BITS};
}

socklen_t tcp_address_to_socket(const struct tcp_address *address, union tcp_socket_address *result)
{
    if (is_v4(address)) {
        result->v4 = (struct sockaddr_in){
            .sin_family = AF_INET, .sin_port = address->port, .sin_addr = {address->ip.s6_addr32[3]}};
        return sizeof result->v4;
    }
    result->v6 =
        (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = address->port, .sin6_addr = address->ip};
    return sizeof result->v6;
}

const char *tcp_address_text(const struct tcp_address *address, char text[TCP_ADDRESS_TEXT])
{
    char ip[INET6_ADDRSTRLEN];
    bool v4 = is_v4(address);
    inet_ntop(v4 ? AF_INET : AF_INET6, address->ip.s6_addr + (v4 ? V4_START : 0), ip, sizeof ip);
    snprintf(text, TCP_ADDRESS_TEXT, v4 ? "%s:%u" : "[%s]:%u", ip, ntohs(address->port));
    return text;
}

int tcp_host_read(struct tcp_host *host)
{
    *host = (struct tcp_host){0};
    struct ifaddrs *all;
    if (getifaddrs(&all) != 0)
        return OPAL_ERROR(MPI_ERR_OTHER, "cannot list the network interfaces: %s", strerror(errno));
    for (const struct ifaddrs *each = all; each; each = each->ifa_next) {
        if (!each->ifa_addr ||
            (each->ifa_addr->sa_family != AF_INET && each->ifa_addr->sa_family != AF_INET6))
            continue;
        struct tcp_interface found = {.address = tcp_address_from_socket(each->ifa_addr),
                                      .running = each->ifa_flags & IFF_RUNNING};
        snprintf(found.name, sizeof found.name, "%s", each->ifa_name);
        struct tcp_address mask = tcp_address_from_socket(each->ifa_netmask);
        found.address.prefix = is_v4(&found.address) ? V4_PREFIX : 0;
        for (size_t i = found.address.prefix / 8; i < sizeof mask.ip; i++)
            found.address.prefix += __builtin_popcount(mask.ip.s6_addr[i]);
        host->interfaces = opal_resize(host->interfaces, host->count + 1, sizeof found);
        host->interfaces[host->count++] = found;
    }
    freeifaddrs(all);
    return MPI_SUCCESS;
}

/* ---- What to offer ---- */

/* An address alone is a subnet of one. */
static bool parse_subnet(const char *word, struct tcp_address *subnet)
{
    char ip[INET6_ADDRSTRLEN];
    size_t length = strcspn(word, "/");
    if (length >= sizeof ip)
        return false;
    memcpy(ip, word, length);
    ip[length] = '\0';
    *subnet = (struct tcp_address){.ip.s6_addr32 = {0, 0, htonl(0xffff)}, .prefix = ALL_BITS};
    bool v4 = inet_pton(AF_INET, ip, subnet->ip.s6_addr + V4_START) == 1;
    if (!v4 && inet_pton(AF_INET6, ip, &subnet->ip) != 1)
        return false;
    if (!word[length])
        return true;
    char *end;
    long bits = strtol(word + length + 1, &end, 10), implied = v4 ? V4_PREFIX : 0;
    if (end == word + length + 1 || *end || bits < 0 || bits > ALL_BITS - implied)
        return false;
    subnet->prefix = (uint16_t)(implied + bits);
    return true;
}

const char *tcp_address_parse(const char *text, struct tcp_address *address)
{
    char ip[INET6_ADDRSTRLEN], digits[6];
    int length = 0;
    if (sscanf(text, "[%45[0-9a-f:.]]:%5[0-9]%n", ip, digits, &length) != 2 &&
        sscanf(text, "%45[0-9.]:%5[0-9]%n", ip, digits, &length) != 2)
        return NULL;
    long port = strtol(digits, NULL, 10);
    if (port > UINT16_MAX || !parse_subnet(ip, address))
        return NULL;
    address->port = htons((uint16_t)port);
    return text + length;
}

static int find_in_list(const char *parameter, const char *list, const struct tcp_interface *interface,
                        bool *found)
{
    char *words = opal_strdup(list), *rest = words;
    int error = MPI_SUCCESS;
    *found = false;
    for (const char *word; !error && (word = strtok_r(rest, ", \t", &rest));) {
        struct tcp_address subnet;
        if (parse_subnet(word, &subnet))
            *found |= share_bits(&subnet, &interface->address, subnet.prefix);
        else if (strchr(word, '/'))
            error =
                OPAL_ERROR(MPI_ERR_ARG, "parameter %s has \"%.100s\", which is not a subnet like 10.1.0.0/16",
                           parameter, word);
        else
            *found |= strcmp(word, interface->name) == 0;
    }
    free(words);
    return error;
}

int tcp_addresses_to_offer(const struct tcp_host *host, const char *include, const char *exclude,
                           bool one_node, struct tcp_addresses *offered)
{
    *offered = (struct tcp_addresses){0};
    for (size_t i = 0; i < host->count; i++) {
        const struct tcp_interface *interface = &host->interfaces[i];
        bool included, excluded;
        OPAL_TRY(find_in_list("btl_tcp_if_include", include, interface, &included));
        OPAL_TRY(find_in_list("btl_tcp_if_exclude", exclude, interface, &excluded));
        if ((*include && !included) || excluded || !interface->running ||
            IN6_IS_ADDR_LINKLOCAL(&interface->address.ip))
            continue;
        if (is_loopback(&interface->address) && one_node) {
            *offered = (struct tcp_addresses){1, {interface->address}};
            break;
        }
        if (!is_loopback(&interface->address) && offered->count < TCP_MAX_ADDRESSES)
            offered->at[offered->count++] = interface->address;
    }
    if (offered->count)
        return MPI_SUCCESS;
    return OPAL_ERROR(MPI_ERR_OTHER,
                      "no running interface%s has an address that btl_tcp_if_include (\"%.200s\") and "
                      "btl_tcp_if_exclude (\"%.200s\") allow",
                      one_node ? "" : " other than loopback", include, exclude);
}

/* ---- What to try ---- */

enum prospect { ON_OWN_SUBNET, THROUGH_A_ROUTER, HOPELESS };

static enum prospect prospect_of(const struct tcp_host *host, const struct tcp_address *address,
                                 bool same_node)
{
    if (!same_node && is_loopback(address))
        return HOPELESS;
    enum prospect prospect = THROUGH_A_ROUTER;
    for (size_t i = 0; i < host->count; i++) {
        const struct tcp_address *own = &host->interfaces[i].address;
        /* Docker gives every host a bridge with the same address. Dialling it would reach this host. */
        if (!same_node && share_bits(own, address, ALL_BITS))
            return HOPELESS;
        if (host->interfaces[i].running && share_bits(own, address, own->prefix))
            prospect = ON_OWN_SUBNET;
    }
    return prospect;
}

int tcp_addresses_to_try(const struct tcp_host *host, const struct tcp_addresses *offered, bool same_node,
                         struct tcp_addresses *candidates)
{
    if (offered->count == 0 || offered->count > TCP_MAX_ADDRESSES)
        return OPAL_ERROR(MPI_ERR_OTHER, "the peer offers %u addresses", offered->count);
    *candidates = (struct tcp_addresses){0};
    for (enum prospect wanted = ON_OWN_SUBNET; wanted < HOPELESS; wanted++)
        for (uint32_t i = 0; i < offered->count; i++)
            if (prospect_of(host, &offered->at[i], same_node) == wanted)
                candidates->at[candidates->count++] = offered->at[i];
    if (candidates->count)
        return MPI_SUCCESS;
    char text[TCP_ADDRESS_TEXT];
    return OPAL_ERROR(MPI_ERR_OTHER, "the peer offers only addresses that this host has too, such as %s",
                      tcp_address_text(&offered->at[0], text));
}
