#!/bin/bash
# The hash table in examples/ finds every key that another rank has inserted.
source "$TERN_SOURCE/test/support/check.sh"

# shellcheck disable=SC2086 # a list of flags
mpicc $TERN_CFLAGS "$TERN_SOURCE/examples/hash_table.c" -o hash_table
check_equal "$(mpirun -n 3 ./hash_table)" 'found 1500 of 1500 keys'
check_equal "$(mpirun -n 2 --mca btl self,tcp ./hash_table)" 'found 1000 of 1000 keys'
