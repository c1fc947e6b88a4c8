#!/bin/bash
# A job of two ranks gets the segments that a larger one gets, so that what is measured on it holds for both.
source "$TERN_SOURCE/test/support/check.sh"

build_program segment
two=$(mpirun -n 2 ./segment)
many=$(mpirun -n 20 ./segment)
check_equal "$many" "$two"
