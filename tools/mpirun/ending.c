/* Ends a job's processes without losing what they have printed. processes.h defines their roles.
 *
 * 1. The MPI programs flush their streams.
 * 2. If the user sent a signal, workers and readers get it, and their time to save. Otherwise workers get
 *    SIGTERM, and readers a moment later.
 * 3. Filters have now lost their input, and finish.
 * 4. The last output goes to mpirun's reader.
 *
 * Each wait ends as soon as it can. SIGKILL takes whatever outlasts its wait. */
#include "opal/error.h"
#include "tools/mpirun/output.h"
#include "tools/mpirun/processes.h"
#include "tools/mpirun/signals.h"
#include "tools/mpirun/spawn.h"

/* For a step that takes no time unless something is wrong. */
#define MOMENT OPAL_SECOND
/* After Ctrl-C, which asks for a prompt end. */
#define INTERRUPT_GRACE (2 * OPAL_SECOND)
/* For any wait, once the user has insisted. */
#define HURRIED_WAIT (250 * OPAL_MILLISECOND)
/* A signal that comes again this soon is no insisting: timeout(1) sends it to mpirun, and to its group. */
#define ECHO_TIME (200 * OPAL_MILLISECOND)
#define LONGEST_PAUSE (100 * OPAL_MILLISECOND)
/* Has a spawned job's mpirun end it as after a failure, as any signal does that is not a user's request. */
#define FAILURE_SIGNAL SIGRTMIN

struct ending {
    struct job *job;
    struct outcome *outcome;
    uint64_t start;
    uint64_t hurried_since; /* or 0 */
};

static bool is_request(int signal)
{
    return signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT;
}

static void note_request(struct ending *ending, int signal)
{
    if (ending->hurried_since || (ending->outcome->signal && opal_now() - ending->start < ECHO_TIME))
        return;
    ending->hurried_since = opal_now();
    spawn_signal(signal);
    if (!ending->outcome->message)
        outcome_set_signal(ending->outcome, signal);
}

/* Says whether the condition came true in time. Nothing tells of most of these, so it looks ever more rarely.
 */
static bool await(struct ending *ending, bool condition(struct job *job), uint64_t patience)
{
    uint64_t start = opal_now(), deadline = patience == NEVER ? NEVER : start + patience;
    while (!condition(ending->job)) {
        uint64_t now = opal_now();
        if (ending->hurried_since)
            deadline = OPAL_MIN(deadline, OPAL_MAX(start, ending->hurried_since) + HURRIED_WAIT);
        if (now >= deadline)
            return false;
        uint64_t pause = OPAL_MIN((now - start) / 4 + OPAL_MILLISECOND, LONGEST_PAUSE);
        int signal = signals_await(ending->job, OPAL_MIN(now + pause, deadline));
        if (is_request(signal))
            note_request(ending, signal);
    }
    return true;
}

/* ---- Conditions ---- */

static bool all_have_flushed(struct job *job)
{
    processes_find(job);
    return processes_have_flushed();
}

static bool workers_are_gone(struct job *job)
{
    processes_find(job);
    return processes_count(ROLE_WORKER) == 0;
}

static bool readers_are_gone(struct job *job)
{
    processes_find(job);
    return processes_count(ROLE_READER) == 0;
}

/* It also kills what has turned out to be no filter, such as an MPI program that was still starting. */
static bool all_are_gone(struct job *job)
{
    processes_find(job);
    processes_signal(job, ROLE_READER, SIGKILL);
    spawn_collect();
    return processes_count(ROLE_FILTER) == 0 && !spawn_any_running();
}

static bool output_is_over(struct job *job)
{
    (void)job;
    return output_has_ended();
}

/* ---- Steps ---- */

static void flush(struct ending *ending, uint64_t patience)
{
    processes_find(ending->job);
    processes_signal(ending->job, ROLE_FILTER, SIGCONT);
    processes_request_flush();
    await(ending, all_have_flushed, patience);
}

static void pass_on(struct ending *ending, int signal, uint64_t grace)
{
    flush(ending, MOMENT);
    processes_signal(ending->job, ROLE_READER, signal);
    if (!await(ending, readers_are_gone, grace))
        flush(ending, MOMENT);
}

static void terminate(struct ending *ending, uint64_t grace)
{
    flush(ending, OPAL_MAX(grace, MOMENT));
    processes_signal(ending->job, ROLE_WORKER, SIGTERM);
    if (!await(ending, workers_are_gone, MOMENT)) {
        flush(ending, MOMENT);
        processes_signal(ending->job, ROLE_WORKER, SIGKILL);
    }
    if (!await(ending, readers_are_gone, MOMENT)) {
        processes_signal(ending->job, ROLE_READER, SIGTERM);
        await(ending, readers_are_gone, MOMENT);
    }
}

static void end_processes(struct ending *ending, uint64_t grace)
{
    int signal = ending->outcome->signal;
    spawn_signal(is_request(signal) ? signal : FAILURE_SIGNAL);
    spawn_signal(SIGCONT);
    output_make_room();
    if (is_request(signal))
        pass_on(ending, signal, grace);
    else
        terminate(ending, grace);
    uint64_t patience = OPAL_MAX(grace, MOMENT);
    if (!await(ending, all_are_gone, patience) &&
        processes_count(ROLE_FILTER) > processes_count(ROLE_READER) && !ending->hurried_since)
        opal_warn("killed a filter that had not finished %g s after its rank; --grace sets that time",
                  (double)patience / OPAL_SECOND);
    processes_signal(ending->job, ROLE_FILTER, SIGKILL);
}

int ending_run(struct job *job, struct outcome *outcome)
{
    struct ending ending = {.job = job, .outcome = outcome, .start = opal_now()};
    uint64_t grace = (uint64_t)(job->options.grace * OPAL_SECOND);
    if (outcome->signal == SIGINT || outcome->signal == SIGQUIT)
        grace = OPAL_MIN(grace, INTERRUPT_GRACE);
    /* What the ranks have left behind may be about to print. */
    if (!outcome->message)
        await(&ending, output_is_over, MOMENT);
    processes_find(job);
    if (processes_count(ROLE_FILTER) || spawn_any_running())
        end_processes(&ending, grace);
    launch_signal(job, SIGKILL);
    /* A writer that has left the job may still be passing output on. */
    if (outcome->message)
        await(&ending, output_is_over, MOMENT);
    output_stop();
    return await(&ending, output_is_over, outcome->signal ? OPAL_MAX(grace, MOMENT) : NEVER) ? output_result()
                                                                                             : MPI_SUCCESS;
}
