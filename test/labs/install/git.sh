#!/bin/bash
# From a git URL, built with clang. The installation works without the source, and after a move.
source "$TERN_SOURCE/test/labs/install/programs/common.sh"
needs clang git man

copy_source
git -C source init -q
git -C source add .
git -C source -c user.name=test -c user.email=test@localhost commit -qm Test
git clone -q "file://$PWD/source" clone
(cd clone && autoreconf --install && ./configure --quiet --prefix="$OLDPWD/first" "${quick[@]}" \
    CC=clang CFLAGS='-O0 -Werror' && make install)
rm -rf source clone
check_equal "$(first/bin/mpicc --showme:command)" clang
check_installation "$PWD/first"

mv first moved
check_installation "$PWD/moved"
read -ra flags < <(PKG_CONFIG_PATH=$PWD/moved/lib/pkgconfig pkg-config --cflags --libs tern)
cc hello.c "${flags[@]}" -o by-pkg-config
check_hello moved/bin/mpirun -n 2 ./by-pkg-config
