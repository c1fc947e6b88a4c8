libtern_la_SOURCES += \
	ompi/comm/comm.c \
	ompi/comm/comm.h \
	ompi/comm/context.c \
	ompi/comm/context.h \
	ompi/comm/create.c \
	ompi/comm/create.h \
	ompi/comm/hints.c \
	ompi/comm/inter.c \
	ompi/comm/split_type.c
