/* The choice of addresses, on a made-up host. Nothing here opens a socket. */
#include "mca/btl/tcp/address.h"
#include "opal/error.h"
#include "test/support/check_unit.h"

#include <arpa/inet.h>
#include <stdio.h>

static struct tcp_address address_of(const char *ip, int prefix)
{
    char mapped[64];
    bool v6 = strchr(ip, ':');
    snprintf(mapped, sizeof mapped, "%s%s", v6 ? "" : "::ffff:", ip);
    struct tcp_address address = {.prefix = (uint16_t)(v6 ? prefix : 96 + prefix)};
    ck_assert_int_eq(inet_pton(AF_INET6, mapped, &address.ip), 1);
    return address;
}

static const struct tcp_host *example_host(void)
{
    static struct tcp_interface interfaces[7];
    static const struct tcp_host host = {OPAL_COUNT_OF(interfaces), interfaces};
    interfaces[0] = (struct tcp_interface){"eth0", address_of("10.1.2.3", 20), true};
    interfaces[1] = (struct tcp_interface){"lo", address_of("127.0.0.1", 8), true};
    interfaces[2] = (struct tcp_interface){"docker0", address_of("172.17.0.1", 16), true};
    interfaces[3] = (struct tcp_interface){"unplugged", address_of("192.168.9.1", 24), false};
    interfaces[4] = (struct tcp_interface){"lo", address_of("::1", 128), true};
    interfaces[5] = (struct tcp_interface){"eth0", address_of("fd00::3", 64), true};
    interfaces[6] = (struct tcp_interface){"eth0", address_of("fe80::3", 64), true};
    return &host;
}

/* The addresses, or the failure. */
static const char *outcome(int error, const struct tcp_addresses *addresses)
{
    static char all[1024];
    char text[TCP_ADDRESS_TEXT];
    all[0] = '\0';
    for (uint32_t i = 0; !error && i < addresses->count; i++)
        snprintf(all + strlen(all), sizeof all - strlen(all), "%s%s", i ? " " : "",
                 tcp_address_text(&addresses->at[i], text));
    return error ? opal_error_text() : all;
}

START_TEST(lists_choose_what_is_offered)
{
    static const struct {
        const char *include, *exclude;
        bool one_node;
        const char *expected;
    } rows[] = {
        {"", "", false, "10.1.2.3:0 172.17.0.1:0 [fd00::3]:0"},
        {"", "", true, "127.0.0.1:0"},
        {"::1", "", true, "[::1]:0"},
        {"", "lo,docker0", true, "10.1.2.3:0 [fd00::3]:0"},
        {"eth0", "fd00::/8", false, "10.1.2.3:0"},
        {"ib0, 10.1.0.0/22", "", false, "10.1.2.3:0"},
        {"", "10.1.0.0/23,eth", false, "10.1.2.3:0 172.17.0.1:0 [fd00::3]:0"},
        {"::/0", "", false, "[fd00::3]:0"},
        {"0.0.0.0/0", "172.17.0.1", false, "10.1.2.3:0"},
        {"lo,unplugged", "", false,
         "no running interface other than loopback has an address that btl_tcp_if_include (\"lo,unplugged\") "
         "and btl_tcp_if_exclude (\"\") allow"},
        {"10.0.0.0/33", "", true,
         "parameter btl_tcp_if_include has \"10.0.0.0/33\", which is not a subnet like 10.1.0.0/16"},
        {"", "10.0/8", true,
         "parameter btl_tcp_if_exclude has \"10.0/8\", which is not a subnet like 10.1.0.0/16"},
        {"", "::/", true, "parameter btl_tcp_if_exclude has \"::/\", which is not a subnet like 10.1.0.0/16"},
    };
    for (size_t i = 0; i < OPAL_COUNT_OF(rows); i++) {
        struct tcp_addresses offered;
        int error = tcp_addresses_to_offer(example_host(), rows[i].include, rows[i].exclude, rows[i].one_node,
                                           &offered);
        ck_assert_str_eq(outcome(error, &offered), rows[i].expected);
    }
}
END_TEST

static const char *tried(const struct tcp_addresses *offered, bool same_node)
{
    struct tcp_addresses candidates;
    return outcome(tcp_addresses_to_try(example_host(), offered, same_node, &candidates), &candidates);
}

START_TEST(own_addresses_are_never_tried_for_another_node)
{
    struct tcp_addresses offered = {6,
                                    {address_of("172.17.0.1", 16), address_of("127.0.0.2", 8),
                                     address_of("192.168.9.1", 24), address_of("10.1.16.1", 20),
                                     address_of("10.1.15.1", 20), address_of("fd00::4", 64)}};
    ck_assert_str_eq(tried(&offered, false), "10.1.15.1:0 [fd00::4]:0 10.1.16.1:0");
    offered.count = 2;
    ck_assert_str_eq(tried(&offered, true), "172.17.0.1:0 127.0.0.2:0");
    ck_assert_str_eq(tried(&offered, false),
                     "the peer offers only addresses that this host has too, such as 172.17.0.1:0");
    offered.count = TCP_MAX_ADDRESSES + 1;
    ck_assert_str_eq(tried(&offered, true), "the peer offers 17 addresses");
}
END_TEST

UNIT_MAIN(lists_choose_what_is_offered, own_addresses_are_never_tried_for_another_node)
