#!/bin/bash
# Every integer constant of the headers is an int in C++, and has the same value in #if.
source "$TERN_SOURCE/test/support/check.sh"

# The two sets of the tool interface are enumerations in the standard.
{
    mpicc -E -P -include mpi-ext.h -x c /dev/null | grep -oP '\bMPIX?_[A-Z0-9_]+(?= = )' || true
    mpicc -E -dM -include mpi-ext.h -x c /dev/null | grep -oP '^#define \KMPIX?_[A-Z0-9_]+(?= \(?-?[0-9])'
} | grep -vE '^MPI_T_(CB_REQUIRE|SOURCE)_' >names
(($(wc -l <names) > 200)) || fail "only $(wc -l <names) constants were found"

{
    printf '#include <mpi-ext.h>\n#include <type_traits>\n'
    while read -r name; do
        printf 'static_assert(std::is_same<decltype(%s), int>::value, "%s is no int");\n' "$name" "$name"
        printf '#if %s\nstatic_assert(%s != 0, "");\n#else\nstatic_assert(%s == 0, "");\n#endif\n' \
            "$name" "$name" "$name"
    done <names
} >constants.cc
mpicxx -Wall -Wundef -Werror -fsyntax-only constants.cc
