#!/bin/bash
# How tcp chooses among a host's networks.
source "$TERN_SOURCE/test/labs/programs/common.sh"

# The bytes that h2 has received on an interface.
received() {
    on h2 sed -n "s/^ *$1: *\([0-9]*\).*/\1/p" /proc/net/dev
}

# check_carrier INTERFACE OPTION...: ./routes sends its megabyte over that interface.
check_carrier() {
    local before
    before=$(received "$1")
    check_equal "$(hosts_of mpirun --host h1,h2 "${@:2}")" 'h1 h2'
    (($(received "$1") - before > 1000000)) || fail "$1 did not carry the data with: ${*:2}"
}

is_up() {
    [[ $(ip link show "$1") == *"state UP"* && $(on h2 ip link show "$1") == *"state UP"* ]]
}

with_dead_end() {
    check_equal "$(hosts_of mpirun --host h1:2,h2:2)" 'h1 h1 h2 h2'
    check_fails 'only addresses that this host has too, such as 172.17.0.1' \
        mpirun --host h1,h2 --mca btl_tcp_if_include docker0 ./routes

    ip link add eth1 up type veth peer name eth1 netns "$(</run/lab/pids/h2)"
    ip address add 10.78.0.1/24 dev eth1
    on h2 ip address add 10.78.0.2/24 dev eth1
    on h2 ip link set eth1 up
    await is_up eth1
    check_carrier eth0 --mca btl_tcp_if_include eth0
    check_carrier eth1 --mca btl_tcp_if_include eth1
    check_carrier eth0 --mca btl_tcp_if_include 10.77.0.0/24
    check_carrier eth1 --mca btl_tcp_if_include docker0,10.78.0.0/16
    check_carrier eth1 --mca btl_tcp_if_exclude eth0
    check_carrier eth0 --mca btl_tcp_if_exclude 10.78.0.0/24
    check_fails 'no running interface' mpirun --host h1,h2 --mca btl_tcp_if_include eth9 ./routes
}

with_ipv6_only() {
    check_equal "$(on h2 ip -4 -brief address show eth0)" ''
    check_equal "$(hosts_of srun --mpi=pmix -N2 -n4 --overcommit)" 'h1 h1 h2 h2'
    salloc --quiet --nodes 2 bash "$0" by_ipv6_subnet
}

by_ipv6_subnet() {
    check_carrier eth0 --mca btl_tcp_if_include fd00:7e::/64
}

enter_lab "$@"
build_program routes
in_lab --dead-end -- with_dead_end
in_lab --ipv6 --slurm -- with_ipv6_only
