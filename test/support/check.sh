# shellcheck shell=bash
# Checks for the tests that are scripts. Start one with: source "$TERN_SOURCE/test/support/check.sh"
set -euo pipefail
trap 'echo "${BASH_SOURCE[0]}:$LINENO: status $? from: $BASH_COMMAND" >&2' ERR

# fail MESSAGE: ends the test, naming the line of it that led here.
fail() {
    echo "${BASH_SOURCE[-1]}:${BASH_LINENO[-2]}: $1" >&2
    exit 1
}

# skip REASON
skip() {
    echo "skipped: $1"
    exit 77
}

# check_equal ACTUAL EXPECTED
check_equal() {
    [[ $1 == "$2" ]] || fail "expected '$2', but got '$1'"
}

# check_contains TEXT PART
check_contains() {
    [[ $1 == *"$2"* ]] || fail "expected '$2' in '$1'"
}

# check_fails PART COMMAND...: the command fails, and what it prints contains PART.
check_fails() {
    local output
    output=$("${@:2}" 2>&1) && fail "'${*:2}' succeeded: $output"
    check_contains "$output" "$1"
}

# build_program NAME [FLAG...]: compiles programs/NAME.c, beside the test, into ./NAME with the
# build's flags, which a sanitized library needs.
build_program() {
    local flags
    read -ra flags <<<"$TERN_CFLAGS"
    mpicc -D_GNU_SOURCE -I"$TERN_SOURCE" "${flags[@]}" "${BASH_SOURCE[-1]%/*}/programs/$1.c" -o "$1" "${@:2}"
}
