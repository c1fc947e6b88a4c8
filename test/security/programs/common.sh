# shellcheck shell=bash
# What the tests of strangers share. Each runs itself again in namespaces of its own, where loopback is the only
# network, so that it can reach nothing but what it has started.
source "$TERN_SOURCE/test/tools/programs/common.sh"

if (($$ != 1)); then
    # Root stays itself, so that it can become other users.
    private=(unshare --net --uts --mount --pid --fork --mount-proc --kill-child)
    ((EUID == 0)) || private+=(--map-root-user)
    "${private[@]}" true || skip "cannot make namespaces"
    exec "${private[@]}" bash "$0"
fi

for program in stranger pausing; do
    mpicc -D_GNU_SOURCE -I"$TERN_SOURCE" "${build_flags[@]}" -rdynamic \
        "$TERN_SOURCE/test/security/programs/$program.c" -o $program
done
./stranger raise-loopback

# listening_port PID: the one TCP port at which that process listens.
listening_port() {
    local inode hexadecimal
    for inode in $(find "/proc/$1/fd" -lname 'socket:*' -printf '%l\n' | tr -dc '0-9\n'); do
        hexadecimal=$(awk -v inode="$inode" '$4 == "0A" && $10 == inode { print substr($2, 10) }' /proc/net/tcp)
        [[ -z $hexadecimal ]] || echo $((16#$hexadecimal))
    done
}

# flood PORT COUNT [WRAPPER...]: returns once that many bad callers have dialled. They stay until the test ends.
flood() {
    local said
    read -r said < <(ulimit -Sn hard && "${@:3}" ./stranger flood "$1" "$2")
    check_equal "$said" dialled
}

# await_stop FILE: waits until the process whose id appears in the file is stopped.
await_stop() {
    await test -s "$1"
    await state_is T "$(<"$1")"
}

# descriptors_of PID: how many it has open.
descriptors_of() {
    find "/proc/$1/fd" -mindepth 1 | wc -l
}
