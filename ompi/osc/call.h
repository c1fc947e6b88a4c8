/* A put, a get or an accumulate as the user gave it. */
#pragma once

#include "ompi/osc/access.h"

struct osc_buffer {
    const void *address;
    MPI_Count count;
    MPI_Datatype type;
};

struct osc_place {
    MPI_Win win;
    int rank;
    MPI_Aint displacement;
    MPI_Count count;
    MPI_Datatype type;
};

struct osc_call {
    enum osc_verb verb;
    struct osc_place target;
    struct osc_buffer origin, result;
    bool fetches; /* there is a `result` */
    MPI_Op op;
    const void *compare;
    MPI_Request *const *request; /* the argument, or NULL if the call has none */
};

/* Checks the call and starts it. */
int osc_call(const struct osc_call *call);
