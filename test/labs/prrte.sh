#!/bin/bash
# Jobs under the real PRRTE, started directly and through mpirun.
source "$TERN_SOURCE/test/labs/programs/common.sh"

under_prrte() {
    check_equal "$(hosts_of prterun --allow-run-as-root --host h1:2,h2:2)" 'h1 h1 h2 h2'
    check_equal "$(sorted prterun --allow-run-as-root --host h1:1,h2:1 -n 1 ./routes : -n 1 ./routes)" \
        '0 h1 0,1 h2 1'
    check_translation
    check_equal "$(hosts_of mpirun --host h3,h1,h2 -n 7)" 'h3 h3 h3 h1 h1 h2 h2'
    check_equal "$(hosts_of mpirun --host h2,h3 --map-by ppr:1:core -n 2 --bind-to core | wc -w)" 2
    check_contains "$(mpirun --host h1,h2 --tag-output ./slow uname -n)" ',1]<stdout>: h2'
    check_contains "$(mpirun --host h2 --map-by slot:PE=1 --report-bindings ./slow true 2>&1)" 'Rank 0 bound to'
    check_fails 'Timeout: 1 seconds' mpirun --host h1,h2 --timeout 0.5 sleep 20
    MPIEXEC_TIMEOUT=1 mpirun --host h2 --timeout 0 sleep 1.5
    mpirun --host h1,h2 ./fault abort &>/dev/null &
    check_job_status 7 $!
}

enter_lab "$@"
build_program routes
build_program fault
in_lab --hosts 3 -- under_prrte
