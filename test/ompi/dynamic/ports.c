/* Ports, service names and joining, between the ranks of one job. */
// run: -n 2 --host localhost
// run: -n 5 --host localhost
#include "test/ompi/dynamic/across.h"

#include <arpa/inet.h>
#include <unistd.h>

#define NONE MPI_INFO_NULL

static int rank, size;
static char port[MPI_MAX_PORT_NAME];

static struct sockaddr_in on_loopback(long number)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons((uint16_t)number), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

static int call(long number)
{
    struct sockaddr_in address = on_loopback(number);
    int caller = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(connect(caller, (struct sockaddr *)&address, sizeof address) == 0);
    return caller;
}

static void check_names(void)
{
    static char long_name[300];
    char found[MPI_MAX_PORT_NAME];
    if (rank == 0) {
        MPI_Open_port(NONE, port);
        CHECK(strstr(port, "/127.0.0.1:") && !strchr(port, ','));
        CHECK_EQUAL(MPI_Publish_name("a service", NONE, port), MPI_SUCCESS);
    }
    MPI_Bcast(port, sizeof port, MPI_CHAR, 0, MPI_COMM_WORLD);
    CHECK_EQUAL(MPI_Lookup_name("a service", NONE, found), MPI_SUCCESS);
    CHECK(strcmp(found, port) == 0);
    CHECK_ERROR(MPI_Publish_name("a service", NONE, "other"), MPI_ERR_SERVICE, "already published");
    CHECK_ERROR(MPI_Unpublish_name("a service", NONE, "other"), MPI_ERR_SERVICE, "with another port");
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        CHECK_EQUAL(MPI_Unpublish_name("a service", NONE, port), MPI_SUCCESS);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_ERROR(MPI_Lookup_name("a service", NONE, found), MPI_ERR_NAME, "\"a service\" is not published");
    CHECK_ERROR(MPI_Unpublish_name("a service", NONE, port), MPI_ERR_SERVICE, "is not published");
    memset(long_name, 'n', sizeof long_name - 1);
    CHECK_ERROR(MPI_Publish_name(long_name, NONE, port), MPI_ERR_SERVICE, "longer than 255");
    CHECK_ERROR(MPI_Publish_name("a service", NONE, NULL), MPI_ERR_PORT, "port_name is NULL");
    CHECK_ERROR(MPI_Lookup_name("", NONE, found), MPI_ERR_NAME, "service_name is empty");
}

static int connect_within(const char *name, const char *seconds, MPI_Comm comm)
{
    MPI_Info info;
    MPI_Comm inter;
    MPI_Info_create(&info);
    MPI_Info_set(info, "timeout", seconds);
    int error = MPI_Comm_connect(name, info, 0, comm, &inter);
    CHECK(inter == MPI_COMM_NULL);
    MPI_Info_free(&info);
    return error;
}

/* Ahead of the real caller there wait one that has given up, a silent one, and one with the wrong secret. */
static void check_connecting(void)
{
    MPI_Comm half, inter;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, 0, &half);
    CHECK_ERROR(connect_within(port, "0.05", MPI_COMM_WORLD), MPI_ERR_PORT, "within 0.05 s");
    if (rank % 2) {
        int silent = call(strtol(strrchr(port, ':') + 1, NULL, 10));
        char forged[MPI_MAX_PORT_NAME], *digit = forged + strlen("tern://");
        memcpy(forged, port, sizeof forged);
        *digit = *digit == '0' ? '1' : '0';
        CHECK_ERROR(connect_within(forged, "60", half), MPI_ERR_PORT, "is not its name");
        CHECK_EQUAL(MPI_Comm_connect(port, NONE, size / 2 - 1, half, &inter), MPI_SUCCESS);
        close(silent);
    } else {
        CHECK_EQUAL(MPI_Comm_accept(rank ? NULL : port, NONE, 0, half, &inter), MPI_SUCCESS);
    }
    check_across(inter, (size + rank % 2) / 2);
    CHECK_EQUAL(MPI_Comm_disconnect(&inter), MPI_SUCCESS);
    MPI_Comm_free(&half);
}

static void check_bad_ports(void)
{
    static const char *const garbled[] = {"", "myhost:27", "tern://",
                                          "tern://00000000000000000000000000000000@h/",
                                          "tern://00000000000000000000000000000000@h/127.0.0.1:99999"};
    MPI_Comm world = MPI_COMM_WORLD, inter;
    for (size_t i = 0; i < sizeof garbled / sizeof *garbled; i++)
        CHECK_ERROR(connect_within(garbled[i], "1", world), MPI_ERR_PORT, "did not come from MPI_Open_port");
    CHECK_ERROR(connect_within(port, "soon", world), MPI_ERR_INFO_VALUE, "timeout is \"soon\"");
    CHECK_ERROR(MPI_Comm_accept(port, NONE, 1, world, &inter), MPI_ERR_PORT, "that this process has open");
    CHECK_ERROR(MPI_Open_port(NONE, NULL), MPI_ERR_ARG, "port_name is NULL");
    if (rank == 0)
        CHECK_EQUAL(MPI_Close_port(port), MPI_SUCCESS);
    CHECK_ERROR(MPI_Close_port(port), MPI_ERR_PORT, "that this process has open");
    CHECK_ERROR(connect_within(port, "60", world), MPI_ERR_PORT, "is closed");
}

/* The socket must be left as it was found. */
static void check_joining(void)
{
    struct sockaddr_in address = on_loopback(0);
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(bind(listener, (struct sockaddr *)&address, sizeof address) == 0 && listen(listener, 1) == 0);
    CHECK(getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0);
    MPI_Bcast(&address, sizeof address, MPI_BYTE, 0, MPI_COMM_WORLD);
    MPI_Comm inter;
    CHECK_ERROR(MPI_Comm_join(-1, &inter), MPI_ERR_ARG, "fd is -1");
    if (rank < 2) {
        int line = rank ? call(ntohs(address.sin_port)) : accept(listener, NULL, NULL);
        char byte;
        CHECK_EQUAL(MPI_Comm_join(line, &inter), MPI_SUCCESS);
        CHECK(write(line, "!", 1) == 1 && read(line, &byte, 1) == 1 && byte == '!');
        check_across(inter, 1);
        MPI_Comm_disconnect(&inter);
        if (rank == 0)
            CHECK_ERROR(MPI_Comm_join(line, &inter), MPI_ERR_OTHER, "lost the connection");
        close(line);
    }
    close(listener);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    check_names();
    check_connecting();
    check_bad_ports();
    check_joining();
    return MPI_Finalize();
}
