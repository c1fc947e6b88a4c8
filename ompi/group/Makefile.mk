libtern_la_SOURCES += \
	ompi/group/group.c
