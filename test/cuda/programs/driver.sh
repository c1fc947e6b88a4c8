# shellcheck shell=bash
# Makes the driver that is under test the one that programs load, and sets `cuda` to the flags that
# build a program for it.
source "$TERN_SOURCE/test/support/check.sh"

[[ $TERN_TEST_LIBCUDA ]] || skip "Tern was built without cuda.h"
mkdir driver
ln -s "$TERN_TEST_LIBCUDA" driver/libcuda.so.1
export LD_LIBRARY_PATH=$PWD/driver${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
read -ra cuda <<<"$TERN_CUDA_CFLAGS"
cuda+=("$TERN_TEST_LIBCUDA")
