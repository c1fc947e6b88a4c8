#!/bin/bash
# The transport's own thread does not hide a deadlock.
source "$TERN_SOURCE/test/labs/guest/programs/common.sh"

check_fails 'cycle: rank 0 -> 1 -> 0' timeout 60 mpirun -n 2 "$TERN_TEST_PROGRAMS/deadlock.test"
