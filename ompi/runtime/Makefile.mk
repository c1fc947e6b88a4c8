libtern_la_SOURCES += ompi/runtime/init.c ompi/runtime/runtime.h ompi/runtime/inquiry.c ompi/runtime/memory.c
libtern_la_SOURCES += ompi/runtime/fortran.c ompi/runtime/handle.c
libtern_la_SOURCES += ompi/runtime/foreign.c ompi/runtime/foreign.h
libtern_la_SOURCES += ompi/runtime/stats.c ompi/runtime/stats.h
libtern_la_SOURCES += ompi/runtime/meet.c ompi/runtime/progress_thread.c
