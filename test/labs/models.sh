#!/bin/bash
# Spin searches every interleaving of the models in test/models. It must find no fault, and must find one whenever a
# precaution is taken away.
source "$TERN_SOURCE/test/support/check.sh"
command -v spin >/dev/null || skip "spin is not installed"

# errors MODEL [MACRO...]
errors() {
    spin "${@:2}" -a "$TERN_SOURCE/test/models/$1.pml" >&2
    cc -w -O1 -DSAFETY pan.c -o pan
    ./pan -m1000000 >log
    ! grep -q 'depth too small' log || fail "the search of $1 was cut short"
    grep -oP 'errors: \K[0-9]+' log
}

check_equal "$(errors rings)" 0
check_equal "$(errors rings -DBREAK_ORDER)" 1
check_equal "$(errors rings -DINBOX)" 0
check_equal "$(errors rings -DINBOX -DBREAK_RESERVE)" 1
check_equal "$(errors doorbell)" 0
check_equal "$(errors doorbell -DBREAK_DRAIN)" 1
check_equal "$(errors doorbell -DBREAK_COUNT)" 1
