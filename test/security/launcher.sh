#!/bin/bash
# mpirun's PMIx server serves only the job's ranks, and no other caller holds it up.
# shellcheck disable=SC2016 # the ranks expand the quoted variables
source "$TERN_SOURCE/test/security/programs/common.sh"
build_example hello
readonly client=0 tool=4

# start OPTION...: starts a job whose ranks run ./hello once the file `go` exists. Sets job, port and name.
# $files may limit its descriptors.
start() {
    rm -f go about
    prlimit --nofile="${files:-$(ulimit -Hn)}" mpirun --timeout 30 "$@" sh -c '[ $PMIX_RANK != 0 ] || echo "${PMIX_SERVER_URI41##*:} $PMIX_NAMESPACE" >about
        until [ -e go ]; do sleep 0.02; done; exec ./hello' >out &
    job=$!
    await test -s about
    read -r port name <about
}

# finish RANKS
finish() {
    touch go
    check_job_status 0 "$job"
    check_equal "$(grep -c Hello out)" "$1"
}

# Tools are refused even if they know the name, and clients unless they know all of it.
mkdir temporary
TMPDIR=$PWD/temporary start -n 2
check_equal "$(./stranger greet "$port" $tool other)" refused
check_equal "$(./stranger greet "$port" $tool "$name")" refused
for guess in "${name%?}" "${name%?}g" "${name}0" ''; do
    check_equal "$(./stranger greet "$port" $client "$guess")" refused
done

# The name is nowhere that other users can look.
[[ $name =~ ^tern-[0-9a-f]{64}$ ]] || fail "the job's name is $name"
public=$(cat /proc/[0-9]*/{cmdline,comm} /proc/net/unix 2>/dev/null | tr '\0' ' ' || true)
check_contains "$public" mpirun
[[ $public$(ls -l "/proc/$job/fd" /dev/shm) != *"${name: -16}"* ]] || fail "the job's name can be seen"
check_equal "$(ls -A temporary)" ''

flood "$port" 500
finish 2

# The greetings above fail for their name or role alone: a right one is answered.
first_name=$name
start -n 1 2>/dev/null
[[ $name != "$first_name" ]] || fail "two jobs have the same name"
check_equal "$(./stranger greet "$port" $client "$name")" answered
kill -KILL "$job"
check_job_status 137 "$job"

# A flood does not push out a rank that is stopped in the middle of connecting.
mpirun --timeout 30 -n 1 ./pausing init &
await_stop stopped
job=$!
flood "$(listening_port "$job")" 500
kill -CONT "$(<stopped)"
check_job_status 0 "$job"

# Nor does it take the descriptors that mpirun needs.
files=128 start -n 4
flood "$port" 500
check_equal "$(./stranger greet "$port" $tool other)" refused # so the flood has been dealt with
(($(descriptors_of "$job") < 100)) || fail "mpirun has $(descriptors_of "$job") descriptors open"
finish 4

# The id that a rank states does not matter, and the site's choice of security reaches what a rank starts.
check_contains "$(mpirun -n 1 unshare --user --map-user=4321 --map-group=4321 ./hello)" Hello
check_equal "$(mpirun -n 1 sh -c 'echo "${PMIX_MCA_psec-unset}"')" unset
check_equal "$(PMIX_MCA_psec=none mpirun -n 1 sh -c './hello >out; echo "$PMIX_MCA_psec $PMIX_SECURITY_MODE"')" 'none none'

# Without its gate mpirun starts nothing.
"$(mpicc --showme:command)" -shared -fPIC "$TERN_SOURCE/test/security/programs/no_listener.c" -o no_listener.so
check_fails 'cannot guard' env LD_PRELOAD="$PWD/no_listener.so" ASAN_OPTIONS="${ASAN_OPTIONS-}:verify_asan_link_order=0" \
    mpirun -n 1 touch ran
[[ ! -e ran ]] || fail "a rank was started"
