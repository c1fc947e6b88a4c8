#!/bin/bash
# A random rank is killed at a random moment, start-up and finalize included. The job always ends with that
# cause, and leaves nothing behind. TERN_TEST_KILLS says how many times.
source "$TERN_SOURCE/test/tools/programs/common.sh"

build_program doomed
mkdir tmp
export TMPDIR=$PWD/tmp
RANDOM=1
transports=('self,sm' 'self,sm' 'self,tcp')

for ((kill = 0; kill < ${TERN_TEST_KILLS:-45}; kill++)); do
    victim=$((RANDOM % 3)) microseconds=$((RANDOM >> RANDOM % 8))
    echo "kill $kill: rank $victim, phase $((kill % 3)), after $microseconds us"
    check_ends 137 "mpirun: rank $victim was killed by signal 9 (Killed)" \
        mpirun -n 3 --mca btl "${transports[kill / 3 % 3]}" ./doomed "$victim" $((kill % 3)) "$microseconds"
    mapfile -t processes <out
    check_gone "${processes[@]}"
    check_equal "$(ls -A tmp)" ''
done
