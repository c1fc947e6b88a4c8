#!/bin/bash
# The harness itself, on a tree of made-up tests: verdicts, selection, the time limit and clean-up.
source "$TERN_SOURCE/test/support/check.sh"

mkdir -p tree/test/{good,bad}
echo "echo noise; sleep 1000 & echo \$! >'$PWD/straggler'" >tree/test/good/pass.sh
echo 'echo "no lab here"; exit 77' >tree/test/good/skip.sh
echo 'echo evidence; exit 3' >tree/test/bad/fail.sh
echo 'sleep 1000' >tree/test/bad/hang.sh
echo 'int main(void) { return 0; }' >tree/test/bad/never_run.c

run() {
    env -u CI -u TERN_TEST_TIMEOUT -u TERN_TEST_RUNS -u TERN_TEST_RANKS MAKE=true TERN_SOURCE="$PWD/tree" "$@"
}
runner=$TERN_SOURCE/test/run

run "$runner" good >out
check_equal "$(tail -n 2 out)" $'skip good/skip.sh: no lab here\n1 passed, 0 failed, 1 skipped'
check_equal "$(grep -c noise out)" 0
timeout 10 sh -c "while ps -o stat= -p $(<straggler) | grep -qv Z; do sleep 0.1; done"

check_fails $'\n1 passed, 1 failed' run CI=true "$runner" good
check_fails $'exit status 3\n    evidence\n' run "$runner" bad/fail
check_fails 'still running after 1 s' run TERN_TEST_TIMEOUT=1 "$runner" bad/hang
check_fails "it has no '// run:' line" run "$runner" never_run

# Runs that a setting leaves out are counted, and are no failure.
mkdir tree/test/chosen bin
printf '// run: %s\n' '-n 2' '-n 9' '-n 3 --mca btl self,tcp' '-n 4' '-n 5' >tree/test/chosen/lines.c
ln -s /bin/true bin/mpirun
run PATH="$PWD/bin:$PATH" CI=true TERN_TEST_RUNS=3 TERN_TEST_RANKS=8 TERN_TEST_OFI=tcp "$runner" chosen >out
check_equal "$(tail -n +2 out)" 'runs left out by TERN_TEST_OFI=tcp: 1
runs left out by TERN_TEST_RANKS=8: 1
runs left out by TERN_TEST_RUNS=3: 2
1 passed, 0 failed'

check_fails 'contains any of: absent' run "$runner" absent
