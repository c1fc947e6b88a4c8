libtern_la_SOURCES += \
	ompi/datatype/array.c \
	ompi/datatype/compile.c \
	ompi/datatype/construct.c \
	ompi/datatype/datarep.c ompi/datatype/datarep.h \
	ompi/datatype/external32.c \
	ompi/datatype/output.h \
	ompi/datatype/pack.c \
	ompi/datatype/predefined.c \
	ompi/datatype/recipe.c ompi/datatype/recipe.h \
	ompi/datatype/signature.c ompi/datatype/signature.h \
	ompi/datatype/type.c ompi/datatype/type.h
