/* The wording of what a rank waits for, whether mpirun prints it or the rank itself. */
#include "opal/hang.h"

#include "opal/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ADDR2LINE_PATIENCE_MS = 10000, MOST_RANGES = 8 };

/* Reads what a command prints at once. `output` stays as it is if there is nothing in time. */
static void read_command(char *const argv[], char *output, size_t size)
{
    int ends[2];
    if (OPAL_ABOVE_STDIO(pipe2(ends, O_CLOEXEC)) != 0)
        return;
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    pid_t child;
    int error = posix_spawnp(&child, argv[0], &files, NULL, argv, (char *[]){NULL});
    posix_spawn_file_actions_destroy(&files);
    close(ends[1]);
    if (!error) {
        if (poll(&(struct pollfd){.fd = ends[0], .events = POLLIN}, 1, ADDR2LINE_PATIENCE_MS) > 0) {
            ssize_t length = read(ends[0], output, size - 1);
            output[OPAL_MAX(length, 0)] = '\0';
        } else {
            kill(child, SIGKILL);
        }
        while (waitpid(child, NULL, 0) < 0 && errno == EINTR)
            continue;
    }
    close(ends[0]);
}

char *opal_hang_site_text(const struct opal_hang_site *site)
{
    if (!*site->module)
        return opal_strdup("an unknown place");
    char address[24], line[512] = "";
    snprintf(address, sizeof address, "%#" PRIx64, site->address);
    read_command((char *[]){"addr2line", "--basenames", "-e", (char *)site->module, address, NULL}, line,
                 sizeof line);
    const char *colon = strrchr(line, ':');
    long number = colon ? strtol(colon + 1, NULL, 10) : 0;
    return number > 0 ? opal_format("%.*s:%ld", (int)(colon - line), line, number)
                      : opal_format("%s+%s", basename(site->module), address);
}

static void print_peer(FILE *out, int peer, bool relative)
{
    if (!relative)
        fprintf(out, "rank %d", peer);
    else if (abs(peer) <= 1)
        fputs(peer == 0 ? "itself" : peer > 0 ? "the next rank" : "the previous rank", out);
    else
        fprintf(out, "its rank %c %d", peer > 0 ? '+' : '-', abs(peer));
}

void opal_hang_print(FILE *out, const struct opal_hang_wait *wait, const char *site, int indent,
                     unsigned relative)
{
    fprintf(out, "%s at %s%s", wait->call, site, *wait->text ? ", " : "");
    uint32_t peer = 0;
    for (const char *next = wait->text; *next; next++) {
        if (*next == '\n') {
            fprintf(out, "\n%*s", indent, "");
        } else if (*next != OPAL_HANG_PEER) {
            fputc(*next, out);
        } else if (peer < wait->peer_count) {
            print_peer(out, wait->peers[peer], relative >> peer & 1);
            peer++;
        }
    }
}

int opal_print_ranks(FILE *out, const int *ranks, int count)
{
    int length = fprintf(out, count == 1 ? "rank " : "ranks ");
    for (int first = 0, last, ranges = 0; first < count; first = last + 1) {
        if (ranges++ == MOST_RANGES)
            return length + fprintf(out, " and %d more", count - first);
        for (last = first; last + 1 < count && ranks[last + 1] == ranks[last] + 1;)
            last++;
        length += fprintf(out, "%s%d", first ? "," : "", ranks[first]);
        if (last > first)
            length += fprintf(out, "-%d", ranks[last]);
    }
    return length;
}
