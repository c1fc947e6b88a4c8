/* Starting and ending MPI. */
#include "mca/pml/pml.h"
#include "ompi/datatype/type.h"
#include "ompi/hang/hang.h"
#include "ompi/p2p/p2p.h"
#include "ompi/runtime/runtime.h"
#include "ompi/runtime/stats.h"
#include "opal/param.h"

#include <pthread.h>

_Atomic enum ompi_phase ompi_phase;
int ompi_thread_level;

static pthread_t main_thread;

static int init(int required, int *provided)
{
    if (atomic_load(&ompi_phase) != OMPI_BEFORE_INIT)
        return OPAL_ERROR(MPI_ERR_OTHER, "MPI has already been initialised");
    OPAL_TRY(hang_run_with_helpers(opal_rte_init));
    OPAL_TRY(ompi_check_pointer("provided", provided));
    if (required != MPI_THREAD_SINGLE && required != MPI_THREAD_FUNNELED &&
        required != MPI_THREAD_SERIALIZED && required != MPI_THREAD_MULTIPLE)
        return OPAL_ERROR(MPI_ERR_ARG, "required is %d, which is not a level of thread support", required);
    OPAL_TRY(opal_params_read());
    int error = hang_run_with_helpers(pml_init); /* its plug-ins add parameters */
    if (opal_job.rank == 0)
        opal_params_warn_unknown();
    OPAL_TRY(error);
    opal_cuda_init();
    ompi_types_init();
    ompi_comms_init();
    OPAL_TRY(opal_rte_share());
    pml_explain();
    hang_watch();
    ompi_stats_start();

    main_thread = pthread_self();
    *provided = ompi_thread_level = required;
    opal_threaded = required == MPI_THREAD_MULTIPLE;
    ompi_unguarded = !opal_threaded && !ompi_stats_on;
    atomic_store(&ompi_phase, OMPI_RUNNING);
    return MPI_SUCCESS;
}

OMPI_API(Init, int *argc, char ***argv)
{
    (void)argc, (void)argv;
    return OMPI_CALL_ANYTIME(init(MPI_THREAD_SINGLE, &(int){0}));
}

OMPI_API(Init_thread, int *argc, char ***argv, int required, int *provided)
{
    (void)argc, (void)argv;
    return OMPI_CALL_ANYTIME(init(required, provided));
}

static int finalize(void)
{
    OPAL_TRY(ompi_comms_finalize());
    p2p_buffers_detach_all();
    hang_finalizing = true;
    ompi_stats_report();
    opal_job.finishing = true;
    /* Until all have arrived, a peer may still need this process's progress, or its memory. */
    OPAL_TRY(opal_rte_fence());
    hang_finalizing = false;
    /* First, because PMIx's thread rings the doorbell, which lies in a transport's memory. */
    opal_rte_finalize();
    pml_finalize();
    opal_cuda_finalize();
    ompi_unguarded = false;
    atomic_store(&ompi_phase, OMPI_FINALIZED);
    return MPI_SUCCESS;
}

OMPI_API(Finalize, void)
{
    return OMPI_CALL(MPI_COMM_SELF, finalize());
}

/* The whole job ends, whatever the communicator. It takes no lock, so that it works from a signal
 * handler or while another thread is stuck. */
OMPI_API(Abort, MPI_Comm comm, int errorcode)
{
    (void)comm;
    opal_rte_abort(errorcode, opal_format("called MPI_Abort with code %d", errorcode));
}

static int report(const char *argument, int value, int *result)
{
    OPAL_TRY(ompi_check_pointer(argument, result));
    *result = value;
    return MPI_SUCCESS;
}

OMPI_API(Initialized, int *flag)
{
    return OMPI_CALL_ANYTIME(report("flag", atomic_load(&ompi_phase) != OMPI_BEFORE_INIT, flag));
}

OMPI_API(Finalized, int *flag)
{
    return OMPI_CALL_ANYTIME(report("flag", atomic_load(&ompi_phase) == OMPI_FINALIZED, flag));
}

OMPI_API(Query_thread, int *provided)
{
    return OMPI_CALL(MPI_COMM_SELF, report("provided", ompi_thread_level, provided));
}

OMPI_API(Is_thread_main, int *flag)
{
    return OMPI_CALL(MPI_COMM_SELF, report("flag", pthread_equal(pthread_self(), main_thread) != 0, flag));
}
