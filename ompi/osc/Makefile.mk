libtern_la_SOURCES += \
	ompi/osc/access.h \
	ompi/osc/apply.c \
	ompi/osc/cache.c \
	ompi/osc/call.c \
	ompi/osc/call.h \
	ompi/osc/command.c \
	ompi/osc/counter.c \
	ompi/osc/counter.h \
	ompi/osc/directory.c \
	ompi/osc/directory.h \
	ompi/osc/epoch.c \
	ompi/osc/issue.c \
	ompi/osc/lock.c \
	ompi/osc/lock.h \
	ompi/osc/memhandle.c \
	ompi/osc/operations.c \
	ompi/osc/query.c \
	ompi/osc/rdma.c \
	ompi/osc/request.c \
	ompi/osc/route.c \
	ompi/osc/server.c \
	ompi/osc/win.c \
	ompi/osc/win.h
