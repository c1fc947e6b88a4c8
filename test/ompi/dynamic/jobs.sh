#!/bin/bash
# Jobs that meet: spawned with and without mpirun, or started apart. Their output, and how they end.
source "$TERN_SOURCE/test/tools/programs/common.sh"
build_program partner
host=$(uname -n)

check_equal "$(sorted mpirun -n 3 ./partner spawn talk '' partner child talk)" "child $host 3 sm,spawn $host 2 sm"
check_equal "$(sorted ./partner spawn talk '' ./partner child talk)" "child $host 1 sm,spawn $host 2 sm"

# apart ACCEPTOR... -- CONNECTOR...: runs both commands, and fails if either does.
apart() {
    local words=("$@") split=0 status=0
    while [[ ${words[split]} != -- ]]; do split=$((split + 1)); done
    "${words[@]:0:split}" &
    "${words[@]:split+1}" || status=$?
    wait $! && return "$status"
}
check_equal "$(sorted apart mpirun -n 2 ./partner accept talk -- mpirun -n 3 ./partner connect talk)" \
    "accept $host 3 sm,connect $host 2 sm"
check_equal "$(sorted apart ./partner accept talk -- env TERN_MCA_btl=self,tcp ./partner connect talk)" \
    "accept $host 1 tcp,connect $host 1 tcp"

# Once disconnected, either job can end without the other. mpirun stays for both.
check_equal "$(mpirun -n 1 ./partner spawn part '' ./partner child outlive)" 'child outlived'
rm parted
check_equal "$(mpirun -n 1 ./partner spawn outlive '' ./partner child part)" 'spawn outlived'

# To wait for another job is no deadlock.
mpirun -n 1 --mca hang_interval 10 ./partner spawn wait '' ./partner child dawdle

# A failure in one job ends all.
mpirun -n 2 ./partner spawn wait '' ./partner child abort 2>errors &
check_job_status 7 $!
check_contains "$(<errors)" 'spawned job: rank '
check_contains "$(<errors)" 'called MPI_Abort with code 7'
check_fails 'rank 0 was killed by signal 9' mpirun -n 1 ./partner spawn die '' ./partner child wait
check_fails 'without calling MPI_Init' mpirun -n 1 ./partner spawn wait '' true
check_fails 'without calling MPI_Init' mpirun -n 1 ./partner spawn wait '' ./partner session only
check_fails 'ended before they had all called MPI_Init' ./partner spawn wait '' true
check_fails 'a connected job ended without MPI_Finalize' \
    apart mpirun -n 2 ./partner accept wait -- mpirun -n 1 ./partner connect die
