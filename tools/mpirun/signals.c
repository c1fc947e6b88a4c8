/* Which signal means what to mpirun. */
#include "tools/mpirun/signals.h"

#include "opal/error.h"

#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

enum { SIGNAL_STACK_SIZE = 64 << 10 };

/* Faults of mpirun or of its libraries, which cannot wait their turn. */
static const int crashes[] = {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
/* The other signals that would kill it, apart from the real-time ones. */
static const int killers[] = {SIGALRM,   SIGHUP,  SIGINT,  SIGIO,   SIGPIPE,   SIGPROF, SIGPWR, SIGQUIT,
                              SIGSTKFLT, SIGTERM, SIGUSR1, SIGUSR2, SIGVTALRM, SIGXCPU, SIGXFSZ};

static sigset_t explained, watched, original_mask;

static bool is_crash(int number)
{
    for (size_t i = 0; i < OPAL_COUNT_OF(crashes); i++)
        if (crashes[i] == number)
            return true;
    return false;
}

/* It allocates nothing, and does not wait for a stalled reader. */
static void on_death(int number)
{
    char text[200];
    int length = snprintf(text, sizeof text, "%s: killed by signal %d (%s)%s\n", opal_speaker, number,
                          sigdescr_np(number) ?: "real-time",
                          is_crash(number) ? "; a limit (ulimit -a) may be too low" : "");
    if (poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, 0) > 0)
        (void)!write(STDERR_FILENO, text, (size_t)length);
    signal(number, SIG_DFL);
    raise(number);
}

/* One that is ignored, as under nohup, stays so. */
static void explain(int number)
{
    struct sigaction action;
    if (sigaction(number, NULL, &action) != 0 || action.sa_handler != SIG_DFL)
        return;
    action = (struct sigaction){.sa_handler = on_death, .sa_flags = SA_ONSTACK};
    sigfillset(&action.sa_mask);
    if (sigaction(number, &action, NULL) == 0)
        sigaddset(&explained, number);
}

void signals_explain_death(void)
{
    static char spare_stack[SIGNAL_STACK_SIZE]; /* for when the stack has overflowed */
    stack_t stack;
    if (sigaltstack(NULL, &stack) == 0 && stack.ss_flags & SS_DISABLE)
        sigaltstack(&(stack_t){.ss_sp = spare_stack, .ss_size = sizeof spare_stack}, NULL);
    sigemptyset(&explained);
    for (size_t i = 0; i < OPAL_COUNT_OF(crashes); i++)
        explain(crashes[i]);
    for (size_t i = 0; i < OPAL_COUNT_OF(killers); i++)
        explain(killers[i]);
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
        explain(number);
}

void signals_block(void)
{
    static const int always[] = {SIGCHLD, SERVER_SIGNAL, SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP};
    watched = explained;
    for (size_t i = 0; i < OPAL_COUNT_OF(crashes); i++)
        sigdelset(&watched, crashes[i]);
    for (size_t i = 0; i < OPAL_COUNT_OF(always); i++)
        sigaddset(&watched, always[i]);
    pthread_sigmask(SIG_BLOCK, &watched, &original_mask);
    signal(SIGCHLD, SIG_DFL); /* if ignored, it would discard the ranks' statuses */
    signal(SIGINT, SIG_DFL);  /* a script's background jobs ignore it, and the ranks would too */
}

void signals_unblock(void)
{
    sigset_t set = watched;
    sigdelset(&set, SIGPIPE);
    sigdelset(&set, SIGXFSZ);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
}

void signals_restore(void)
{
    for (int number = 1; number <= SIGRTMAX; number++)
        if (sigismember(&explained, number) == 1)
            signal(number, SIG_DFL);
    pthread_sigmask(SIG_SETMASK, &original_mask, NULL);
}

int signals_await(const struct job *job, uint64_t until)
{
    uint64_t now = opal_now(), left = until > now ? until - now : 0;
    struct timespec wait = {.tv_sec = (time_t)(left / OPAL_SECOND), .tv_nsec = (long)(left % OPAL_SECOND)};
    int number = sigtimedwait(&watched, NULL, until == NEVER ? NULL : &wait);
    switch (number) {
    case SIGUSR1:
    case SIGUSR2:
        launch_signal(job, number);
        return 0;
    case SIGTSTP:
        launch_signal(job, SIGSTOP);
        raise(SIGSTOP);
        launch_signal(job, SIGCONT);
        return 0;
    case SIGPIPE: /* for this and the next, the write has failed too */
    case SIGXFSZ:
    case SERVER_SIGNAL:
    case -1:
        return 0;
    default:
        return number;
    }
}
