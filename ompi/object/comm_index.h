/* Finds the communicator that a context belongs to, so that a deadlock report can name it. */
#pragma once

#include "ompi/object/comm.h"

/* A communicator is listed for as long as it has its context id. */
void ompi_comm_index_add(const struct ompi_comm *comm);
void ompi_comm_index_remove(const struct ompi_comm *comm);

/* These give NULL if the communicator has been freed. The first takes logarithmic time. The second looks at
 * every communicator, because a send carries the context that its receiver chose. */
const struct ompi_comm *ompi_comm_of_receive(uint32_t context);
const struct ompi_comm *ompi_comm_of_send(opal_proc to, uint32_t context);
