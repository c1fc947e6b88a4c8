#!/bin/bash
# A correct program draws no complaint from Valgrind, whichever way its data travels, and loses no memory.
source "$TERN_SOURCE/test/support/check.sh"
command -v valgrind >/dev/null || skip "valgrind is not installed"

mpicc -D_GNU_SOURCE -I"$TERN_SOURCE" -g -O1 "$TERN_SOURCE/test/labs/programs/fresh_memory.c" -o program
valgrind=(valgrind --quiet --error-exitcode=9 --leak-check=full --errors-for-leak-kinds=definite --show-leak-kinds=definite
    --suppressions="$TERN_PREFIX/share/tern/pmix.valgrind.supp")
check_equal "$(mpirun -n 2 --mca pml_large_protocol direct "${valgrind[@]}" ./program 2>&1)" ''
check_equal "$(mpirun -n 2 --mca btl self,tcp "${valgrind[@]}" ./program 2>&1)" ''
