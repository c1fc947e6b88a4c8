/* Watches a running job, and decides when and why it ends. The main thread sleeps here until a
 * signal comes (from the user, from the kernel for an ended rank, or from the PMIx server) or it is time
 * to look for a deadlock. Only the first cause of failure is reported, since the later ones are mostly its
 * effects. */
#include "tools/mpirun/hang.h"
#include "tools/mpirun/spawn.h"

#include <sys/wait.h>

#define NEVER UINT64_MAX

/* How long ranks get to obey a signal before they are killed. */
#define FAILURE_GRACE (250 * OPAL_MILLISECOND)
#define INTERRUPT_GRACE (2 * OPAL_SECOND)
/* A dying process loses its connection first. Its exit status, which says more, is worth this wait; and the
 * longer one if the kernel is still freeing its memory by then. */
#define STATUS_PATIENCE (250 * OPAL_MILLISECOND)
#define DEATH_PATIENCE (10 * OPAL_SECOND)

enum { DEADLOCK_STATUS = 123, TIMEOUT_STATUS = 124 /* as timeout(1) */ };

struct watch {
    struct job *job;
    struct outcome outcome;
    int running;
    int lost_rank;     /* the first that lost its connection, or -1 */
    bool dies_slowly;  /* that rank has been given DEATH_PATIENCE */
    bool ending;       /* the ranks have been told to stop */
    uint64_t timeout;  /* this and the next are times on opal_now's clock */
    uint64_t deadline; /* for the lost rank's status or, when ending, for all ranks */
};

static sigset_t watched;

void supervise_block_signals(void)
{
    static const int signals[] = {SIGCHLD, SERVER_SIGNAL, SIGINT,  SIGTERM, SIGQUIT,
                                  SIGUSR1, SIGUSR2,       SIGTSTP, SIGPIPE};
    sigemptyset(&watched);
    for (size_t i = 0; i < OPAL_COUNT_OF(signals); i++)
        sigaddset(&watched, signals[i]);
    struct sigaction hangup;
    sigaction(SIGHUP, NULL, &hangup);
    if (hangup.sa_handler != SIG_IGN) /* as under nohup */
        sigaddset(&watched, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &watched, NULL);
    signal(SIGCHLD, SIG_DFL); /* if ignored, it would discard the ranks' statuses */
    signal(SIGINT, SIG_DFL);  /* a script's background jobs ignore it, and the ranks would too */
}

/* Takes ownership of `message`. */
static void set_outcome(struct watch *watch, int status, char *message)
{
    free(watch->outcome.message);
    watch->outcome.message = message;
    watch->outcome.status = status & 255 ? status & 255 : EXIT_FAILURE;
}

static void stop_ranks(struct watch *watch, int signal, uint64_t grace)
{
    watch->ending = true;
    watch->deadline = opal_now() + grace;
    launch_signal(watch->job, signal);
    launch_signal(watch->job, SIGCONT);
}

static void fail(struct watch *watch, int status, char *message)
{
    set_outcome(watch, status, message);
    stop_ranks(watch, SIGTERM, FAILURE_GRACE);
}

static void collect_ends(struct watch *watch)
{
    for (int i = 0; i < watch->job->size; i++) {
        struct rank *rank = &watch->job->ranks[i];
        if (rank->end.si_pid)
            continue;
        waitid(P_PID, rank->pid, &rank->end, WEXITED | WNOHANG | WNOWAIT);
        watch->running -= rank->end.si_pid != 0;
    }
    int status = spawn_collect();
    if (status && !watch->ending)
        fail(watch, status, opal_format("a spawned job ended with status %d", status));
}

static bool anything_runs(const struct watch *watch)
{
    return watch->running || spawn_any_running();
}

/* Looks at a rank whose process has ended. */
static void judge_end(struct watch *watch, int rank, enum stage stage, bool job_uses_mpi)
{
    const siginfo_t *end = &watch->job->ranks[rank].end;
    int status = end->si_status;
    char *never_ran = launch_failure(watch->job, rank);
    if (never_ran)
        fail(watch, status, never_ran);
    else if (end->si_code != CLD_EXITED)
        fail(watch, 128 + status,
             opal_format("rank %d was killed by signal %d (%s)", rank, status, strsignal(status)));
    else if (stage == STAGE_INITIALIZED || stage == STAGE_LOST)
        fail(watch, status,
             opal_format("rank %d exited with status %d without calling MPI_Finalize", rank, status));
    else if (stage == STAGE_STARTED && job_uses_mpi)
        fail(watch, status,
             opal_format(
                 "rank %d exited with status %d without calling MPI_Init, where other ranks wait for it",
                 rank, status));
    else if (status != 0 && stage == STAGE_STARTED)
        fail(watch, status, opal_format("rank %d exited with status %d", rank, status));
    else if (status != 0 && !watch->outcome.message) /* nobody waits for it, so the others may finish */
        set_outcome(watch, status, opal_format("rank %d exited with status %d", rank, status));
}

static void judge_loss(struct watch *watch)
{
    const struct rank *rank = &watch->job->ranks[watch->lost_rank];
    if (rank->end.si_pid) {
        judge_end(watch, watch->lost_rank, STAGE_LOST, true);
        return;
    }
    if (opal_now() < watch->deadline)
        return;
    if (!watch->dies_slowly && launch_is_dying(rank)) {
        watch->dies_slowly = true;
        watch->deadline = opal_now() + DEATH_PATIENCE;
        return;
    }
    fail(watch, EXIT_FAILURE, opal_format("rank %d left without calling MPI_Finalize", watch->lost_rank));
}

static void judge_time(struct watch *watch)
{
    const struct job *job = watch->job;
    char *report;
    if (opal_now() >= watch->timeout) {
        report = hang_survey(job);
        fail(watch, TIMEOUT_STATUS,
             opal_format("the job ran past its --timeout of %g s%s", job->options.timeout, report));
        free(report);
    } else if (opal_now() >= hang_next_look() && (report = hang_look(job))) {
        fail(watch, DEADLOCK_STATUS, report);
    }
}

static void judge(struct watch *watch)
{
    const struct job *job = watch->job;
    /* An aborting rank exits only after its request is here, so its end is never misread.
     * Reading the request first also makes the deaths that came before it visible. */
    const struct abort_request *request = job->first_abort;
    bool job_uses_mpi = job->spawned;
    for (int rank = 0; rank < job->size; rank++) {
        enum stage stage = job->ranks[rank].stage;
        job_uses_mpi |= stage != STAGE_STARTED;
        if (stage == STAGE_LOST && watch->lost_rank < 0) {
            watch->lost_rank = rank;
            watch->deadline = opal_now() + STATUS_PATIENCE;
        }
    }
    if (watch->lost_rank >= 0) {
        judge_loss(watch);
        return;
    }
    if (request)
        fail(watch, request->status, opal_format("rank %d: %s", request->rank, request->reason));
    for (int rank = 0; rank < job->size && !watch->ending; rank++)
        if (job->ranks[rank].end.si_pid)
            judge_end(watch, rank, job->ranks[rank].stage, job_uses_mpi);
    if (!watch->ending && anything_runs(watch))
        judge_time(watch);
}

static void handle(struct watch *watch, int signal)
{
    switch (signal) {
    case SIGCHLD:
        collect_ends(watch);
        break;
    case SIGUSR1:
    case SIGUSR2:
        launch_signal(watch->job, signal);
        break;
    case SIGTSTP:
        launch_signal(watch->job, SIGSTOP);
        raise(SIGSTOP);
        launch_signal(watch->job, SIGCONT);
        break;
    case SIGINT:
    case SIGTERM:
    case SIGQUIT:
    case SIGHUP:
        if (watch->ending) {
            watch->deadline = 0;
            break;
        }
        watch->outcome.signal = signal;
        set_outcome(watch, 128 + signal,
                    opal_format("ended the job on signal %d (%s)", signal, strsignal(signal)));
        stop_ranks(watch, signal, INTERRUPT_GRACE);
        break;
    default:
        break;
    }
}

/* Returns -1 if the time comes first. */
static int await_signal(uint64_t until)
{
    uint64_t now = opal_now(), left = until > now ? until - now : 0;
    struct timespec wait = {.tv_sec = (time_t)(left / OPAL_SECOND), .tv_nsec = (long)(left % OPAL_SECOND)};
    return sigtimedwait(&watched, NULL, until == NEVER ? NULL : &wait);
}

struct outcome supervise_job(struct job *job)
{
    struct watch watch = {
        .job = job, .running = job->size, .lost_rank = -1, .timeout = NEVER, .deadline = NEVER};
    if (job->options.timeout > 0)
        watch.timeout = opal_now() + (uint64_t)(job->options.timeout * OPAL_SECOND);
    while (anything_runs(&watch) && !(watch.ending && opal_now() >= watch.deadline)) {
        uint64_t next_look = OPAL_MIN(watch.timeout, hang_next_look());
        handle(&watch, await_signal(watch.deadline == NEVER ? next_look : watch.deadline));
        if (!watch.ending)
            judge(&watch);
    }
    return watch.outcome;
}
