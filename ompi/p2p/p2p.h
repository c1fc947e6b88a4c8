/* What other chapters need of point-to-point communication. */
#pragma once

#include "ompi/comm/comm.h"

#include <limits.h>

enum { OMPI_TAG_UB = INT_MAX };

/* Waits for the messages in the buffer attached to `comm`, if there is one, and detaches it. */
void p2p_buffer_detach_comm(struct ompi_comm *comm);
/* The same for the buffers of a session and its communicators. That of the process belongs to session 0. */
void p2p_buffers_detach(uint32_t session);
