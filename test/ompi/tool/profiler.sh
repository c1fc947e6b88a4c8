#!/bin/bash
# A preloaded profiler that wraps every function sees each of the program's calls once, and no others.
source "$TERN_SOURCE/test/support/check.sh"

# Turns each prototype into a wrapper that logs its name. MPI_Pcontrol has no list of arguments to pass on.
{
    echo '#include <mpi.h>
#include <stdio.h>'
    mpicc -E -P -include mpi.h -x c /dev/null | tr -d '\n' | tr ';' '\n' | grep -E '^ *\w+ MPIX?_\w+ ?\(' |
        grep -v MPI_Pcontrol | awk -F'[()]' '{
            name = $1; gsub(/ +$/, "", name); sub(/.* /, "", name)
            count = split($2, parameters, ","); arguments = ""
            for (i = 1; i <= count && $2 != "void"; i++) {
                gsub(/\[[^]]*\]/, "", parameters[i]); sub(/.*[ *]/, "", parameters[i])
                arguments = arguments (i > 1 ? ", " : "") parameters[i]
            }
            printf "%s { puts(\"%s\"); return P%s(%s); }\n", $0, name, name, arguments
        }'
} >profiler.c
(($(wc -l <profiler.c) > 600)) || fail "the profiler wraps too few functions"
mpicc -shared -fPIC profiler.c -o profiler.so

build_program chapters
# The program has neither loops nor branches, so its text tells what it calls.
grep -oE '\bMPI_\w+\(' "${BASH_SOURCE[0]%/*}/programs/chapters.c" | tr -d '(' >expected
check_contains "$(<expected)" MPI_Finalize
# AddressSanitizer wants to be the first library.
ASAN_OPTIONS=${ASAN_OPTIONS-}:verify_asan_link_order=0 mpirun -n 2 -x LD_PRELOAD=./profiler.so ./chapters >seen
diff <(sort expected expected) <(sort seen)
