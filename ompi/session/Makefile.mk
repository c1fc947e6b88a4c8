libtern_la_SOURCES += \
	ompi/session/session.c
