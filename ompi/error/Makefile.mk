libtern_la_SOURCES += \
	ompi/error/code.c \
	ompi/error/errhandler.c
