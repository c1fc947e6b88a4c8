/* Requests whose buffers need staging: each drives a pipeline, which exists only while its data moves.
 * A message of one fragment has nothing to overlap with, so its copy is waited for. */
#include "datatype/pipeline.h"
#include "mca/pml/peer.h"

/* Receives that have all their data, and wait for their copies. */
static struct opal_list draining = OPAL_LIST_INIT(draining);
static bool draining_poll(void);
static struct opal_poller poller = {.poll = draining_poll, .silent = true};

static struct pipeline *pipeline_of(struct pml_request *request)
{
    if (!request->pipeline) {
        struct convertor moving = convertor_slice(&request->data, 0, pml_accepted_size(request));
        request->pipeline = opal_alloc(sizeof *request->pipeline);
        pipeline_open(request->pipeline, &moving);
    }
    return request->pipeline;
}

static bool is_one_fragment(const struct pml_request *request)
{
    return pml_accepted_size(request) <= request->peer->btl->fragment_size[BTL_ORDERED];
}

void pml_staged_close(struct pml_request *request)
{
    if (!request->pipeline)
        return;
    opal_cuda_fault fault = pipeline_close(request->pipeline);
    request->fault = request->fault ?: fault;
    free(request->pipeline);
    request->pipeline = NULL;
}

/* ---- Sends ---- */

static bool not_ready(struct pml_request *request)
{
    if (request->pipeline->fault)
        pml_staged_close(request);
    return false;
}

bool pml_staged_may_be_eager(const struct pml_request *request)
{
    return request->message_size <= pipeline_chunk_size();
}

bool pml_staged_read(struct pml_request *request, struct convertor *window)
{
    return !request->fault &&
           (pipeline_read(pipeline_of(request), request->moved, is_one_fragment(request), window) ||
            not_ready(request));
}

bool pml_staged_settled(struct pml_request *request)
{
    return !request->fault && (pipeline_settled(pipeline_of(request)) || not_ready(request));
}

bool pml_staged_share(struct pml_request *request, struct opal_cuda_share *share, size_t *share_size)
{
    opal_proc reader = request->peer->proc;
    if (request->fault)
        return false;
    if (!pipeline_is_shareable(&request->data) || !opal_proc_is_local(reader) ||
        request->peer->btl->fragment_size[BTL_ORDERED] < sizeof *share)
        return true;
    if (!pml_staged_settled(request))
        return false;
    if (pipeline_export(request->pipeline, reader, share))
        *share_size = sizeof *share;
    return true;
}

/* ---- Receives ---- */

void pml_staged_write(struct pml_request *request, size_t offset, size_t size, const void *bytes)
{
    pipeline_write(pipeline_of(request), offset, size, bytes);
}

static void finish_drained(struct pml_request *request)
{
    pml_staged_close(request);
    if (request->imported)
        pml_send_control(request->peer, &(union wire_header){
                                            .control = {.type = WIRE_FINISH, .send_id = request->remote_id}});
    pml_request_finish(request);
}

static void finish_when_drained(struct pml_request *request, bool imported)
{
    request->imported = imported;
    if (!request->pipeline || is_one_fragment(request) || pipeline_drained(request->pipeline)) {
        finish_drained(request);
        return;
    }
    opal_list_append(&draining, &request->entry.link);
    opal_poller_enable(&poller);
}

void pml_staged_finish(struct pml_request *request)
{
    finish_when_drained(request, false);
}

bool pml_staged_import(struct pml_request *request, const void *payload)
{
    struct opal_cuda_share share;
    memcpy(&share, payload, sizeof share);
    if (!opal_proc_is_local(request->peer->proc))
        pml_protocol_error(request->peer, "a handle of device memory on another node");
    if (!pipeline_import(pipeline_of(request), request->peer->proc, &share))
        return false;
    finish_when_drained(request, true);
    return true;
}

static bool draining_poll(void)
{
    bool busy = false;
    OPAL_LIST_EACH (link, &draining) {
        struct pml_request *request = OPAL_CONTAINER_OF(link, struct pml_request, entry.link);
        if (!pipeline_drained(request->pipeline))
            continue;
        opal_list_remove(link);
        finish_drained(request);
        busy = true;
    }
    if (opal_list_empty(&draining))
        opal_poller_disable(&poller);
    return busy;
}

void pml_staged_drop(void)
{
    OPAL_LIST_EACH (link, &draining) {
        opal_list_remove(link);
        pml_staged_close(OPAL_CONTAINER_OF(link, struct pml_request, entry.link));
    }
    opal_poller_disable(&poller);
}
