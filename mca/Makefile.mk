libtern_la_SOURCES += \
	mca/btl/btl.h \
	mca/btl/self/self.c \
	mca/btl/sm/ring.h mca/btl/sm/sm.c \
	mca/pml/match.c mca/pml/match.h \
	mca/pml/peer.c mca/pml/peer.h \
	mca/pml/pml.h \
	mca/pml/recv.c \
	mca/pml/rendezvous.c \
	mca/pml/send.c \
	mca/pml/wire.h
