/* How the ranks of a file learn of each other's failures. */
#pragma once

#include "ompi/coll/sched.h"

/* A failure that is reported later, perhaps by another thread. */
struct io_failure {
    int error;
    char text[MPI_MAX_ERROR_STRING];
};

/* Keeps `error` and its description, unless there has been one before. */
void io_failure_note(struct io_failure *failure, int error);
/* Describes it again, and returns its class. */
int io_failure_report(const struct io_failure *failure);

struct io_verdict {
    struct io_failure own;
    int64_t value; /* which all ranks should share */
    int64_t votes[3];
    struct io_failure first; /* that of the lowest rank that has one */
};

/* Two stages of a schedule. No rank finishes the first before all have begun it. */
void io_verdict_vote(struct sched *sched, struct io_verdict *verdict);
void io_verdict_explain(struct sched *sched, struct io_verdict *verdict);
/* This rank's own failure, or else another's. */
int io_verdict_report(const struct io_verdict *verdict);

/* A barrier that returns `error`, or else the failure of another rank. */
int io_agree(struct ompi_comm *comm, int error);
/* It also fails if the ranks have different values of an argument. */
int io_agree_on(struct ompi_comm *comm, int error, const char *argument, int64_t value);
