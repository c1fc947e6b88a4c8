/* Generalised requests: operations that the user runs and completes. */
#include "ompi/api.h"
#include "ompi/object/request.h"
#include "opal/pool.h"

struct generalized {
    struct ompi_request request;
    MPI_Grequest_query_function *query;
    MPI_Grequest_free_function *release;
    MPI_Grequest_cancel_function *cancel;
    void *state;
};

static struct opal_pool pool = OPAL_POOL_INIT(struct generalized);

static int callback_result(const char *callback, int code)
{
    return code ? OPAL_ERROR(code, "the request's %s returned %d", callback, code) : MPI_SUCCESS;
}

static int generalized_outcome(struct ompi_request *request, MPI_Status *status)
{
    const struct generalized *user = (struct generalized *)request;
    MPI_Status result = {.MPI_ERROR = MPI_SUCCESS};
    ompi_status_set_no_message(&result);
    opal_unlock();
    int code = user->query ? user->query(user->state, &result) : MPI_SUCCESS;
    opal_lock();
    if (status != MPI_STATUS_IGNORE) {
        result.MPI_ERROR = status->MPI_ERROR;
        *status = result;
    }
    return callback_result("query_fn", code);
}

static int generalized_destroy(struct ompi_request *request)
{
    const struct generalized user = *(struct generalized *)request;
    ompi_request_retire(request);
    opal_pool_give(&pool, request);
    opal_unlock();
    int code = user.release ? user.release(user.state) : MPI_SUCCESS;
    opal_lock();
    return callback_result("free_fn", code);
}

static int generalized_cancel(struct ompi_request *request)
{
    const struct generalized user = *(struct generalized *)request;
    opal_unlock();
    int code =
        user.cancel ? user.cancel(user.state, user.request.state == OMPI_REQUEST_COMPLETE) : MPI_SUCCESS;
    opal_lock();
    return callback_result("cancel_fn", code);
}

static const struct ompi_request_kind generalized_kind = {
    .outcome = generalized_outcome, .destroy = generalized_destroy, .cancel = generalized_cancel};

static int generalized_start(struct generalized callbacks, MPI_Request *handle)
{
    OPAL_TRY(ompi_check_pointer("request", handle));
    struct generalized *user = opal_pool_take(&pool);
    *user = callbacks;
    ompi_request_init(&user->request, &generalized_kind, NULL, false);
    *handle = ompi_request_handle(&user->request);
    return MPI_SUCCESS;
}

/* The request may be abandoned: the user can keep a copy of a freed handle for this call. */
static int generalized_complete(MPI_Request handle)
{
    struct ompi_request *request = (struct ompi_request *)handle;
    if (!ompi_is_object(handle, OMPI_REQUEST) || request->kind != &generalized_kind) {
        ompi_describe_bad_handle("request", handle, "generalised request");
        return MPI_ERR_REQUEST;
    }
    if (request->state == OMPI_REQUEST_COMPLETE)
        return OPAL_ERROR(MPI_ERR_REQUEST, "request %p is already complete", (void *)handle);
    return ompi_request_complete(request);
}

OMPI_API(Grequest_start, MPI_Grequest_query_function *query_fn, MPI_Grequest_free_function *free_fn,
         MPI_Grequest_cancel_function *cancel_fn, void *extra_state, MPI_Request *request)
{
    struct generalized callbacks = {
        .query = query_fn, .release = free_fn, .cancel = cancel_fn, .state = extra_state};
    return OMPI_CALL(MPI_COMM_SELF, generalized_start(callbacks, request));
}

OMPI_API(Grequest_complete, MPI_Request request)
{
    return OMPI_CALL(MPI_COMM_SELF, generalized_complete(request));
}
