#!/bin/bash
# make distcheck, with a few of the tests.
source "$TERN_SOURCE/test/labs/install/programs/common.sh"

copy_source
cd source
autoreconf --install
./configure --quiet "${quick[@]}"
make distcheck DISTCHECK_CONFIGURE_FLAGS="--quiet ${quick[*]@Q}" T='unit_param runtime/inquiry' | tee log
check_contains "$(<log)" ' passed, 0 failed'
check_contains "$(<log)" 'archives ready for distribution'
