/* Ports, and the calls that connect groups which are already running. */
#include "ompi/api.h"
#include "ompi/dynamic/dynamic.h"
#include "ompi/dynamic/port.h"
#include "ompi/object/info.h"
#include "opal/param.h"
#include "opal/spawn.h"

#include <sys/socket.h>

OPAL_PARAM_INT(dynamic_connect_timeout, 60, 1, 1000000000,
               "Seconds that MPI_Comm_connect waits to be accepted");

static int swap_on_socket(struct ompi_meeting *meeting, struct convertor ours, struct convertor theirs)
{
    return ompi_socket_swap(meeting->socket, ours.base, ours.size, theirs.base, theirs.size);
}

int ompi_dynamic_meet(MPI_Comm comm, int root, struct ompi_meeting *meeting, const char *result_argument,
                      MPI_Comm *result)
{
    struct ompi_comm *local, *created;
    OPAL_TRY(ompi_comm_clear_result(result_argument, result));
    OPAL_TRY(ompi_intracomm_get("comm", comm, &local));
    OPAL_TRY(ompi_check_rank("root", root, local->local.group->size));
    meeting->leader_argument = "root";
    meeting->swap = swap_on_socket;
    OPAL_TRY(ompi_meet(local, root, meeting, &created));
    *result = created->handle;
    return MPI_SUCCESS;
}

/* ---- Ports ---- */

static int open_port(MPI_Info info, char *name)
{
    OPAL_TRY(ompi_info_get_hints("info", info, &(struct ompi_info *){NULL}));
    OPAL_TRY(ompi_check_pointer("port_name", name));
    return ompi_port_open(name);
}

OMPI_API(Open_port, MPI_Info info, char *port_name)
{
    return OMPI_CALL(MPI_COMM_SELF, open_port(info, port_name));
}

static int close_port(const char *name)
{
    OPAL_TRY(ompi_check_text("port_name", name, MPI_MAX_PORT_NAME, MPI_ERR_PORT));
    return ompi_port_close(name);
}

OMPI_API(Close_port, const char *port_name)
{
    return OMPI_CALL(MPI_COMM_SELF, close_port(port_name));
}

struct at_port {
    struct ompi_meeting meeting;
    const char *name;
    MPI_Info info;
};

static int check_port(const struct at_port *port, struct ompi_info **info)
{
    OPAL_TRY(ompi_check_text("port_name", port->name, MPI_MAX_PORT_NAME, MPI_ERR_PORT));
    return ompi_info_get_hints("info", port->info, info);
}

static int accept_caller(struct ompi_meeting *meeting, struct ompi_comm *local)
{
    (void)local;
    const struct at_port *port = (struct at_port *)meeting;
    OPAL_TRY(check_port(port, &(struct ompi_info *){NULL}));
    return ompi_port_accept(port->name, NULL, NULL, &meeting->socket);
}

OMPI_API(Comm_accept, const char *port_name, MPI_Info info, int root, MPI_Comm comm, MPI_Comm *newcomm)
{
    struct at_port port = {{.open = accept_caller}, port_name, info};
    return OMPI_CALL(comm, ompi_dynamic_meet(comm, root, &port.meeting, "newcomm", newcomm));
}

static int call_port(struct ompi_meeting *meeting, struct ompi_comm *local)
{
    (void)local;
    const struct at_port *port = (struct at_port *)meeting;
    struct ompi_info *info;
    OPAL_TRY(check_port(port, &info));
    const char *text = ompi_info_lookup(info, "timeout");
    char *end = NULL;
    double seconds = text ? strtod(text, &end) : dynamic_connect_timeout;
    if (text && (*end || !(seconds > 0)))
        return OPAL_ERROR(MPI_ERR_INFO_VALUE,
                          "timeout is \"%.40s\", but must be a positive number of seconds", text);
    return ompi_port_dial(port->name, (struct ompi_port_timeout){seconds, .is_strict = text != NULL},
                          &meeting->socket);
}

OMPI_API(Comm_connect, const char *port_name, MPI_Info info, int root, MPI_Comm comm, MPI_Comm *newcomm)
{
    struct at_port port = {{.open = call_port}, port_name, info};
    return OMPI_CALL(comm, ompi_dynamic_meet(comm, root, &port.meeting, "newcomm", newcomm));
}

/* ---- Parents ---- */

int ompi_dynamic_meet_parents(void)
{
    struct at_port port = {{.open = call_port}, getenv(OPAL_PARENT_VARIABLE), MPI_INFO_NULL};
    if (!port.name)
        return MPI_SUCCESS;
    MPI_Comm parent;
    int error = ompi_dynamic_meet(MPI_COMM_WORLD, 0, &port.meeting, "parent", &parent);
    unsetenv(OPAL_PARENT_VARIABLE); /* a job that this one starts by other means has no parents */
    if (error)
        return OPAL_ERROR(error, "cannot reach the job that spawned this one: %s", opal_error_text());
    ompi_comm_parent = ompi_comm_find(parent);
    ompi_comm_parent->name = opal_strdup("MPI_COMM_PARENT");
    return MPI_SUCCESS;
}

static int get_parent(MPI_Comm *parent)
{
    OPAL_TRY(ompi_check_pointer("parent", parent));
    *parent = ompi_comm_handle(ompi_comm_parent);
    return MPI_SUCCESS;
}

OMPI_API(Comm_get_parent, MPI_Comm *parent)
{
    return OMPI_CALL(MPI_COMM_SELF, get_parent(parent));
}

/* ---- Joining. The user's socket carries the two names, then the first process's port, then whether the
 * second has reached it. ---- */

struct joining {
    struct ompi_meeting meeting;
    int fd;
};

static int check_caller_tries(void *fd)
{
    char reached = false;
    if (recv(*(int *)fd, &reached, 1, MSG_PEEK | MSG_DONTWAIT) >= 0 && !reached)
        return OPAL_ERROR(MPI_ERR_PORT, "the other process cannot reach this one");
    return MPI_SUCCESS;
}

static int join_as_host(struct joining *joining)
{
    char name[OMPI_PORT_NAME] = "";
    int opening = ompi_port_open(name);
    int error = ompi_socket_swap(joining->fd, name, sizeof name, NULL, 0);
    if (!opening && !error)
        error = ompi_port_accept(name, check_caller_tries, &joining->fd, &joining->meeting.socket);
    if (!opening)
        ompi_port_close(name);
    OPAL_TRY(ompi_socket_swap(joining->fd, NULL, 0, &(char){0}, 1));
    return opening ? opening : error;
}

static int join_as_caller(struct joining *joining)
{
    char name[OMPI_PORT_NAME + 1] = "";
    OPAL_TRY(ompi_socket_swap(joining->fd, NULL, 0, name, OMPI_PORT_NAME));
    int error = ompi_port_dial(name, (struct ompi_port_timeout){.seconds = dynamic_connect_timeout},
                               &joining->meeting.socket);
    OPAL_TRY(ompi_socket_swap(joining->fd, &(char){!error}, 1, NULL, 0));
    return error;
}

static int find_partner(struct ompi_meeting *meeting, struct ompi_comm *local)
{
    (void)local;
    struct joining *joining = (struct joining *)meeting;
    int type = 0;
    if (getsockopt(joining->fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) != 0 ||
        type != SOCK_STREAM)
        return OPAL_ERROR(MPI_ERR_ARG, "fd is %d, which is not a stream socket", joining->fd);
    struct {
        char sign[8];
        struct opal_name name;
    } ours = {"joining", opal_proc_name(opal_job.rank)}, theirs;
    OPAL_TRY(ompi_socket_swap(joining->fd, &ours, sizeof ours, &theirs, sizeof theirs));
    if (memcmp(ours.sign, theirs.sign, sizeof ours.sign) != 0 || memcmp(&ours, &theirs, sizeof ours) == 0)
        return OPAL_ERROR(MPI_ERR_OTHER,
                          "the other end of fd is not another process in Tern's MPI_Comm_join");
    return opal_name_precedes(ours.name, theirs.name) ? join_as_host(joining) : join_as_caller(joining);
}

OMPI_API(Comm_join, int fd, MPI_Comm *intercomm)
{
    struct joining joining = {{.open = find_partner}, fd};
    return OMPI_CALL(MPI_COMM_SELF,
                     ompi_dynamic_meet(MPI_COMM_SELF, 0, &joining.meeting, "intercomm", intercomm));
}
