/* The progress thread, which waits for ever as if it were inside an MPI call. */
#include "ompi/base/progress_thread.h"

#include "opal/error.h"
#include "opal/param.h"
#include "opal/progress.h"

#include <pthread.h>

OPAL_PARAM_BOOL(progress_thread, false,
                "Make progress in a thread while the program computes; every MPI call then takes a lock");

static pthread_t thread;
static bool running, stopping;

static void *run(void *unused)
{
    opal_lock();
    for (struct opal_wait wait = {.background = true}; !stopping;)
        opal_wait_step(&wait, NULL, NULL);
    opal_unlock();
    return unused;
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
    /* It is no helper: it waits as the program's threads do. */
    if (opal_thread_start("tern-progress", run, &thread) != MPI_SUCCESS)
        opal_fatal("progress_thread: %s", opal_error_text());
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
