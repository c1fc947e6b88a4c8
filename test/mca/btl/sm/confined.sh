#!/bin/bash
# Ranks share memory whatever closes /proc/PID/fd to them and whatever their limits on files. Where they cannot
# share any, they take tcp.
source "$TERN_SOURCE/test/support/check.sh"

build_program ptracer
mpirun -n 2 sh -c './ptracer; true' >tracers &
wait $!
check_equal "$(paste -sd, tracers)" "$!,$!"

build_program confined -no-pie
for who in all 0 2; do
    mpirun -n 3 ./confined sm $who no-descriptors
    mpirun -n 3 ./confined sm $who small-files
    mpirun -n 3 ./confined sm $who no-memfd
done
# Nobody waits for the address that such a rank will never publish.
export TERN_MCA_rte_timeout=3600
mpirun -n 3 ./confined tcp all no-memfd no-system-v
mpirun -n 3 ./confined tcp 0 no-memfd no-system-v
mpirun -n 3 ./confined tcp 2 no-memfd no-system-v

# Root may open the descriptors of any process.
unprivileged=()
((EUID)) || unprivileged=(setpriv --bounding-set -all)
mpirun -n 3 "${unprivileged[@]}" ./confined sm all undumpable no-descriptors
mpirun -n 3 "${unprivileged[@]}" ./confined sm 1 undumpable

isolate=(unshare --user --map-current-user --pid --fork --ipc --mount-proc)
"${isolate[@]}" true || skip "this user may not make namespaces"
mpirun -n 3 --mca pml_large_protocol direct "${isolate[@]}" ./confined sm all
mpirun -n 2 ./confined sm all : -n 1 "${isolate[@]}" ./confined sm all
