#!/bin/bash
# The tests of the standard ABI that expect no particular values, built for MPICH's, and one of the differences.
source "$TERN_SOURCE/test/ompi/mpich/programs/common.sh"

for test in mpich/programs/differences attr/attributes coll/move coll/requests comm/intra datatype/queries \
    group/groups op/reduce_local p2p/{arguments,buffered,completion,modes} topo/{topologies,null_neighbors} \
    dynamic/spawn io/{datareps,manage} osc/objects; do
    run_as_mpich "ompi/$test"
done
