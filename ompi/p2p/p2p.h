/* What other chapters need of point-to-point communication. */
#pragma once

#include "mca/pml/pml.h"
#include "ompi/object/comm.h"

#include <limits.h>

enum { OMPI_TAG_UB = INT_MAX };

/* As pml_recv_start, but an MTL can match it. The pattern's source is a rank of `sources`. */
OPAL_INLINE void p2p_recv_start(struct pml_request *receive, const struct ompi_group *sources,
                                struct pml_envelope pattern)
{
    if (OPAL_UNLIKELY(pml_mtl))
        pml_recv_start_beside_mtl(receive,
                                  pattern.source == MPI_ANY_SOURCE ? PML_ANY_PROC
                                                                   : ompi_group_proc(sources, pattern.source),
                                  pattern.context, pattern.source, pattern.tag);
    else
        pml_recv_start_apart(receive, pattern.context, pattern.source, pattern.tag);
}

/* Waits for the messages in the buffer attached to `comm`, if there is one, and detaches it. */
void p2p_buffer_detach_comm(struct ompi_comm *comm);
/* The same for the buffers of a session and its communicators. That of the process belongs to session 0. */
void p2p_buffers_detach(uint32_t session);
