# shellcheck shell=bash
# What the tests of the tools share.
source "$TERN_SOURCE/test/support/check.sh"

read -ra build_flags <<<"$TERN_CFLAGS"

# build_example NAME: compiles examples/NAME.c into ./NAME.
build_example() {
    mpicc "${build_flags[@]}" "$TERN_SOURCE/examples/$1.c" -o "$1"
}

# sorted COMMAND...: the command's lines, sorted and joined by commas.
sorted() {
    "$@" | sort -V | paste -sd,
}

# check_ends STATUS MESSAGE COMMAND...: its status, and all it says on standard error. Output goes to ./out.
check_ends() {
    local status=0
    "${@:3}" >out 2>err || status=$?
    check_equal "$(<err)" "$2"
    check_equal "$status" "$1"
}

# await COMMAND...: waits until the command succeeds.
await() {
    local deadline=$((SECONDS + 20))
    until "$@"; do
        ((SECONDS < deadline)) || fail "gave up waiting for: $*"
        sleep 0.02
    done
}

# has_lines COUNT FILE
has_lines() {
    [[ -e $2 ]] && (($(wc -l <"$2") >= $1))
}

# state_is PATTERN PID: matches the process's state letter, which is empty if there is no such process.
state_is() {
    [[ $(ps -o state= -p "$2") =~ ^($1)$ ]]
}

# check_gone PID...: each process ends, though perhaps nobody collects it.
check_gone() {
    (($#)) || fail "no process to look for"
    for pid; do await state_is 'Z?' "$pid"; done
}

# check_job_status STATUS PID: of a command in the background.
check_job_status() {
    local status=0
    wait "$2" 2>/dev/null || status=$?
    check_equal "$status" "$1"
}

# side_by_side COMMAND...: for checks that mostly sleep. Each is split at spaces, and has a folder of its own.
side_by_side() {
    local command argv jobs=() job
    for command; do
        read -ra argv <<<"$command"
        (
            cd "$(mktemp -dp .)" || exit
            "${argv[@]}"
        ) &
        jobs+=($!)
    done
    for job in "${jobs[@]}"; do wait "$job"; done
}
