/* The benchmark suite's workloads and what they share. The suite uses MPI-3 and Linux alone, never
 * Tern's internals, so that any MPI's mpicc builds it. MPI errors are fatal, so none is checked.
 *
 * A job is one workload at one size. Its send buffer holds a pattern that depends on the rank, the
 * offset and a seed; after one iteration every byte of its receive buffer is known. */
#pragma once

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>

struct bench_job {
    int rank, ranks;
    int size;   /* bytes in a message */
    int window; /* messages in flight in a stream */
    unsigned seed;
    bool on_device; /* the buffers are CUDA device memory */

    /* Set by the workload's prepare. */
    unsigned char *send, *receive;
    unsigned char *host_send, *host_receive; /* the same, or their images if they are on a device */
    size_t send_bytes, receive_bytes;
    int messages; /* what an iteration's time is divided by; 1 unless set */
    int senders;  /* ranks that send at once, for the bandwidth; 1 unless set */
    MPI_Request *requests;
    MPI_Datatype type;     /* MPI_BYTE unless set */
    size_t stride;         /* between the buffers of a window's messages; 0 if they share one */
    void (*release)(void); /* optional: undoes what else was prepared */
};

enum bench_report { BENCH_LATENCY, BENCH_AVERAGE_LATENCY, BENCH_BANDWIDTH, BENCH_MESSAGE_RATE };
enum bench_ranks { BENCH_ANY_RANKS, BENCH_TWO_RANKS, BENCH_EVEN_RANKS };

struct bench_workload {
    const char *name, *summary;
    enum bench_report report;
    enum bench_ranks ranks;
    int smallest, largest; /* the default sizes; if they are equal, the only size */
    int unit;              /* if not 0, sizes are multiples of this */
    bool sums;             /* the buffers hold doubles whose sums are exact */
    bool host_only;        /* it touches the buffers as it runs */
    void (*prepare)(struct bench_job *job);
    void (*run)(struct bench_job *job, long iterations);
    /* Counts the wrong bytes, or doubles, that a run of one iteration left on this rank. */
    size_t (*check)(const struct bench_job *job);
    /* Replaces everything above in a workload that times nothing. */
    void (*instead)(struct bench_job *job, bool csv);
};

/* Each table ends with a null name. */
extern const struct bench_workload bench_p2p[], bench_datatypes[], bench_collectives[], bench_onesided[],
    bench_files[], bench_scaling[], bench_footprint[];

/* For the first `count` of the job's requests. */
static inline void bench_wait(const struct bench_job *job, int count)
{
    /* Volatile, or GCC takes MPICH's MPI_STATUSES_IGNORE for an array that is too short. */
    MPI_Status *volatile ignore = MPI_STATUSES_IGNORE;
    MPI_Waitall(count, job->requests, ignore);
}

/* job.c */
_Noreturn void bench_die(const char *format, ...) __attribute__((format(printf, 1, 2)));
void *bench_allocate(size_t bytes);
void bench_buffers(struct bench_job *job, size_t send_bytes, size_t receive_bytes);
void bench_fill(struct bench_job *job, bool sums);
/* Brings host_receive up to date. */
void bench_fetch(struct bench_job *job);
/* Collective. */
void bench_choose_device(const struct bench_job *job);
void bench_release(struct bench_job *job);
double bench_term(const struct bench_job *job, int rank, size_t index);
/* Count the bytes of receive[at, at + length) that differ from sender's send[from, ...), or that
 * were written at all. */
size_t bench_differences(const struct bench_job *job, size_t at, size_t length, int sender, size_t from);
size_t bench_overwritten(const struct bench_job *job, size_t at, size_t length);
void bench_ping_pong(struct bench_job *job, int count, long iterations);
double bench_microseconds(void);
double bench_median(double *values, int count); /* sorts them */

/* distance.c. Opening is collective. The time of a cache line's trip from rank 0 to rank 1, in
 * microseconds, is 0 on other ranks, and unless the two are bound to different CPUs of one host. */
void bench_distance_open(int rank, int ranks);
double bench_distance(void);
