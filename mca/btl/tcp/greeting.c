/* Making, reading and comparing greetings. */
#include "mca/btl/tcp/greeting.h"

#include <errno.h>

static uint64_t rotate(uint64_t word, int bits)
{
    return word << bits | word >> (64 - bits);
}

static void mix(uint64_t v[4], int rounds)
{
    while (rounds--) {
        v[0] += v[1];
        v[2] += v[3];
        v[1] = rotate(v[1], 13) ^ v[0];
        v[3] = rotate(v[3], 16) ^ v[2];
        v[0] = rotate(v[0], 32) + v[3];
        v[2] += v[1];
        v[1] = rotate(v[1], 17) ^ v[2];
        v[3] = rotate(v[3], 21) ^ v[0];
        v[2] = rotate(v[2], 32);
    }
}

uint64_t tcp_keyed_hash(const struct tcp_secret *secret, const uint64_t *words, size_t count)
{
    const uint64_t *key = secret->words;
    uint64_t v[4] = {key[0] ^ 0x736f6d6570736575, key[1] ^ 0x646f72616e646f6d, key[0] ^ 0x6c7967656e657261,
                     key[1] ^ 0x7465646279746573};
    for (size_t i = 0; i <= count; i++) {
        uint64_t word = i < count ? words[i] : (uint64_t)(count * sizeof *words) << 56;
        v[3] ^= word;
        mix(v, 2);
        v[0] ^= word;
    }
    v[2] ^= 0xff;
    mix(v, 4);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}

struct tcp_greeting tcp_greeting_make(enum tcp_role role, const struct tcp_greeting *about,
                                      const struct tcp_secret *secret, const struct tcp_address *dialled)
{
    struct tcp_greeting greeting = *about;
    greeting.role = role;
    greeting.version = TCP_WIRE_VERSION;
    uint64_t words[7] = {dialled->port};
    memcpy(&words[1], &dialled->ip, sizeof dialled->ip);
    memcpy(&words[3], &greeting, offsetof(struct tcp_greeting, proof));
    greeting.proof = tcp_keyed_hash(secret, words, OPAL_COUNT_OF(words));
    return greeting;
}

int tcp_greeting_read(int socket, struct tcp_greeting *greeting, size_t *size)
{
    ssize_t more = recv(socket, (char *)greeting + *size, sizeof *greeting - *size, 0);
    if (more <= 0)
        return more ? errno : ECONNRESET;
    *size += (size_t)more;
    return *size == sizeof *greeting ? 0 : EAGAIN;
}

bool tcp_greetings_equal(const struct tcp_greeting *a, const struct tcp_greeting *b)
{
    unsigned difference = 0;
    for (size_t i = 0; i < sizeof *a; i++)
        difference |= ((const uint8_t *)a)[i] ^ ((const uint8_t *)b)[i];
    return difference == 0;
}
