#!/bin/bash
# A deadlock that a larger budget would have avoided says so, and no other does.
source "$TERN_SOURCE/test/support/check.sh"
export TERN_MCA_hang_interval=20

build_program send_first
for btl in self,sm self,tcp; do
    check_fails "the receiver's pml_unexpected_budget is used up" \
        mpirun -n 2 --mca btl $btl --mca pml_unexpected_budget 256K ./send_first
    mpirun -n 2 --mca btl $btl --mca pml_unexpected_budget 2M ./send_first
done
report=$(mpirun -n 2 --mca pml_unexpected_budget 0 ./send_first synchronous 2>&1) && fail "there was no deadlock"
check_contains "$report" deadlock:
[[ $report != *pml_unexpected_budget* ]] || fail "the budget is blamed for a synchronous send: $report"
