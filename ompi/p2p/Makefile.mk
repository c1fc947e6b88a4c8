libtern_la_SOURCES += \
	ompi/p2p/buffered.c \
	ompi/p2p/operation.c ompi/p2p/operation.h \
	ompi/p2p/p2p.h \
	ompi/p2p/probe.c \
	ompi/p2p/recv.c \
	ompi/p2p/send.c \
	ompi/p2p/sendrecv.c \
	ompi/p2p/tracked.c
