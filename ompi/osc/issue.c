/* The choice of a route for each access. */
#include "ompi/osc/access.h"
#include "opal/counter.h"

OPAL_COUNTER(osc_cross_copies, "One-sided operations done by copies between processes of the node");
OPAL_COUNTER(osc_rdma_operations, "One-sided operations done by RDMA");
OPAL_COUNTER(osc_commands, "One-sided operations that the target had to carry out");

/* Bounds the memory of a program that issues operations faster than they finish. */
enum { MOST_PENDING = 512 };

static struct convertor rest_of(const struct convertor *data, size_t done)
{
    done = OPAL_MIN(done, data->size);
    return convertor_slice(data, done, data->size - done);
}

static bool suits_rdma(const struct osc_target *target, const struct osc_view *view,
                       const struct osc_access *access)
{
    /* If the target must help anyway, one command beats an operation for each block. */
    return osc_access_is_copy(access) && view && osc_view_has_key(target, view) &&
           (target->btl->rdma->autonomous || !access->remote.type);
}

static int issue_remotely(const struct ompi_win *win, struct osc_target *target, const struct osc_view *view,
                          const struct osc_access *access, MPI_Request *request)
{
    struct osc_job *job = osc_job_new(target, access, request ? win : NULL);
    int error = MPI_SUCCESS;
    if (suits_rdma(target, view, access)) {
        osc_rdma_operations.value++;
        error = osc_rdma_start(job, view, access);
    } else {
        osc_commands.value++;
        osc_command_start(job, access);
    }
    if (error)
        job->request.state = OMPI_REQUEST_ABANDONED;
    else if (request)
        *request = ompi_request_handle(&job->request);
    osc_job_part_done(job);
    osc_jobs_await(target, MOST_PENDING);
    return error;
}

/* An accumulate must not pass an earlier one that went as a command, as one that spans regions does. */
static bool must_follow_commands(const struct osc_target *target, const struct osc_access *access)
{
    return !osc_access_is_copy(access) && (target->pending || target->wrote_by_command);
}

int osc_issue(const struct ompi_win *win, struct osc_target *target, const struct osc_view *view,
              const struct osc_access *access, MPI_Request *request)
{
    struct osc_control *control = (struct osc_control *)target->control.mapped;
    if (!view || !control || view->span.device || !(view->mapped || target->cross_copies) ||
        must_follow_commands(target, access))
        return issue_remotely(win, target, view, access, request);

    struct osc_access here = *access;
    if (view->mapped)
        here.remote.base =
            (char *)((uintptr_t)here.remote.base - view->span.address + (uintptr_t)view->mapped);
    opal_cuda_fault fault = 0;
    size_t done = osc_apply(control, view->mapped ? NULL : target, &here, &fault);
    if (done < access->remote.size) {
        target->cross_copies = false;
        here.remote = rest_of(&access->remote, done);
        here.origin = rest_of(&access->origin, done);
        here.result = rest_of(&access->result, done);
        return issue_remotely(win, target, view, &here, request);
    }
    osc_cross_copies.value += !view->mapped;
    return opal_cuda_error(fault);
}
