/* An optional thread that makes progress while the program is outside MPI. */
#include "ompi/runtime/runtime.h"
#include "opal/param.h"

#include <pthread.h>
#include <signal.h>

OPAL_PARAM_BOOL(progress_thread, false,
                "Make progress in a thread while the program computes; every MPI call then takes a lock");

static pthread_t thread;
static bool running, stopping;

static void *run(void *unused)
{
    static const struct opal_wait fresh = {.background = true};
    opal_lock();
    for (struct opal_wait wait = fresh; !stopping;)
        if (opal_progress_briefly())
            wait = fresh;
        else
            opal_wait_idle(&wait, NULL, NULL);
    opal_unlock();
    return unused;
}

/* The program's signals are not for this thread. */
static void create(void)
{
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    int error = pthread_create(&thread, NULL, run, NULL);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (error)
        opal_fatal("cannot start the progress thread: %s", strerror(error));
    pthread_setname_np(thread, "tern-progress");
}

bool ompi_progress_thread_wanted(void)
{
    return progress_thread;
}

void ompi_progress_thread_start(void)
{
    if (!progress_thread || running)
        return;
    running = true;
    create();
}

void ompi_progress_thread_stop(void)
{
    if (!running || stopping)
        return;
    stopping = true;
    opal_wake_threads();
    opal_unlock();
    pthread_join(thread, NULL);
    opal_lock();
    running = stopping = false;
}
