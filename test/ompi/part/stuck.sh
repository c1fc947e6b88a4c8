#!/bin/bash
# The deadlock report names what a partitioned request lacks.
source "$TERN_SOURCE/test/support/check.sh"

build_program stuck
check_fails "waiting for its own MPI_Pready in a send to rank 1" mpirun -n 2 --mca hang_interval 50 ./stuck
check_fails "waiting for an MPI_Psend_init by rank 0" mpirun -n 2 --mca hang_interval 50 ./stuck tags
