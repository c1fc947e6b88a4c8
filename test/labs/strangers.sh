#!/bin/bash
# Another user's flood pushes out only its own callers, even when mpirun has room for few.
((EUID == 0)) || { echo "skipped: it takes root to be another user" && exit 77; }
source "$TERN_SOURCE/test/security/programs/common.sh"
chmod a+rx . stranger

# as_user ID COMMAND...
as_user() {
    setpriv --reuid "$1" --regid "$1" --clear-groups "${@:2}"
}

prlimit --nofile=64 mpirun --timeout 30 -n 1 ./pausing init &
job=$!
await_stop stopped
port=$(listening_port "$job")
flood "$port" 500 as_user 65534
flood "$port" 500 as_user 65533
check_equal "$(as_user 65534 ./stranger greet "$port" 4 other)" refused
kill -CONT "$(<stopped)"
check_job_status 0 "$job"
