/* How memory is offered to other members, and how an origin comes to reach it. */
#include "ompi/osc/access.h"

void osc_span_expose(const struct ompi_win *win, void *base, size_t size, struct osc_span *span,
                     struct btl_region **region)
{
    *span = (struct osc_span){.address = (uintptr_t)base, .size = size};
    *region = NULL;
    if (size == 0)
        return;
    span->device = !convertor_only_host() && opal_cuda_classify(base);
    /* What an adapter writes into a device is not visible there until its owner flushes it. */
    if (span->device)
        return;
    opal_mark_written(base, size);
    opal_mappable_locate(base, size, &span->segment, &span->offset);
    if (!win->rdma)
        return;
    if (win->rdma->rdma->acquire(base, size, BTL_TARGET, false, region, &span->key) == MPI_SUCCESS)
        span->keyed_by = win->rdma->component.priority;
    else
        *region = NULL;
}

void osc_span_withdraw(const struct ompi_win *win, struct btl_region *region)
{
    if (region)
        win->rdma->rdma->release(region);
}

struct osc_view osc_view_of(const struct osc_target *target, const struct osc_span *span)
{
    struct osc_view view = {.span = *span};
    if (target->proc == opal_job.rank) {
        view.mapped = span->device ? NULL : (char *)span->address;
    } else if (target->shares_memory && span->segment.size) {
        view.mapping = opal_mapping_acquire(&span->segment, span->offset, span->size,
                                            !opal_proc_is_outsider(target->proc), &view.mapped);
    }
    return view;
}

void osc_view_release(const struct osc_view *view)
{
    opal_mapping_release(view->mapping);
}

void osc_port_aim(struct osc_port *port, const struct osc_view *view, uint64_t first)
{
    port->mapped = view->mapped;
    port->first = first;
    port->size = view->mapped && port->target->control.mapped ? view->span.size : 0;
}

void osc_port_init(struct osc_port *port, struct osc_target *target, int64_t unit,
                   const struct osc_view *view)
{
    static const _Atomic uint8_t never;
    *port = (struct osc_port){.target = target, .unit = unit, .stale = &never};
    osc_port_aim(port, view, 0);
}

struct osc_target *osc_target(struct ompi_win *win, int rank)
{
    if (win->ports[rank])
        return win->ports[rank]->target;
    const struct osc_member *member = &win->members[rank];
    struct osc_target *target = opal_alloc(sizeof *target);
    *target = (struct osc_target){.win = win, .rank = rank, .proc = osc_proc(win, rank)};
    target->btl = pml_route(target->proc, &target->endpoint);
    target->shares_memory = target->endpoint->doorbell || win->flavor == MPI_WIN_FLAVOR_SHARED;
    target->cross_copies = target->btl->get && target->btl->put;
    target->control = osc_view_of(target, &member->control);
    target->data = win->shared && member->data.address
                       ? (struct osc_view){.span = member->data, .mapped = win->shared + member->data.offset}
                       : osc_view_of(target, &member->data);
    osc_port_init(&target->port, target, member->unit, &target->data);
    win->ports[rank] = &target->port;
    return target;
}

void osc_target_destroy(struct osc_target *target)
{
    osc_cache_destroy(target);
    osc_view_release(&target->data);
    osc_view_release(&target->control);
    free(target);
}

bool osc_view_has_key(const struct osc_target *target, const struct osc_view *view)
{
    return target->btl == target->win->rdma && view->span.keyed_by == target->btl->component.priority;
}

bool osc_view_is_direct(const struct osc_target *target, const struct osc_view *view)
{
    return view->mapped || (osc_view_has_key(target, view) && target->btl->rdma->autonomous);
}

void osc_peek(struct osc_target *target, const struct osc_view *view, size_t offset, void *bytes, size_t size)
{
    if (view->mapped)
        memcpy(bytes, view->mapped + offset, size);
    else
        osc_rdma_now(target, OSC_RDMA_READ, view, offset, bytes, size);
    osc_order_memory();
}

void osc_poke(struct osc_target *target, const struct osc_view *view, size_t offset, const void *bytes,
              size_t size)
{
    osc_order_memory();
    if (view->mapped) {
        memcpy(view->mapped + offset, bytes, size);
    } else {
        osc_rdma_now(target, OSC_RDMA_WRITE, view, offset, (void *)bytes, size);
        osc_rdma_now(target, OSC_RDMA_FLUSH, view, 0, NULL, 0);
    }
    osc_order_memory();
}
