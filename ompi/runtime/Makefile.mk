libtern_la_SOURCES += ompi/runtime/inquiry.c ompi/runtime/memory.c
