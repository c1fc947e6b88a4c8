#!/bin/bash
# Every workload passes its validation, and fails it when MPI delivers one wrong byte.
source "$TERN_SOURCE/test/support/check.sh"

quick=(-c -i 2 -x 1 -r 1 -W 4)
pairs=(latency latency_fresh bw bw_distinct bibw mbw_mr)
collectives=(allreduce iallreduce reduce bcast allgather alltoall)

passes() {
    mpirun -n "$1" tern_bench "${quick[@]}" "${@:2}" | grep -c ' Pass$'
}

check_equal "$(passes 2 -m 0:65536 "${pairs[@]}")" $((6 * 18))
check_equal "$(passes 2 matching:8 matching:13 vector halo struct)" 5
check_equal "$(passes 2 put:100 put_dynamic:100 fetch_add fetch_add_dynamic)" 4
check_equal "$(passes 2 many_{posted,waiting,requests,comms,blocks}:101)" 5
check_equal "$(passes 4 mbw_mr:100)" 1
for ranks in 1 3; do
    check_equal "$(passes $ranks -m 8:65536 "${collectives[@]}")" $((6 * 14))
    check_equal "$(passes $ranks file_write:24 file_read:4800)" 2
done

# The installed sources, with a profiling layer that spoils the data.
build_program corrupt "$TERN_PREFIX"/share/tern/bench/*.c
for workload in "${pairs[@]}" matching "${collectives[@]}" file_read; do
    check_fails "validation failed: $workload of 24 bytes left 1 wrong values on rank 1" \
        mpirun -n 2 ./corrupt "${quick[@]}" "$workload:24"
done
for workload in put:24 fetch_add; do
    check_fails "validation failed: ${workload%:*} of" mpirun -n 2 ./corrupt "${quick[@]}" "$workload"
done
check_fails "validation failed: file_write of 24 bytes left 1 wrong values on rank 1" \
    mpirun -n 2 -x CORRUPT_WRITES=1 ./corrupt "${quick[@]}" file_write:24
# Each datatype: a byte that travels, then one in a gap.
for case in vector:32 vector:8 halo:15 halo:16 struct:47 struct:32; do
    check_fails "validation failed: ${case%:*} of" \
        mpirun -n 2 -x CORRUPT_AT="${case#*:}" ./corrupt "${quick[@]}" "${case%:*}"
done
