/* A process outside any job. It dials only loopback.
 *
 *     stranger raise-loopback
 *     stranger flood PORT COUNT          makes bad connections of several kinds, says so, and keeps them
 *     stranger greet PORT ROLE NAME      sends PMIx's greeting, and prints whether an answer came
 */
#include <arpa/inet.h>
#include <errno.h>
#include <net/if.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

struct greeting {
    uint32_t index, tag, size, padding;
    char body[512];
};
enum { HEADER_SIZE = 16 };

static void require(int condition, const char *action)
{
    if (!condition) {
        perror(action);
        _exit(EXIT_FAILURE);
    }
}

static int number(const char *text)
{
    return (int)strtol(text, NULL, 10);
}

static void raise_loopback(void)
{
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    require(ioctl(socket(AF_INET, SOCK_DGRAM, 0), SIOCSIFFLAGS, &request) == 0, "raising loopback");
}

static int dial(int port, int flags)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons((uint16_t)port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int caller = socket(AF_INET, SOCK_STREAM | flags, 0);
    require(connect(caller, (struct sockaddr *)&address, sizeof address) == 0 || errno == EINPROGRESS,
            "dialling");
    return caller;
}

static void flood(int port, int count)
{
    static const struct {
        uint32_t stated_size;
        size_t sent;
    } kinds[] = {
        {0, 0},                        /* silent */
        {100, 3},                      /* a part of the header */
        {100, HEADER_SIZE + 9},        /* a part of the body */
        {UINT32_MAX, HEADER_SIZE},     /* oversized */
        {100, sizeof(struct greeting)} /* whole, but garbage */
    };
    for (int i = 0; i < count; i++) {
        size_t kind = (size_t)i % (sizeof kinds / sizeof *kinds);
        struct greeting greeting = {.size = kinds[kind].stated_size};
        memset(greeting.body, i, sizeof greeting.body);
        send(dial(port, SOCK_NONBLOCK), &greeting, kinds[kind].sent, MSG_NOSIGNAL);
    }
    puts("dialled");
    fflush(stdout);
    pause();
}

static void add(struct greeting *greeting, const void *bytes, size_t size)
{
    require(greeting->size + size <= sizeof greeting->body, "making a greeting");
    memcpy(greeting->body + greeting->size, bytes, size);
    greeting->size += (uint32_t)size;
}

static void add_text(struct greeting *greeting, const char *text)
{
    add(greeting, text, strlen(text) + 1);
}

static void add_number(struct greeting *greeting, uint32_t value)
{
    add(greeting, &(uint32_t){htonl(value)}, sizeof value);
}

/* Role 0 is a client, and 4 a tool that brings its own name. The ids are true, and those of the job's owner.
 * It goes a byte at a time, as a slow caller's would. */
static void greet(int port, int role, const char *name)
{
    struct greeting greeting = {0};
    uint32_t ids[] = {geteuid(), getegid()};
    add_text(&greeting, "native");
    add_number(&greeting, sizeof ids);
    add(&greeting, ids, sizeof ids);
    add(&greeting, &(char){(char)role}, 1);
    for (int i = 0; role != 0 && i < 2; i++)
        add_number(&greeting, ids[i]);
    add_text(&greeting, name);
    add_number(&greeting, 0); /* the rank */
    add_text(&greeting, "4.2.0");
    add_text(&greeting, "v41");
    add(&greeting, &(char){1}, 1); /* the kind of buffers */
    add_text(&greeting, "hash");
    int caller = dial(port, 0);
    for (size_t i = 0; i < HEADER_SIZE + greeting.size; i++)
        send(caller, (char *)&greeting + i, 1, MSG_NOSIGNAL);
    uint32_t status;
    puts(recv(caller, &status, sizeof status, MSG_WAITALL) == sizeof status ? "answered" : "refused");
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "raise-loopback") == 0)
        raise_loopback();
    else if (argc == 4 && strcmp(argv[1], "flood") == 0)
        flood(number(argv[2]), number(argv[3]));
    else if (argc == 5 && strcmp(argv[1], "greet") == 0)
        greet(number(argv[2]), number(argv[3]), argv[4]);
    else
        return EXIT_FAILURE;
    return EXIT_SUCCESS;
}
