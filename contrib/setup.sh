# shellcheck shell=bash
# What contrib/demo, contrib/check and .ci/run share: packages for Debian and Ubuntu, and the build.
set -euo pipefail

source_dir=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
build_dir=${TERN_BUILD:-$source_dir/build}

# install_packages PACKAGE...: asks for root only if one is missing.
install_packages() {
    if ! command -v apt-get >/dev/null; then
        echo "This is not Debian or Ubuntu, so install your system's equivalents of: $*" >&2
        return
    fi
    local package missing=() as_root=()
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    echo "Installing ${missing[*]}"
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" apt-get -qq update
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq install --no-install-recommends "${missing[@]}" >/dev/null
}

# set_up [PACKAGE...]: installs these and all that the build and the tests need, and configures.
# An earlier configuration is kept: make renews it when its inputs change.
set_up() {
    install_packages autoconf automake libtool make gcc libc6-dev pkg-config libpmix-dev libhwloc-dev \
        check cmake g++ meson ninja-build procps python3 "$@"
    [[ -x $source_dir/configure ]] || (cd "$source_dir" && autoreconf --install)
    if [[ ! -f $build_dir/Makefile ]]; then
        mkdir -p "$build_dir"
        (cd "$build_dir" && "$source_dir/configure" --quiet --prefix="$PWD/prefix")
    fi
}

# build [MAKE-ARGUMENT...]
build() {
    make --no-print-directory --silent -C "$build_dir" -j"$(nproc)" LIBTOOLFLAGS=--silent "$@"
}
