libtern_la_SOURCES += \
	ompi/op/op.c
