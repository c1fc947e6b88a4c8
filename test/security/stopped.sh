#!/bin/bash
# A process that is stopped is waited for beyond every time limit, also while strangers crowd its port.
source "$TERN_SOURCE/test/security/programs/common.sh"
export TERN_MCA_btl=self,tcp TERN_MCA_btl_tcp_timeout=1 TERN_MCA_dynamic_connect_timeout=1

outstay_the_limits() {
    touch go
    sleep 3
    kill -CONT "$(<stopped)"
}

first_message() {
    mpirun -n 2 ./pausing receive &
    await_stop stopped
    outstay_the_limits
    check_job_status 0 $!
}

# Its kernel does not even complete the connections.
first_message_to_a_full_queue() {
    mpirun -n 3 ./pausing receive &
    local job=$!
    await_stop stopped
    flood "$(listening_port "$(<stopped)")" $((queue_length + 50))
    outstay_the_limits
    check_job_status 0 "$job"
}

acceptor() {
    ./pausing accept &
    local job=$!
    await_stop stopped
    ./pausing connect-running &
    outstay_the_limits
    check_job_status 0 $!
    check_job_status 0 "$job"
}

# The flood pushes its connection out, and its own time limit passes meanwhile.
dialler() {
    ./pausing accept-running &
    local job=$!
    ./pausing connect &
    local caller=$!
    await_stop stopped
    flood "$(listening_port "$job")" 190
    outstay_the_limits
    check_job_status 0 "$caller"
    check_job_status 0 "$job"
}

one_that_runs_is_given_up() {
    ./pausing ignore &
    check_fails 'nobody accepted at the port' ./pausing connect-running
    touch go
    check_job_status 0 $!
}

readonly queue_length=200
echo $queue_length >/proc/sys/net/core/somaxconn

declare -A cases
for case in first_message first_message_to_a_full_queue acceptor dialler one_that_runs_is_given_up; do
    mkdir $case
    ln pausing stranger $case
    (cd $case && $case) &
    cases[$case]=$!
done
failed=()
for case in "${!cases[@]}"; do
    wait "${cases[$case]}" || failed+=("$case")
done
check_equal "${failed[*]}" ''
