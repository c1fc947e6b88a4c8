/* How two groups become an intercommunicator. Their leaders need only some way to swap bytes. */
#pragma once

#include "ompi/comm/create.h"

/* A caller embeds this in its own state. Only the leader calls the two functions. */
struct ompi_meeting {
    const char *leader_argument; /* the standard's name */
    /* Checks the arguments that matter only at the leader, and finds the other leader. */
    int (*open)(struct ompi_meeting *meeting, struct ompi_comm *local);
    int (*swap)(struct ompi_meeting *meeting, struct convertor ours, struct convertor theirs);
    int socket; /* -1, unless `open` connects one to the other leader; ompi_meet takes it over */
};

/* Collective over `local`. A failure of the leader is that of all. */
int ompi_meet(struct ompi_comm *local, int leader, struct ompi_meeting *meeting, struct ompi_comm **created);

/* A meeting of two members of a communicator. */
struct ompi_peer_meeting {
    struct ompi_meeting base;
    struct ompi_comm *comm;
    int remote_leader, tag;
};
int ompi_peer_meeting_swap(struct ompi_meeting *meeting, struct convertor ours, struct convertor theirs);
