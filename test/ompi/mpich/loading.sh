#!/bin/bash
# How a program comes to use the library with MPICH's ABI, and what that exports.
source "$TERN_SOURCE/test/ompi/mpich/programs/common.sh"
export LC_ALL=C

check_hello() {
    check_equal "$("$@" | grep -c '^Hello from rank . of 2')" 2
}

# It shadows nothing.
mpich_cc "$TERN_SOURCE/examples/hello.c" -o hello
check_fails 'libmpi.so.12: cannot open' env LD_LIBRARY_PATH="$libdir" ./hello
check_hello mpirun --abi mpich -n 2 ./hello
check_hello mpirun -x LD_LIBRARY_PATH="${mpich_library%/*}" -n 2 ./hello
check_fails '--abi is "openmpi", but must be mpich' mpirun --abi openmpi ./hello

# An RPATH that leads to another MPI, which also has a library with the name of Tern's core.
mkdir other
echo 'int MPI_Init(void) { __builtin_trap(); } int MPI_Finalize, MPI_Comm_rank, MPI_Comm_size;' >other.c
for name in libmpi.so.12 libmpich.so.12 libmpi.so.0 libmpi_abi.so.1; do
    "${compiler[@]}" -w -shared -fPIC -Wl,-soname,$name other.c -o other/$name
done
rpath=("-Wl,--disable-new-dtags,-rpath,$PWD/other")
mpich_cc "$TERN_SOURCE/examples/hello.c" "${rpath[@]}" -o with-rpath
check_contains "$(ldd with-rpath)" "=> $PWD/other/libmpi.so.12"
check_hello mpirun --abi mpich -n 2 ./with-rpath

for name in libmpich.so.12 libmpi.so.0; do
    echo 'int unused;' | "${compiler[@]}" -shared -Wl,-soname,$name -x c - -o stub.so
    mpich_cc "$TERN_SOURCE/examples/hello.c" -Wl,--no-as-needed stub.so -o renamed
    check_contains "$(ldd renamed)" "$name => not found"
    check_hello mpirun --abi mpich -n 2 ./renamed
done

mpich_cc -shared -fPIC "$TERN_SOURCE/examples/hello.c" "${rpath[@]}" -o extension.so
"${compiler[@]}" "${build_flags[@]}" "$mpich_programs/host.c" -o host
check_hello mpirun --abi mpich -n 2 ./host ./extension.so

# A tool sees each call once, with MPICH's handle, however it is preloaded.
mpich_cc -shared -fPIC "$mpich_programs/profiler.c" -o profiler.so
check_equal "$(mpirun --abi mpich -x LD_PRELOAD=./profiler.so -n 1 ./hello | grep profiled)" 'profiled 0x44000000'
check_equal "$(mpirun --abi mpich -n 1 -env LD_PRELOAD ./profiler.so ./hello | grep -c profiled)" 1

# One job with both ABIs.
build_example ring
mpich_cc "$TERN_SOURCE/examples/ring.c" -o mpich-ring
check_equal "$(sorted mpirun ./ring : --abi mpich ./mpich-ring)" "$(sorted mpirun -n 2 ./ring)"
check_hello mpirun --abi mpich ./hello : ./with-rpath

cp -a "$TERN_PREFIX" 'moved, once'
check_hello 'moved, once/bin/mpirun' --abi mpich -n 2 ./with-rpath
mv 'moved, once' moved:twice
check_fails "it holds ':' or ';'" moved:twice/bin/mpirun --abi mpich ./hello
rm moved:twice/lib/tern/mpich/libmpi.so.12
check_fails 'libmpi.so.12: No such file' moved:twice/bin/mpirun --abi mpich ./hello

# Every function of the core is there, each a weak alias of its twin.
nm -D --defined-only "$mpich_library" >symbols
awk '$3 ~ /^MPIX?_/ && $2 !~ /[BDR]/ { print $3, $1, $2 }' symbols | sort >public
awk '$3 ~ /^PMPIX?_/ { print substr($3, 2), $1, "W" }' symbols | sort >twins
diff public twins
nm -D --defined-only "$libdir/libmpi_abi.so.1" | awk '$3 ~ /^MPI_/ { print $3 }' | sort >core
check_contains "$(<core)" MPI_Send
check_equal "$(cut -d' ' -f1 public | comm -13 - core)" ""

# A deadlock report names the program's call, not that of the library which translates it.
mpich_cc -g "$TERN_SOURCE/test/ompi/hang/programs/deadlock.c" -o deadlock
check_fails 'rank 0: MPI_Recv at deadlock.c:' mpirun --abi mpich --mca hang_interval 20 -n 1 ./deadlock ring
