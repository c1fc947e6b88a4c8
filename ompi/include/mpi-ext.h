/* Programs written for Open MPI include this to find extensions. Tern declares its own in mpi.h. */
#include "mpi.h"
