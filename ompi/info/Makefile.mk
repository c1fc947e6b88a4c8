libtern_la_SOURCES += ompi/info/info.c ompi/info/info.h
