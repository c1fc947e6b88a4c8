#!/bin/bash
# Ranks that wait for a device are not deadlocked. Only the stand-in can be made to stall.
source "$TERN_SOURCE/test/cuda/programs/driver.sh"
source "$TERN_SOURCE/test/ompi/hang/programs/common.sh"

[[ $(nm -D "$TERN_TEST_LIBCUDA") == *stand_in_stall* ]] || skip "a real driver does not stall on request"
build_program stalled "${cuda[@]}"
build_deadlock
for rank in 0 1; do start $rank mpirun -n 2 ./stalled $rank; done
for rank in 0 1; do await test -e $rank.ready; done
outlast_a_deadlock
touch go
check_unharmed 0 1
