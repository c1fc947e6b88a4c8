libtern_la_SOURCES += \
	ompi/tool/catalog.c \
	ompi/tool/cvar.c \
	ompi/tool/event.c \
	ompi/tool/pvar.c \
	ompi/tool/tool.h
