/* A job on this node, and the steps of its life in the order that main takes them. Three threads
 * see it: the main one, PMIx's, which writes only the atomic members, and the one that forwards
 * output, which has its own state. */
#pragma once

#include "tools/mpirun/options.h"

#include <signal.h>
#include <stdatomic.h>

/* How far a rank has come, as the PMIx server sees it. */
enum stage {
    STAGE_STARTED,
    STAGE_INITIALIZED,
    STAGE_FINALIZED,
    STAGE_LOST, /* its connection closed before it finalised */
};

struct rank {
    int app;
    hwloc_cpuset_t cpus; /* NULL if unbound */
    pid_t pid;           /* also names its process group; 0 until it is started */
    siginfo_t end;       /* how the process ended; si_pid is 0 while it runs */
    _Atomic enum stage stage;
};

struct abort_request {
    int rank, status;
    char *reason;
};

struct job {
    struct options options;
    hwloc_topology_t topology;
    struct rank *ranks;
    int size;
    int universe_size; /* how many ranks would be useful here */
    bool spawned;      /* by MPI_Comm_spawn, whose caller waits for MPI_Init */
    struct abort_request *_Atomic first_abort;
};

/* placement.c: decides the number of ranks, and each one's app and CPUs. */
int placement_plan(struct job *job);

/* server.c: the PMIx server. It raises SERVER_SIGNAL after changing an atomic member of the job. */
#define SERVER_SIGNAL SIGURG
int server_start(struct job *job);
const char *server_job_name(void);
/* Adds what a rank needs to reach the server to a malloc'ed environment. */
int server_add_environment(int rank, char ***environment);

/* launch.c: the processes. launch_prepare comes before any thread starts or signal is blocked. */
int launch_prepare(const struct job *job);
/* If this fails, no rank has run its program. */
int launch_ranks(struct job *job);
/* Why an ended rank never ran its program, or NULL if it did. The caller frees the text. */
char *launch_failure(const struct job *job, int rank);
/* Whether the rank's process has let go of its memory. Its exit status may still be seconds away. */
bool launch_is_dying(const struct rank *rank);
/* Signals every rank, what it has started, and the jobs that have been spawned. */
void launch_signal(const struct job *job, int signal);
/* Kills whatever is left of the job, and collects the ranks. */
void launch_clean_up(const struct job *job);

/* supervise.c: how the job ends. */
struct outcome {
    int status;
    int signal;    /* that mpirun received, and that ended the job; else 0 */
    char *message; /* NULL if all went well */
};
/* Blocks the signals that supervise_job takes, before any thread starts. */
void supervise_block_signals(void);
/* Returns when all ranks have ended, or have been asked to and have had their time. */
struct outcome supervise_job(struct job *job);
