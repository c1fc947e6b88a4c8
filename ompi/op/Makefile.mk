libtern_la_SOURCES += ompi/op/op.c ompi/op/op.h

# The kernels have flags of their own: vector loops at any optimisation level that allows them (clang
# warns where one does not), and no fused multiply-add, whose rounding differs from the scalar loop's.
noinst_LTLIBRARIES += libkernels.la
libkernels_la_SOURCES = ompi/op/kernel.c ompi/op/kernel.h ompi/op/half.h
libkernels_la_CFLAGS = $(AM_CFLAGS) -fopenmp-simd -ffp-contract=off -Wno-pass-failed
libtern_la_LIBADD += libkernels.la
