#!/bin/bash
# tern_compare runs the real Tern, and draws the right conclusions from mock MPIs whose times are known.
source "$TERN_SOURCE/test/support/check.sh"
export XDG_CACHE_HOME=$PWD/cache

# mock NAME VERSION: an MPI whose launcher prints the rounds on standard input (time, line before, line after).
mock() {
    mkdir -p "$1/bin"
    { echo workload,size,ranks,iterations,time_us,line_before_us,line_after_us; sed 's/^/any,8,2,1,/'; } >"$1/rounds"
    cat >"$1/bin/mpicc" <<-END
	#!/bin/bash
	echo built >>"$PWD/$1/builds"
	touch "\${@: -1}"
	END
    cat >"$1/bin/mpiexec" <<-END
	#!/bin/bash
	if [[ \$1 == --version ]]; then echo "$2"; else cat "$PWD/$1/rounds"; fi
	END
    chmod +x "$1"/bin/*
}

compare() {
    tern_compare --csv -r 3 --repeats 3 --rows "$@" | tail -n +2
}

# The third rounds straddle a move of the cores, and must not count.
printf '%s\n' 0.09,0.06,0.06 0.40,0.24,0.24 9,0.06,0.24 | mock own Tern
printf '%s\n' 0.10,0.06,0.06 0.80,0.24,0.24 9,0.24,0.06 | mock a HYDRA
printf '%s\n' 0.20,0.06,0.06 0.44,0.24,0.24 9,0.24,0.06 | mock b "Open MPI"
check_equal "$(compare latency-8 own a b)" "\
latency-8,near,0.060,3,0.090,0.100,0.200,mpich,1.11,1.25,floor
latency-8,far,0.240,3,0.400,0.800,0.440,openmpi,1.10,1.25,NO"
# A stream overlaps its crossings, so the floor does not excuse it.
check_equal "$(compare stream-8 peer=a/bin/mpicc,a/bin/mpiexec own b --only tern,peer)" "\
stream-8,near,0.060,3,0.090,0.100,peer,1.11,1.5,NO
stream-8,far,0.240,3,0.400,0.800,peer,2.00,1.5,yes"
check_equal "$(cat a/builds)" built
check_contains "$(tern_compare -r 3 --repeats 3 --rows stream-8 own a --plot ratios.svg)" 'mean of the ratios is 1.49.'
check_contains "$(python3 -c 'from xml.etree.ElementTree import parse
print(*parse("ratios.svg").getroot().itertext())' | tr -s ' \n' ' ')" 'stream-8, near 1.11 stream-8, far 2.00'

# One distance only; then a peer that was never seen at one of two.
printf '%s\n' 1,0.06,0.07 2,0.07,0.08 6,0.08,0.06 | mock own Tern
check_equal "$(compare barrier own)" barrier,only,0.070,9,2.000
printf '%s\n' 4,0.07,0.07 4,0.07,0.07 4,0.24,0.24 | mock a HYDRA
printf '%s\n' 1,0.24,0.24 1,0.24,0.24 1,0.24,0.24 | mock b "Open MPI"
check_equal "$(compare barrier own a b)" "\
barrier,near,0.070,6,2.000,4.000,-,mpich,2.00,1.3,yes?
barrier,far,0.240,3,-,4.000,1.000,openmpi,-,1.3,-"

check_fails "expected 4 rounds" tern_compare --rows barrier own
check_fails "no row matches 'barier'" tern_compare --rows barier own
check_fails "no MPI matches 'intel'" tern_compare --only intel own
check_fails "no MPI at 'nowhere'" tern_compare nowhere
check_fails "must be a whole number" tern_compare -r 0
check_contains "$(tern_compare --list)" launch-32

# tern_compare builds with plain flags, with which a sanitized library does not load.
[[ $TERN_CFLAGS == *-fsanitize* ]] && exit 0
tern_compare "$TERN_PREFIX" --csv -c -r 1 -t 1 --repeats 6 --rows 'latency-8,crowded-*,launch-2' -w bibw:64 >real.csv
check_equal "$(head -n 1 real.csv)" row,distance,line,n,tern
check_equal "$(tail -n +2 real.csv | cut -d, -f1 | uniq | xargs)" \
    "latency-8 crowded-allreduce-8 crowded-alltoall-1k launch-2 bibw:64"
check_equal "$(awk -F, '$1 ~ /^(crowded|launch)/ && $5 > 0' real.csv | wc -l)" 3
