libtern_la_SOURCES += ompi/part/part.c
