#!/bin/bash
# A process that ends without a fence waits for a peer that is stopped, and not for one that is gone. Telling
# the two apart takes 10 s, so the jobs run side by side.
source "$TERN_SOURCE/test/tools/programs/common.sh"
[[ $TERN_TEST_STRICT ]] || skip "Tern was built without libfabric"
unset IPATH_NO_BACKTRACE
export FI_TCP_IFACE=lo FI_PROVIDER=tcp,ofi_rxm TERN_MCA_mtl_ofi_domain=lo TERN_MCA_hang_interval=20
build_program leave
ofi=(mpirun -n 2 --mca mtl ofi --mca btl self --mca mtl_ofi_provider tcp)

"${ofi[@]}" ./leave stopped &
job=$!
await test -s 1.pid
await test -s 0.pid
await state_is T "$(<1.pid)"
sleep 13 &
longer_than_any_patience=$!
"${ofi[@]}" ./leave gone
wait $longer_than_any_patience
state_is '[RS]' "$(<0.pid)" || fail "rank 0 has given up a rank that is only stopped"
kill -CONT "$(<1.pid)"
wait $job
