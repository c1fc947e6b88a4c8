# shellcheck shell=bash
# What the tests of hangs share. Their jobs run side by side, each with its own files NAME.out and NAME.err.
source "$TERN_SOURCE/test/tools/programs/common.sh"

export TERN_MCA_hang_interval=20
declare -A job_of

# start NAME COMMAND...
start() {
    "${@:2}" >"$1.out" 2>"$1.err" &
    job_of[$1]=$!
}

# check_sites FILE: prints it, with "@" for each "at deadlock.c:LINE" whose line makes the call named before.
check_sites() {
    awk 'NR == FNR { source[NR] = $0; next }
         match($0, /MPI_[A-Za-z_]+ at deadlock\.c:[0-9]+/) {
             split(substr($0, RSTART, RLENGTH), part, / at deadlock\.c:/)
             if (index(source[part[2]], part[1] "(")) sub(/at deadlock\.c:[0-9]+/, "@")
         }
         { print }' "$TERN_SOURCE/test/ompi/hang/programs/deadlock.c" "$1"
}

# outlast_a_deadlock: takes as long as finding a deadlock does, twice over, however slow the machine is.
outlast_a_deadlock() {
    check_fails deadlock: mpirun --mca hang_interval $((2 * TERN_MCA_hang_interval)) -n 2 ./deadlock ring
}

# check_unharmed NAME...: each job ends well, and in silence.
check_unharmed() {
    local name status
    for name; do
        status=0
        wait "${job_of[$name]}" || status=$?
        check_equal "$name: $status $(<"$name.err")" "$name: 0 "
    done
}

build_deadlock() {
    mpicc "${build_flags[@]}" -g "$TERN_SOURCE/test/ompi/hang/programs/deadlock.c" -o deadlock
}
