#!/bin/bash
# Spawning under the real PRRTE, and connecting jobs that run on different hosts.
source "$TERN_SOURCE/test/labs/programs/common.sh"

across_hosts() {
    local prterun=(prterun --allow-run-as-root --host 'h1:4,h2:4')
    check_equal "$(sorted "${prterun[@]}" -n 2 ./partner spawn talk h2 ./partner child talk)" \
        'child h2 2 tcp,spawn h1 2 tcp'
    check_equal "$(sorted "${prterun[@]}" -n 1 ./partner spawn talk h1 ./partner child talk)" \
        'child h1 1 sm,spawn h1 2 sm'
    check_equal "$(sorted "${prterun[@]}" --map-by node -n 2 ./partner spawn talk h2 ./partner child talk)" \
        'child h2 2 sm tcp,spawn h1 2 tcp'
    check_fails 'no such program' "${prterun[@]}" -n 1 ./partner spawn wait '' ./absent
    check_fails 'called MPI_Abort with code 7' "${prterun[@]}" -n 1 ./partner spawn wait h2 ./partner child abort

    # Under mpirun a port is for its own host, unless an interface is named.
    local open=(--mca btl_tcp_if_include eth0)
    mpirun -n 2 "${open[@]}" ./partner accept talk >out &
    check_equal "$(on h2 env -C "$PWD" mpirun -n 3 "${open[@]}" ./partner connect talk)" 'connect h2 2 tcp'
    check_job_status 0 $!
    check_equal "$(<out)" 'accept h1 3 tcp'
    mpirun -n 1 ./partner accept talk 2>/dev/null &
    check_fails 'btl_tcp_if_include opens it' on h2 env -C "$PWD" ./partner connect talk
    kill $!
}

under_slurm() {
    check_fails 'MPI_Publish_name: the launcher does not' srun --mpi=pmix -n 1 ./partner spawn talk '' ./partner
    check_fails '(MPI_ERR_SPAWN)' srun --mpi=pmix -n 1 ./partner spawn wait '' ./partner
    srun --mpi=pmix -O --overlap -w h1 -n 2 ./partner accept talk >out &
    check_equal "$(srun --mpi=pmix -O --overlap -N 2 -n 2 ./partner connect talk)" 'connect h1 2 sm'
    check_job_status 0 $!
    check_equal "$(<out)" 'accept h1 2 sm tcp'
}

enter_lab "$@"
mpicc -D_GNU_SOURCE -I"$TERN_SOURCE" "${build_flags[@]}" "$TERN_SOURCE/test/ompi/dynamic/programs/partner.c" -o partner
in_lab -- across_hosts
in_lab --slurm -- under_slurm
