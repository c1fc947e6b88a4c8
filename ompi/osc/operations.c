/* The entry points of puts, gets and accumulates. Those on predefined types that the target's shortcut
 * reaches are done on the spot. All others, and all with a bad argument, go to osc_call. */
#include "ompi/api.h"
#include "ompi/object/op/op.h"
#include "ompi/osc/call.h"
#include "opal/copy.h"

/* Larger accumulates go in chunks, so that none holds the target's lock for long. */
enum { LARGEST_QUICK = 4096 };

struct quick {
    const struct ompi_type *type;
    const struct osc_target *target;
    char *address;
    size_t size;
};

OPAL_INLINE bool is_like(struct osc_buffer buffer, struct osc_place place)
{
    return buffer.type == place.type && buffer.count == place.count &&
           (uintptr_t)buffer.address > (uintptr_t)MPI_IN_PLACE;
}

OPAL_INLINE bool find_quick(struct osc_place place, MPI_Request *const *request, struct quick *quick)
{
    const struct ompi_win *win = (struct ompi_win *)place.win;
    uintptr_t type = (uintptr_t)place.type - OMPI_FIRST_TYPE;
    if (request || !ompi_is_object(win, OMPI_WIN) || type >= OMPI_PREDEFINED_TYPES ||
        !convertor_only_host() || (uint64_t)place.count - 1 >= LARGEST_QUICK ||
        (unsigned)place.rank - (unsigned)win->first_rank >= (unsigned)win->rank_count)
        return false;
    const struct osc_shortcut *shortcut = win->shortcuts[place.rank - win->first_rank];
    quick->type = ompi_predefined_types[type];
    int64_t displacement;
    /* The detach that sets `stale` is ordered before this call by the program's own synchronisation. */
    if (!shortcut || shortcut->target->state != OSC_OPEN ||
        atomic_load_explicit(shortcut->stale, memory_order_relaxed) || !quick->type ||
        !quick->type->layout.contiguous ||
        __builtin_mul_overflow(place.displacement, shortcut->unit, &displacement))
        return false;
    uint64_t offset = (uint64_t)displacement - shortcut->first;
    quick->size = (size_t)(place.count * quick->type->layout.size);
    if (offset >= shortcut->size || quick->size > shortcut->size - offset)
        return false;
    quick->target = shortcut->target;
    quick->address = shortcut->mapped + offset;
    return true;
}

/* In these three, `request` is NULL for the forms that have none. */

OPAL_INLINE int put(struct osc_buffer origin, struct osc_place place, MPI_Request *const *request)
{
    struct quick quick;
    if (OPAL_UNLIKELY(!is_like(origin, place) || !find_quick(place, request, &quick)))
        return osc_call(&(struct osc_call){OSC_PUT, place, .origin = origin, .request = request});
    opal_copy(quick.address, origin.address, quick.size);
    return MPI_SUCCESS;
}

OPAL_INLINE int get(struct osc_buffer origin, struct osc_place place, MPI_Request *const *request)
{
    struct quick quick;
    if (OPAL_UNLIKELY(!is_like(origin, place) || !find_quick(place, request, &quick)))
        return osc_call(&(struct osc_call){OSC_GET, place, .origin = origin, .request = request});
    opal_copy((void *)origin.address, quick.address, quick.size);
    return MPI_SUCCESS;
}

/* The usual target of MPI_Fetch_and_op, for which a vector kernel is a long way round. */
OPAL_INLINE bool is_counter(struct osc_place place, size_t size)
{
    return size == sizeof(uint64_t) && (place.type == MPI_LONG || place.type == MPI_INT64_T ||
                                        place.type == MPI_UNSIGNED_LONG || place.type == MPI_UINT64_T);
}

OPAL_INLINE void add_to_counter(void *counter, const void *increment)
{
    uint64_t value, step;
    memcpy(&value, counter, sizeof value);
    memcpy(&step, increment, sizeof step);
    value += step;
    memcpy(counter, &value, sizeof value);
}

OPAL_INLINE int update(struct osc_buffer origin, bool fetches, struct osc_buffer result,
                       struct osc_place place, MPI_Op handle, MPI_Request *const *request)
{
    struct quick quick;
    struct ompi_op *op = NULL;
    bool reads_only = fetches && handle == MPI_NO_OP;
    /* A busy target may have commands to carry out first. */
    if (OPAL_UNLIKELY(
            !(reads_only || is_like(origin, place)) || (fetches && !is_like(result, place)) ||
            !find_quick(place, request, &quick) || quick.target->busy ||
            !(reads_only || handle == MPI_REPLACE ||
              (ompi_is_predefined(handle) && ompi_op_get("op", handle, quick.type, &op) == MPI_SUCCESS))))
        return osc_call(
            &(struct osc_call){OSC_UPDATE, place, origin, result, fetches, handle, .request = request});
    struct osc_control *control = (struct osc_control *)quick.target->control.mapped;
    osc_updating_begin(control);
    if (fetches)
        opal_copy((void *)result.address, quick.address, quick.size);
    if (handle == MPI_SUM && is_counter(place, quick.size))
        add_to_counter(quick.address, origin.address);
    else if (op)
        ompi_op_reduce(op, quick.type, place.count, origin.address, quick.address, quick.address);
    else if (!reads_only)
        opal_copy(quick.address, origin.address, quick.size);
    osc_updating_end(control);
    return MPI_SUCCESS;
}

/* The arguments of the entry points below, which all use the standard's names. */
#define ORIGIN ((struct osc_buffer){origin_addr, origin_count, origin_datatype})
#define RESULT true, ((struct osc_buffer){result_addr, result_count, result_datatype})
#define NO_RESULT false, ((struct osc_buffer){0})
#define TARGET ((struct osc_place){win, target_rank, target_disp, target_count, target_datatype})

OMPI_API(Put, const void *origin_addr, int origin_count, MPI_Datatype origin_datatype, int target_rank,
         MPI_Aint target_disp, int target_count, MPI_Datatype target_datatype, MPI_Win win)
{
    return OMPI_COMMUNICATE(win, put(ORIGIN, TARGET, NULL));
}

OMPI_API(Put_c, const void *origin_addr, MPI_Count origin_count, MPI_Datatype origin_datatype,
         int target_rank, MPI_Aint target_disp, MPI_Count target_count, MPI_Datatype target_datatype,
         MPI_Win win)
{
    return OMPI_COMMUNICATE(win, put(ORIGIN, TARGET, NULL));
}

OMPI_API(Get, void *origin_addr, int origin_count, MPI_Datatype origin_datatype, int target_rank,
         MPI_Aint target_disp, int target_count, MPI_Datatype target_datatype, MPI_Win win)
{
    return OMPI_COMMUNICATE(win, get(ORIGIN, TARGET, NULL));
}

OMPI_API(Get_c, void *origin_addr, MPI_Count origin_count, MPI_Datatype origin_datatype, int target_rank,
         MPI_Aint target_disp, MPI_Count target_count, MPI_Datatype target_datatype, MPI_Win win)
{
    return OMPI_COMMUNICATE(win, get(ORIGIN, TARGET, NULL));
}

OMPI_API(Accumulate, const void *origin_addr, int origin_count, MPI_Datatype origin_datatype, int target_rank,
         MPI_Aint target_disp, int target_count, MPI_Datatype target_datatype, MPI_Op op, MPI_Win win)
{
    return OMPI_COMMUNICATE(win, update(ORIGIN, NO_RESULT, TARGET, op, NULL));
}

OMPI_API(Accumulate_c, const void *origin_addr, MPI_Count origin_count, MPI_Datatype origin_datatype,
         int target_rank, MPI_Aint target_disp, MPI_Count target_count, MPI_Datatype target_datatype,
         MPI_Op op, MPI_Win win)
{
    return OMPI_COMMUNICATE(win, update(ORIGIN, NO_RESULT, TARGET, op, NULL));
}

OMPI_API(Get_accumulate, const void *origin_addr, int origin_count, MPI_Datatype origin_datatype,
         void *result_addr, int result_count, MPI_Datatype result_datatype, int target_rank,
         MPI_Aint target_disp, int target_count, MPI_Datatype target_datatype, MPI_Op op, MPI_Win win)
{
    return OMPI_COMMUNICATE(win, update(ORIGIN, RESULT, TARGET, op, NULL));
}

OMPI_API(Get_accumulate_c, const void *origin_addr, MPI_Count origin_count, MPI_Datatype origin_datatype,
         void *result_addr, MPI_Count result_count, MPI_Datatype result_datatype, int target_rank,
         MPI_Aint target_disp, MPI_Count target_count, MPI_Datatype target_datatype, MPI_Op op, MPI_Win win)
{
    return OMPI_COMMUNICATE(win, update(ORIGIN, RESULT, TARGET, op, NULL));
}

OMPI_API(Rput, const void *origin_addr, int origin_count, MPI_Datatype origin_datatype, int target_rank,
         MPI_Aint target_disp, int target_count, MPI_Datatype target_datatype, MPI_Win win,
         MPI_Request *request)
{
    return OMPI_COMMUNICATE(win, put(ORIGIN, TARGET, &request));
}

OMPI_API(Rput_c, const void *origin_addr, MPI_Count origin_count, MPI_Datatype origin_datatype,
         int target_rank, MPI_Aint target_disp, MPI_Count target_count, MPI_Datatype target_datatype,
         MPI_Win win, MPI_Request *request)
{
    return OMPI_COMMUNICATE(win, put(ORIGIN, TARGET, &request));
}

OMPI_API(Rget, void *origin_addr, int origin_count, MPI_Datatype origin_datatype, int target_rank,
         MPI_Aint target_disp, int target_count, MPI_Datatype target_datatype, MPI_Win win,
         MPI_Request *request)
{
    return OMPI_COMMUNICATE(win, get(ORIGIN, TARGET, &request));
}

OMPI_API(Rget_c, void *origin_addr, MPI_Count origin_count, MPI_Datatype origin_datatype, int target_rank,
         MPI_Aint target_disp, MPI_Count target_count, MPI_Datatype target_datatype, MPI_Win win,
         MPI_Request *request)
{
    return OMPI_COMMUNICATE(win, get(ORIGIN, TARGET, &request));
}

OMPI_API(Raccumulate, const void *origin_addr, int origin_count, MPI_Datatype origin_datatype,
         int target_rank, MPI_Aint target_disp, int target_count, MPI_Datatype target_datatype, MPI_Op op,
         MPI_Win win, MPI_Request *request)
{
    return OMPI_COMMUNICATE(win, update(ORIGIN, NO_RESULT, TARGET, op, &request));
}

OMPI_API(Raccumulate_c, const void *origin_addr, MPI_Count origin_count, MPI_Datatype origin_datatype,
         int target_rank, MPI_Aint target_disp, MPI_Count target_count, MPI_Datatype target_datatype,
         MPI_Op op, MPI_Win win, MPI_Request *request)
{
    return OMPI_COMMUNICATE(win, update(ORIGIN, NO_RESULT, TARGET, op, &request));
}

OMPI_API(Rget_accumulate, const void *origin_addr, int origin_count, MPI_Datatype origin_datatype,
         void *result_addr, int result_count, MPI_Datatype result_datatype, int target_rank,
         MPI_Aint target_disp, int target_count, MPI_Datatype target_datatype, MPI_Op op, MPI_Win win,
         MPI_Request *request)
{
    return OMPI_COMMUNICATE(win, update(ORIGIN, RESULT, TARGET, op, &request));
}

OMPI_API(Rget_accumulate_c, const void *origin_addr, MPI_Count origin_count, MPI_Datatype origin_datatype,
         void *result_addr, MPI_Count result_count, MPI_Datatype result_datatype, int target_rank,
         MPI_Aint target_disp, MPI_Count target_count, MPI_Datatype target_datatype, MPI_Op op, MPI_Win win,
         MPI_Request *request)
{
    return OMPI_COMMUNICATE(win, update(ORIGIN, RESULT, TARGET, op, &request));
}

OMPI_API(Fetch_and_op, const void *origin_addr, void *result_addr, MPI_Datatype datatype, int target_rank,
         MPI_Aint target_disp, MPI_Op op, MPI_Win win)
{
    struct osc_buffer origin = {origin_addr, 1, datatype}, result = {result_addr, 1, datatype};
    struct osc_place place = {win, target_rank, target_disp, 1, datatype};
    return OMPI_COMMUNICATE(win, update(origin, true, result, place, op, NULL));
}

OMPI_API(Compare_and_swap, const void *origin_addr, const void *compare_addr, void *result_addr,
         MPI_Datatype datatype, int target_rank, MPI_Aint target_disp, MPI_Win win)
{
    struct osc_call call = {OSC_SWAP,
                            {win, target_rank, target_disp, 1, datatype},
                            {origin_addr, 1, datatype},
                            {result_addr, 1, datatype},
                            .fetches = true,
                            .compare = compare_addr};
    return OMPI_COMMUNICATE(win, osc_call(&call));
}
