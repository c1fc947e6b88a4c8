/* A program that stops itself, as a debugger would. The process first writes its id to the file `stopped`.
 *
 *     pausing init              between dialling the launcher and greeting it
 *     pausing receive           rank 0, before the others' first messages to it
 *     pausing accept            after opening a port, whose name it writes to the file `port`
 *     pausing connect           between dialling that port and greeting it
 *
 * With "-running" after "accept" or "connect" it does not stop. "ignore" opens a port and never accepts. */
#include "test/support/check_mpi.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static atomic_bool stops_after_connect;

static void write_file(const char *name, const char *text)
{
    char draft[32];
    snprintf(draft, sizeof draft, "%s.new", name);
    FILE *file = fopen(draft, "w");
    CHECK(file && fputs(text, file) >= 0 && fclose(file) == 0 && rename(draft, name) == 0);
}

static void await_file(const char *name)
{
    while (access(name, F_OK) != 0)
        usleep(1000);
}

static void stop(void)
{
    char id[16];
    snprintf(id, sizeof id, "%d", (int)getpid());
    write_file("stopped", id);
    raise(SIGSTOP);
}

/* Takes the place of the C library's, also in Tern and PMIx. */
int connect(int socket, __CONST_SOCKADDR_ARG address, socklen_t length)
{
    int result = (int)syscall(SYS_connect, socket, address.__sockaddr__, length), error = errno;
    if (address.__sockaddr__->sa_family == AF_INET && atomic_exchange(&stops_after_connect, false))
        stop();
    errno = error;
    return result;
}

/* The others send once the file `go` exists. */
static void receive_from_all(void)
{
    int rank, size, value;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank > 0) {
        await_file("go");
        MPI_Send(&rank, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
        return;
    }
    stop();
    for (int source = 1; source < size; source++) {
        MPI_Recv(&value, 1, MPI_INT, source, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_EQUAL(value, source);
    }
}

static void meet_at_port(const char *mode)
{
    char port[MPI_MAX_PORT_NAME];
    bool stops = !strstr(mode, "-running");
    MPI_Comm other;
    if (strstr(mode, "connect")) {
        await_file("port");
        FILE *file = fopen("port", "r");
        CHECK(file && fgets(port, sizeof port, file) && fclose(file) == 0);
        stops_after_connect = stops;
        MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &other);
    } else {
        MPI_Open_port(MPI_INFO_NULL, port);
        write_file("port", port);
        if (strcmp(mode, "ignore") == 0) {
            await_file("go");
            return;
        }
        if (stops)
            stop();
        MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &other);
    }
    MPI_Barrier(other);
    MPI_Comm_disconnect(&other);
}

int main(int argc, char **argv)
{
    CHECK_EQUAL(argc, 2);
    bool in_init = strcmp(argv[1], "init") == 0;
    stops_after_connect = in_init;
    MPI_Init(NULL, NULL);
    if (strcmp(argv[1], "receive") == 0)
        receive_from_all();
    else if (!in_init)
        meet_at_port(argv[1]);
    return MPI_Finalize();
}
