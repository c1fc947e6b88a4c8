/* The distance between ranks 0 and 1: the time that a cache line takes from one to the other, with
 * no MPI involved. It is the floor under any latency, and a hypervisor can change it at any moment. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "bench.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* The time depends a little on a line's address, so the result is the median over several lines,
 * which also hides an interrupt and the wait for the other rank. */
enum { LINES = 15, ROUND_TRIPS = 40 };

struct line {
    _Alignas(256) atomic_ulong turn; /* even: rank 0 writes next; odd: rank 1 */
};

struct offer {
    char name[64];
    cpu_set_t cpus;
};

static struct line *lines;
static unsigned long next_turn;

static struct line *map_lines(int descriptor)
{
    void *memory = mmap(NULL, LINES * sizeof *lines, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (memory == MAP_FAILED)
        bench_die("cannot map shared memory: %s", strerror(errno));
    return memory;
}

/* Rank 0's side. The name exists only while rank 1 answers. */
static int offer_lines(struct offer *offer, int *accepted)
{
    snprintf(offer->name, sizeof offer->name, "/tern_bench.%d.%.0f", getpid(), bench_microseconds());
    int descriptor = shm_open(offer->name, O_RDWR | O_CREAT | O_EXCL, 0600);
    if (descriptor < 0 || ftruncate(descriptor, LINES * sizeof *lines))
        bench_die("cannot create shared memory %s: %s", offer->name, strerror(errno));
    MPI_Send(offer, sizeof *offer, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    MPI_Recv(accepted, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    shm_unlink(offer->name);
    return descriptor;
}

/* Rank 1's side. On another host the name is missing; on a shared CPU spinning would time the scheduler. */
static int accept_lines(cpu_set_t *cpus, int *accepted)
{
    struct offer offer;
    MPI_Recv(&offer, sizeof offer, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    int descriptor = shm_open(offer.name, O_RDWR, 0);
    CPU_AND(cpus, cpus, &offer.cpus);
    *accepted = descriptor >= 0 && CPU_COUNT(cpus) == 0;
    MPI_Send(accepted, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    return descriptor;
}

void bench_distance_open(int rank, int ranks)
{
    if (ranks < 2 || rank > 1)
        return;
    struct offer own = {0};
    if (sched_getaffinity(0, sizeof own.cpus, &own.cpus))
        bench_die("cannot read the CPU binding: %s", strerror(errno));
    int accepted = 0;
    int descriptor = rank == 0 ? offer_lines(&own, &accepted) : accept_lines(&own.cpus, &accepted);
    if (accepted)
        lines = map_lines(descriptor);
    if (descriptor >= 0)
        close(descriptor);
    next_turn = (unsigned long)rank;
}

double bench_distance(void)
{
    if (!lines)
        return 0;
    double times[LINES];
    unsigned long end = next_turn + 2UL * ROUND_TRIPS;
    for (int i = 0; i < LINES; i++) {
        double start = bench_microseconds();
        /* Relaxed: the counter is the only shared datum. */
        for (unsigned long turn = next_turn; turn < end; turn += 2) {
            while (atomic_load_explicit(&lines[i].turn, memory_order_relaxed) != turn)
                continue;
            atomic_store_explicit(&lines[i].turn, turn + 1, memory_order_relaxed);
        }
        times[i] = (bench_microseconds() - start) / (2 * ROUND_TRIPS);
    }
    next_turn = end;
    return bench_median(times, LINES);
}
