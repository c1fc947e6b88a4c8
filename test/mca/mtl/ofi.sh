#!/bin/bash
# The libfabric MTL over tcp and over the layer that stands in for EFA, all on loopback.
source "$TERN_SOURCE/test/support/check.sh"
[[ $TERN_TEST_STRICT ]] || skip "Tern was built without libfabric"
export IPATH_NO_BACKTRACE=1 FI_TCP_IFACE=lo FI_PROVIDER=tcp,ofi_rxm TERN_MCA_mtl_ofi_domain=lo
build_program paths -O0
ofi=(mpirun -n 2 --mca mtl ofi --mca btl self)

check_contains "$("${ofi[@]}" --mca mtl_ofi_provider tcp --explain ./paths 2>&1)" 'within the node: ofi (sm: excluded'
"${ofi[@]}" --mca mtl_ofi_provider tcp --mca pml_eager_limit 64K ./paths
build_program beyond_floor
"${ofi[@]}" --mca mtl_ofi_provider tcp --mca pml_unexpected_budget 1M ./beyond_floor
# A spawning process tells its children how to reach it by every transport.
read -ra flags <<<"$TERN_CFLAGS"
mpicc "${flags[@]}" -D_GNU_SOURCE -I"$TERN_SOURCE" "$TERN_SOURCE/test/ompi/dynamic/threads.c" -o threads
mpirun -n 1 --host localhost --mca mtl ofi --mca mtl_ofi_provider tcp ./threads
check_fails 'has no provider "absent" on lo' "${ofi[@]}" --mca mtl_ofi_provider absent ./paths
FI_PROVIDER=sockets check_fails "provider sockets fails Tern's tests" "${ofi[@]}" --mca mtl_ofi_provider sockets ./paths

# The provider keeps few receive buffers, unless the user asks for more.
kib_per_rank() {
    "${ofi[@]}" --mca mtl_ofi_provider 'tcp;ofi_rxm' tern_bench memory --csv | awk -F, 'END { print int($3) }'
}
usual=$(kib_per_rank) more=$(FI_OFI_RXM_MSG_RX_SIZE=1024 kib_per_rank)
((usual > 0 && usual + 8192 < more)) || fail "a rank takes $usual KiB, and $more with 1,024 buffers"

export TERN_MCA_component_path=$TERN_TEST_STRICT
export FI_OFI_RXM_MSG_RX_SIZE=128 # only to start sooner
STRICT_LOCAL=1 STRICT_LARGEST=9000 STRICT_TAG_BITS=48 "${ofi[@]}" ./paths
STRICT_DIRECT=1 check_fails 'has no provider "efa"' "${ofi[@]}" ./paths
STRICT_FAIL=300 check_fails "on $(hostname) failed in libfabric's provider efa: Input/output error: Unresponsive receiver" \
    "${ofi[@]}" ./paths

build_program flush
STRICT_EARLY=1 "${ofi[@]}" ./flush
STRICT_EARLY=1 STRICT_LOCAL=1 "${ofi[@]}" ./flush

mpicc "${flags[@]}" "$TERN_SOURCE/examples/staged.c" -o staged
check_equal "$("${ofi[@]}" ./staged)" 'The batches add up to 190000'

[[ $TERN_TEST_LIBCUDA ]] || exit 0
TERN_TEST_MEMORY=device "${ofi[@]}" ./paths
TERN_TEST_MEMORY=device STRICT_HMEM=1 "${ofi[@]}" ./paths
