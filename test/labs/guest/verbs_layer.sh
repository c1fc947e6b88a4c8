#!/bin/bash
# What Soft-RoCE lacks, through the stand-in layer of test/support/verbs.
source "$TERN_SOURCE/test/labs/guest/programs/common.sh"

# with_layer WORDS OPTION...
with_layer() {
    mpirun -n 2 -x LD_PRELOAD="$TERN_TEST_VERBS_LAYER" -x VERBS_LAYER="$1" "${@:2}"
}

# Both ports claim one subnet, so only trying them shows that the first must pair with the second.
with_layer infiniband,crossed,uneven,on-demand "$cases" infiniband on_demand uneven

mkdir -p far/device
echo 900-903,910 >far/device/local_cpulist
with_layer far,cramped "$cases" prefers_rxe0 even one_sided
with_layer short-cq --timeout 60 --mca btl_verbs_if_include rxe0 "$cases" abandoned

with_layer no-rc "$cases" only_rxe1
check_contains "$(with_layer no-rc --explain --mca btl ^sm --mca mtl ^ofi --mca btl_verbs_if_include rxe0 "$cases" 2>&1)" \
    'tcp (sm: excluded by parameter btl; verbs: no port is usable (rxe0 port 1: it makes no RC'

# IPC would take these messages, since the ranks share a host.
[[ $TERN_TEST_LIBCUDA ]] || skip 'Tern was built without cuda.h'
on_device=(-x TERN_TEST_MEMORY=device --mca cuda_ipc_from 1G "$cases")
with_layer device "${on_device[@]}" device_accepted
mpirun -n 2 "${on_device[@]}" device_refused
