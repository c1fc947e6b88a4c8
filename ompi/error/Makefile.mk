libtern_la_SOURCES += \
	ompi/error/code.c ompi/error/code.h \
	ompi/error/errhandler.c ompi/error/errhandler.h
