# shellcheck shell=bash
# What the tests of MPICH's ABI share. They compile against $MPICH_INCLUDE/mpi.h, which by default is made
# from Tern's own table of values.
source "$TERN_SOURCE/test/tools/programs/common.sh"

mpich_programs=$TERN_SOURCE/test/ompi/mpich/programs
libdir=$(mpicc --showme:libdirs)
mpich_library=$libdir/tern/mpich/libmpi.so.12
read -ra compiler < <(mpicc --showme:command)
export ASAN_OPTIONS=${ASAN_OPTIONS:-}:verify_asan_link_order=0 # it would refuse any preloaded library
unset LD_LIBRARY_PATH

mkdir generated
PYTHONPATH=$TERN_SOURCE/ompi/mpich python3 -B "$mpich_programs/header.py" >generated/mpi.h

# mpich_cc ARGUMENT...: builds what needs libmpi.so.12, and does not know where that is.
mpich_cc() {
    "${compiler[@]}" -D_GNU_SOURCE -I"${MPICH_INCLUDE:-generated}" -I"$TERN_SOURCE" "${build_flags[@]}" -O0 -g0 -w \
        "$@" "$mpich_library" -lm
}

# run_as_mpich TEST: builds test/TEST.c for MPICH's ABI, and runs its first "// run:" line. A test that reads
# counters needs the core as well.
run_as_mpich() {
    local source=$TERN_SOURCE/test/$1.c line options arguments=()
    echo "$1"
    mpich_cc "$source" -o program "$mpich_library" -Wl,--as-needed "$libdir/libmpi_abi.so.1" -Wl,-rpath,"$libdir"
    line=$(sed -n '\|^// run: |{s///p;q}' "$source")
    read -ra options <<<"${line%% -- *}"
    [[ $line != *' -- '* ]] || read -ra arguments <<<"${line#* -- }"
    mpirun --abi mpich "${options[@]}" "$PWD/program" "${arguments[@]}"
}
