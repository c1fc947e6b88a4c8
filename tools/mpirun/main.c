/* mpirun and mpiexec: starts a job on this node, serves it over PMIx, and reports how it ended.
 * A job that reaches other hosts goes to another launcher. */
#include "config.h"
#include "opal/error.h"
#include "tools/mpirun/abi.h"
#include "tools/mpirun/handoff.h"
#include "tools/mpirun/hang.h"
#include "tools/mpirun/output.h"
#include "tools/mpirun/spawn.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

/* For a filter that a rank left behind, as in "program > >(gzip)", to finish. */
#define STRAGGLER_PATIENCE OPAL_SECOND

/* Otherwise a pipe or socket could take the place of a standard file that was closed. */
static void fill_standard_files(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            opal_fatal("cannot open /dev/null");
}

static struct outcome own_failure(void)
{
    return (struct outcome){.status = EXIT_FAILURE, .message = opal_strdup(opal_error_text())};
}

static struct outcome run(struct job *job)
{
    if (placement_plan(job) != MPI_SUCCESS || launch_prepare(job) != MPI_SUCCESS)
        return own_failure();
    supervise_block_signals();
    bool started = server_start(job) == MPI_SUCCESS && hang_prepare(job) == MPI_SUCCESS &&
                   launch_ranks(job) == MPI_SUCCESS;
    struct outcome outcome = started ? supervise_job(job) : own_failure();
    if (outcome.status == 0)
        output_await_writers(STRAGGLER_PATIENCE);
    launch_clean_up(job);

    /* Only output is left, and the user need not wait for a stalled reader to take it. */
    sigset_t all_but_pipe;
    sigfillset(&all_but_pipe);
    sigdelset(&all_but_pipe, SIGPIPE);
    pthread_sigmask(SIG_UNBLOCK, &all_but_pipe, NULL);
    if (outcome.signal) {
        output_await_writers(STRAGGLER_PATIENCE);
    } else if (output_finish() != MPI_SUCCESS) {
        free(outcome.message);
        outcome = own_failure();
    }
    return outcome;
}

int main(int argc, char **argv)
{
    static struct job job; /* PMIx's thread may use it until the process is gone */
    opal_speaker = "mpirun";
    fill_standard_files();
    if (argc < 1 || spawn_parse_options(argv, &job) != MPI_SUCCESS)
        opal_fatal("%s", opal_error_text());
    if (job.options.help) {
        options_print_help();
        return EXIT_SUCCESS;
    }
    if (job.options.version) {
        puts("mpirun (Tern) " PACKAGE_VERSION);
        return EXIT_SUCCESS;
    }
    if (abi_select(&job.options) != MPI_SUCCESS)
        opal_fatal("%s", opal_error_text());
    if (handoff_is_needed(&job.options)) {
        hang_set_deadline(job.options.timeout);
        handoff_run(&job.options);
        opal_warn("%s", opal_error_text());
        _exit(EXIT_FAILURE);
    }
    struct outcome outcome = run(&job);
    if (outcome.message && !(job.spawned && outcome.signal)) /* whoever passed the signal on has spoken */
        fprintf(stderr, "%s: %s\n", opal_speaker, outcome.message); /* it may be too long for opal_warn */
    if (outcome.signal == SIGINT)
        raise(SIGINT);     /* a shell leaves its loop only if the command died of the signal */
    _exit(outcome.status); /* exit would run libraries' destructors under PMIx's thread */
}
