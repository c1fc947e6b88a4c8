# shellcheck shell=bash
# Builds interleave.c against a copy of mca/btl/sm, whose sizes are so small that a few packets fill everything.

# replace FILE OLD NEW: changes the one place in the copy that has that text.
replace() {
    local text
    text=$(<"copy/mca/btl/sm/$1")
    [[ $text == *"$2"* && $text != *"$2"*"$2"* ]] || fail "mca/btl/sm/$1 does not have '$2' exactly once"
    printf '%s\n' "${text/"$2"/"$3"}" >"copy/mca/btl/sm/$1"
}

# shrink FILE NAME=VALUE...
shrink() {
    local setting
    for setting in "${@:2}"; do
        replace "$1" "$(grep -oP "\b${setting%=*} = [^,]+," "copy/mca/btl/sm/$1")" "${setting/=/ = },"
    done
}

# build_interleave [FILE OLD NEW]: makes ./interleave, perhaps with one more change. No sanitizer follows its stacks.
build_interleave() {
    mkdir -p copy/mca/btl/sm
    install -m 644 "$TERN_SOURCE"/mca/btl/sm/*.[ch] copy/mca/btl/sm
    shrink ring.h SM_RING_SLOTS=8 SM_RING_DATA=512 SM_RING_PAYLOAD=128 SM_RETURN_FRACTION=4
    shrink inbox.h SM_UNIT=64 SM_GROUPS=3 SM_FIRST_SMALL_GROUP=2
    shrink sm.h SM_MOST_RINGS=2 SM_BATONS=3 SM_BATON_DATA=256
    shrink packets.c PACKETS_PER_ASKING=2 IDLE_PACKETS_PER_PEER=0 LONG_PAYLOAD=1024
    (($# == 0)) || replace "$@"
    cc -O1 -D_GNU_SOURCE -Icopy -I"$TERN_SOURCE" -I"$TERN_PREFIX/include" \
        "$TERN_SOURCE/test/mca/btl/sm/programs/interleave.c" -o interleave
}
