#!/bin/bash
# The transport's own C, under every schedule with one detour and under random ones. labs/models.sh searches further.
source "$TERN_SOURCE/test/support/check.sh"
source "$TERN_SOURCE/test/mca/btl/sm/programs/interleave.sh"

# shellcheck disable=SC2119
build_interleave
./interleave 1 3000
