libtern_la_SOURCES += \
	ompi/stats/stats.c ompi/stats/stats.h
