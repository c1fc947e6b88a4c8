libtern_la_SOURCES += \
	ompi/datatype/array.c \
	ompi/datatype/construct.c ompi/datatype/construct.h \
	ompi/datatype/count.c \
	ompi/datatype/datarep.c ompi/datatype/datarep.h \
	ompi/datatype/decode.c \
	ompi/datatype/external32.c \
	ompi/datatype/match.c \
	ompi/datatype/output.h \
	ompi/datatype/pack.c \
	ompi/datatype/type.c
