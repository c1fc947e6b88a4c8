#!/bin/bash
# A call that waits for a file's nonblocking collectives is part of a deadlock report.
source "$TERN_SOURCE/test/support/check.sh"

build_program unmatched
report=$(timeout 60 mpirun -n 2 ./unmatched 2>&1) && fail "the job succeeded"
check_contains "$report" deadlock
check_contains "$report" MPI_File_close
