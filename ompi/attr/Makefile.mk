libtern_la_SOURCES += \
	ompi/attr/attr.c
