/* What mpirun and its ranks share in order to explain a hang: a segment in which it asks them what they
 * wait for, and the wording of an answer.
 *
 * mpirun posts a question. A rank notices it only in a wait that has come to sleeping, polls again, and
 * then answers, once. So if all ranks answer two questions with the same stamp, each was idle when the
 * second was posted, and has since seen whatever the others had left for it in memory. */
#pragma once

#include "opal/mappable.h"

#include <stdatomic.h>
#include <stdio.h>

/* Holds the segment's name, and then the PMIx name of the job that it serves. */
#define OPAL_HANG_VARIABLE "TERN_HANG_SEGMENT"
/* Holds the time, in nanoseconds since 1970, at which ranks that another launcher will end say what they
 * await. */
#define OPAL_HANG_DEADLINE_VARIABLE "TERN_HANG_DEADLINE"

enum {
    OPAL_HANG_INTERVAL = 500, /* milliseconds between questions, unless a rank says otherwise */
    OPAL_HANG_PEERS = 12,
    OPAL_HANG_LOCKS = 4,
    OPAL_HANG_THREADS = 4,  /* that are described; all are counted */
    OPAL_HANG_RANKS = 4096, /* that a cycle can name */
    OPAL_HANG_DETAILED = 1, /* the bit of a question that asks for the call and its site */
    OPAL_HANG_PEER = '\1',
};

struct opal_hang_site {
    char module[512]; /* the path of the program or library; empty if unknown */
    uint64_t address; /* as linked */
};

struct opal_hang_wait {
    char call[64];
    struct opal_hang_site site;
    /* Lines. Each OPAL_HANG_PEER stands for the next of `peers`, so that ranks can share a line. */
    char text[1024];
    int32_t peers[OPAL_HANG_PEERS];
    uint32_t peer_count;
    /* Of a blocking collective: a number that all members give its communicator, and only they; else 0. */
    uint64_t collective;
    uint32_t turn; /* how many collectives that communicator has begun */
};

/* Written by one rank. */
struct opal_hang_answer {
    _Atomic uint32_t begun, finished; /* the questions that one thread has answered, and that all have */
    _Atomic uint32_t wait_count;
    bool stuck;      /* nothing but another rank can free it */
    bool finalizing; /* it waits for all the others to enter MPI_Finalize */
    bool finalized;  /* it has left that call, and goes on with a session */
    bool spare;      /* a deadlock is to be reported, but not ended */
    uint64_t stamp;  /* grows whenever the rank does anything */
    uint64_t sent, received;
    uint64_t awaited[OPAL_HANG_RANKS / 64];            /* a bit for each rank */
    uint64_t wanted_lock, held_locks[OPAL_HANG_LOCKS]; /* named alike by all ranks; 0 for none */
    struct opal_hang_wait waits[OPAL_HANG_THREADS];
};

struct opal_hang_segment {
    _Atomic uint32_t question; /* written by mpirun */
    _Atomic int interval;      /* written by any rank; 0 until then */
    struct opal_hang_answer answers[];
};

/* "ring.c:14", or "ring+0x11d4" without debug information. It runs addr2line. The caller frees the text. */
char *opal_hang_site_text(const struct opal_hang_site *site);
/* Prints a wait's lines, with `indent` spaces before all but the first. A peer whose bit is set in `relative`
 * is a distance from each of several ranks. */
void opal_hang_print(FILE *out, const struct opal_hang_wait *wait, const char *site, int indent,
                     unsigned relative);
/* Prints "rank 3" or "ranks 0-3,8", of which a long list is cut short. Returns the length. */
int opal_print_ranks(FILE *out, const int *ranks, int count);
