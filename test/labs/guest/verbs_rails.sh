#!/bin/bash
# Two rails, the registration cache and remote access, on Soft-RoCE as it is.
source "$TERN_SOURCE/test/labs/guest/programs/common.sh"

mpirun -n 2 "$cases" one_sided even strided cached read_only forks

# Root ignores the locked-memory limit while it has this capability.
output=$(ulimit -l 4096 && setpriv --bounding-set -ipc_lock mpirun -n 2 "$cases" low_limit 2>&1) || fail "$output"
check_equal "$(grep -c 'rank 0: cannot register .* limit of 4096 KiB.*raise the limit with ulimit -l' <<<"$output")" 1

# wire OWN FAR NETWORK: two more devices, on the ends of a cable.
wire() {
    ip -batch - <<<"link add $1 mtu 9000 type veth peer name $2 mtu 9000
        addr add $3.1/24 dev $1
        addr add $3.2/24 dev $2
        link set $1 up
        link set $2 up"
    local end
    for end in "$1" "$2"; do
        echo 1 >"/proc/sys/net/ipv4/conf/$end/accept_local"
        rdma link add "$end" type rxe netdev "$end"
    done
}
trap 'ip link del own0; ip link del own1' EXIT
wire own0 far1 10.78.0
wire own1 far0 10.78.1
mpirun -n 6 --mca coll_allgather_algorithm direct --mca btl_verbs_stripe_from 1M "$TERN_TEST_PROGRAMS/allgather.test"
