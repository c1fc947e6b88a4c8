libtern_la_SOURCES += ompi/session/session.c ompi/session/session.h
