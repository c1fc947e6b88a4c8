/* Service names. A launcher keeps them for all its jobs. Tern's own keeps them in a table that it shares
 * with each further mpirun, and so does a process that has no launcher. */
#pragma once

#include "opal/error.h"

enum { OPAL_SERVICE_NAME = 256 }; /* a size, with the terminator */

/* The strings fit, and `service` is not empty. These go to the launcher if there is one, with the lock
 * dropped. A name that is taken is an MPI_ERR_SERVICE, and one that is not known an MPI_ERR_NAME. */
int opal_names_publish(const char *service, const char *port);
int opal_names_look_up(const char *service, char port[MPI_MAX_PORT_NAME]);
int opal_names_withdraw(const char *service);

/* The table's descriptor. The table is made on first use, unless one has been adopted. */
int opal_names_file(int *file);
void opal_names_adopt(int file);
