#!/bin/bash
# A rank that is stopped when another first sends to it is waited for beyond the time limit.
source "$TERN_SOURCE/test/labs/guest/programs/common.sh"
stopped=(-n 2 --mca btl_verbs_timeout 2 "$TERN_TEST_PROGRAMS/stopped.test" 8)

# With two rails the wait is for pairing them, and with one for the link.
mpirun "${stopped[@]}" &
mpirun --mca btl_verbs_if_include rxe0 "${stopped[@]}"
wait $!
