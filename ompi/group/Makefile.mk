libtern_la_SOURCES += \
	ompi/group/group.c \
	ompi/group/group.h \
	ompi/group/group_api.c
