/* Operations that outlive their calls, and the requests that stand for them. */
#include "ompi/osc/access.h"
#include "opal/pool.h"

static struct opal_pool pool = OPAL_POOL_INIT(struct osc_job);

int osc_failure_describe(int rank, struct osc_failure failure)
{
    if (failure.fault)
        return opal_cuda_describe((opal_cuda_fault)failure.fault);
    return OPAL_ERROR(MPI_ERR_RMA_RANGE,
                      "the access at address %#" PRIx64 " of rank %d is not all in attached memory",
                      failure.address, rank);
}

static int outcome(struct ompi_request *request, MPI_Status *status)
{
    const struct osc_job *job = (struct osc_job *)request;
    ompi_status_set_no_message(status);
    return job->failure.error ? osc_failure_describe(job->rank, job->failure) : MPI_SUCCESS;
}

static int destroy(struct ompi_request *request)
{
    ompi_request_retire(request);
    opal_pool_give(&pool, request);
    return MPI_SUCCESS;
}

struct osc_job *osc_job_new(struct osc_target *target, const struct osc_access *access,
                            const struct ompi_win *requester)
{
    static const struct ompi_request_kind kind = {.outcome = outcome, .destroy = destroy};
    struct osc_job *job = opal_pool_take(&pool);
    *job = (struct osc_job){.target = target, .rank = target->rank, .parts = 1};
    ompi_request_init(&job->request, &kind, requester ? requester->owner.comm : NULL, false);
    if (!requester)
        job->request.state = OMPI_REQUEST_ABANDONED;
    if (access && access->origin_type)
        job->origin_type = ompi_type_retain(access->origin_type);
    if (access && access->result_type)
        job->result_type = ompi_type_retain(access->result_type);
    target->pending++;
    target->busy = true;
    return job;
}

void osc_job_fail(struct osc_job *job, struct osc_failure failure)
{
    if (!job->failure.error)
        job->failure = failure;
}

void osc_job_part_done(struct osc_job *job)
{
    if (--job->parts > 0)
        return;
    struct osc_target *target = job->target;
    if (job->origin_type)
        ompi_type_release(job->origin_type);
    if (job->result_type)
        ompi_type_release(job->result_type);
    if (job->request.state == OMPI_REQUEST_ABANDONED && !target->failure.error)
        target->failure = job->failure;
    target->pending--;
    ompi_request_complete(&job->request);
    opal_wake_threads();
}

void osc_jobs_await(const struct osc_target *target, size_t allowed)
{
    OPAL_WAIT_UNTIL(target->pending <= allowed, NULL, NULL);
}
