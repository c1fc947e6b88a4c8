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

static bool suits_rdma(const struct remote_view *view, const struct osc_access *access)
{
    /* If the target must help anyway, one command beats an operation for each block. */
    return osc_access_is_copy(access) && view && remote_view_kind(view) == REMOTE_RDMA &&
           (view->btl->rdma->autonomous || !access->remote.type);
}

static void issue_remotely(const struct ompi_win *win, struct osc_target *target,
                           const struct remote_view *view, const struct osc_access *access,
                           MPI_Request *request)
{
    struct osc_request *pending = osc_request_new(target, access, request ? win : NULL);
    if (suits_rdma(view, access) && osc_rdma_start(pending, view, access)) {
        osc_rdma_operations.value++;
    } else {
        osc_commands.value++;
        osc_command_start(pending, access);
    }
    if (request)
        *request = ompi_request_handle(&pending->request);
    osc_request_part_done(pending);
    osc_requests_await(target, MOST_PENDING);
}

/* An accumulate must not pass an earlier one that went as a command, as one that spans regions does. */
static bool must_follow_commands(const struct osc_target *target, const struct osc_access *access)
{
    return !osc_access_is_copy(access) && (target->pending || target->wrote_by_command);
}

int osc_issue(const struct ompi_win *win, struct osc_target *target, const struct remote_view *view,
              const struct osc_access *access, MPI_Request *request)
{
    struct osc_control *control = (struct osc_control *)target->control.mapped;
    enum remote_kind kind = view ? remote_view_kind(view) : 0;
    if (!control || !(kind & (REMOTE_MAPPED | REMOTE_PROCESS)) || must_follow_commands(target, access)) {
        issue_remotely(win, target, view, access, request);
        return MPI_SUCCESS;
    }
    opal_cuda_fault fault = 0;
    size_t done = osc_apply(control, view, access, &fault);
    if (done < access->remote.size) {
        struct osc_access rest = *access;
        rest.remote = rest_of(&access->remote, done);
        rest.origin = rest_of(&access->origin, done);
        rest.result = rest_of(&access->result, done);
        issue_remotely(win, target, view, &rest, request);
        return MPI_SUCCESS;
    }
    osc_cross_copies.value += kind == REMOTE_PROCESS;
    return opal_cuda_error(fault);
}
