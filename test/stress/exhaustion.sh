#!/bin/bash
# With too few descriptors or too little memory a job says what it lacks, and neither crashes nor hangs.
source "$TERN_SOURCE/test/tools/programs/common.sh"

build_example hash_table

# sweep OPTION COMPLAINT TRANSPORT VALUE...: the lowest limit must be too low, and the highest enough.
sweep() {
    local value status failures=0
    for value in "${@:4}"; do
        status=0
        # shellcheck disable=SC2016 # for the inner shell
        mpirun -n 3 --mca btl "self,$3" bash -c 'ulimit "$1" "$2"; exec ./hash_table' - "$1" "$value" >out 2>&1 || status=$?
        ((status)) || continue
        failures=$((failures + 1))
        if ! grep -qiE "$2" out || grep -q 'killed by signal' out; then
            fail "with ulimit $1 $value over $3: $(<out)"
        fi
    done
    check_equal "$status $((failures > 0))" '0 1'
}

sweep -n 'open files' sm 6 7 8 9 10 11 12 13 14 64
sweep -n 'open files' tcp 10 12 13 14 15 16 17 18 64
# A sanitizer needs terabytes of address space.
[[ $TERN_CFLAGS == *-fsanitize* ]] || sweep -v 'memory' sm 30000 50000 100000 130000 160000 200000 2000000
