/* Requests whose buffers need staging: each drives a pipeline, which exists only while its data moves.
 * A message of one fragment has nothing to overlap with, so its copy is waited for. */
#include "mca/pml/shard.h"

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

bool pml_staged_read(struct pml_request *request, struct convertor *bytes)
{
    return !request->fault &&
           (pipeline_read(pipeline_of(request), request->moved, is_one_fragment(request), bytes) ||
            not_ready(request));
}

bool pml_staged_settled(struct pml_request *request)
{
    return !request->fault && (pipeline_settled(pipeline_of(request)) || not_ready(request));
}

/* ---- Receives ---- */

void pml_staged_write(struct pml_request *request, size_t offset, size_t size, const void *bytes)
{
    pipeline_write(pipeline_of(request), offset, size, bytes);
}

static void finish_drained(struct pml_request *request)
{
    pml_staged_close(request);
    pml_request_finish(request);
}

void pml_staged_finish(struct pml_request *request)
{
    struct pml_shard *shard = request->peer->shard;
    if (is_one_fragment(request) || pipeline_drained(request->pipeline)) {
        finish_drained(request);
        return;
    }
    opal_list_append(&shard->draining, &request->entry.link);
    opal_poller_enable(&shard->poller);
}

bool pml_staged_drain(struct pml_shard *shard)
{
    bool busy = false;
    OPAL_LIST_EACH (link, &shard->draining) {
        struct pml_request *request = OPAL_CONTAINER_OF(link, struct pml_request, entry.link);
        if (!pipeline_drained(request->pipeline))
            continue;
        opal_list_remove(link);
        finish_drained(request);
        busy = true;
    }
    return busy;
}
