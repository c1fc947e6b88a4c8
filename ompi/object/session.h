/* Sessions. Groups and communicators name theirs by a number that is never reused, so they may outlive
 * it. The world model has the number 0. */
#pragma once

#include "ompi/object/comm.h"
#include "opal/list.h"

struct ompi_session {
    struct ompi_owner owner;
    struct opal_list link; /* among those that are open */
    uint32_t number;
    int thread_level;
    struct p2p_buffer *send_buffer;
    struct ompi_comm holder; /* of the error handler; it has no context */
};

/* `provided` is its level of thread support. */
struct ompi_session *ompi_session_new(struct ompi_errhandler *errhandler, int provided);
void ompi_session_destroy(struct ompi_session *session);

int ompi_session_get(MPI_Session handle, struct ompi_session **session);
/* NULL unless that session is open. */
struct ompi_session *ompi_session_numbered(uint32_t number);
