libtern_la_SOURCES += ompi/dynamic/connect.c ompi/dynamic/dynamic.h ompi/dynamic/names.c ompi/dynamic/spawn.c
libtern_la_SOURCES += ompi/dynamic/port.c ompi/dynamic/port.h
