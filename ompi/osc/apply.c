/* Accesses that a CPU of the target's node carries out: the origin's, or the target's own. */
#include "ompi/op/op.h"
#include "ompi/osc/access.h"

#include <limits.h>
#include <sched.h>

/* Nothing here waits or drops the library's lock, so one set of buffers serves all threads. */
enum { CHUNK = 64 << 10 };
static _Alignas(OPAL_CACHE_LINE) char current_chunk[CHUNK], operand_chunk[CHUNK], pairs[2][CHUNK];

void osc_updating_await(struct osc_control *control)
{
    enum { SPINS_PER_YIELD = 1024 };
    for (unsigned spins = 1; atomic_load_explicit(&control->updating, memory_order_relaxed) ||
                             atomic_exchange_explicit(&control->updating, 1, memory_order_acquire);
         spins++)
        if (spins % SPINS_PER_YIELD == 0)
            sched_yield();
}

/* ---- Copies between processes ---- */

struct crossing {
    const struct osc_target *target;
    bool writing, refused;
    char *local;
    size_t count, size;
    struct iovec *blocks;
};

static void cross_blocks(struct crossing *crossing)
{
    const struct osc_target *target = crossing->target;
    if (!crossing->refused && crossing->count)
        crossing->refused =
            !(crossing->writing
                  ? target->btl->put(target->endpoint, crossing->local, crossing->blocks, crossing->count)
                  : target->btl->get(target->endpoint, crossing->local, crossing->blocks, crossing->count));
    crossing->local += crossing->size;
    crossing->count = crossing->size = 0;
}

static void cross_piece(const struct convertor_piece *piece, void *context)
{
    struct crossing *crossing = context;
    for (size_t i = 0; i < piece->count; i++) {
        if (crossing->count == IOV_MAX)
            cross_blocks(crossing);
        crossing->blocks[crossing->count++] =
            (struct iovec){(void *)((uintptr_t)piece->address + i * (uintptr_t)piece->stride), piece->length};
        crossing->size += piece->length;
    }
}

/* ---- Chunks ---- */

/* One chunk of an access. After a refusal or a fault, nothing more is moved. */
struct chunk {
    const struct osc_access *access;
    const struct osc_target *across;
    size_t offset, size;
    bool refused;
    opal_cuda_fault fault;
};

static void move_remote(struct chunk *chunk, char *packed, size_t size, bool writing)
{
    static struct iovec blocks[IOV_MAX];
    const struct convertor *remote = &chunk->access->remote;
    if (chunk->refused || chunk->fault)
        return;
    if (!chunk->across) {
        chunk->fault = writing ? convertor_unpack(remote, chunk->offset, size, packed)
                               : convertor_pack(remote, chunk->offset, size, packed);
        return;
    }
    struct crossing crossing = {
        .target = chunk->across, .writing = writing, .local = packed, .blocks = blocks};
    convertor_walk(remote, chunk->offset, size, CONVERTOR_IN_ORDER, cross_piece, &crossing);
    cross_blocks(&crossing);
    chunk->refused = crossing.refused;
}

static char *read_origin(struct chunk *chunk, size_t size)
{
    const struct convertor *origin = &chunk->access->origin;
    if (size && convertor_is_direct(origin))
        return origin->base + chunk->offset;
    chunk->fault = convertor_pack(origin, chunk->offset, size, operand_chunk);
    return operand_chunk;
}

static void write_result(struct chunk *chunk, const char *packed)
{
    if (chunk->access->result.size && !chunk->refused && !chunk->fault)
        chunk->fault = convertor_unpack(&chunk->access->result, chunk->offset, chunk->size, packed);
}

/* Both are packed. */
static void combine(const struct osc_access *access, const char *operand, char *current, size_t size)
{
    if (access->verb == OSC_SWAP ? memcmp(current, operand + size, size) == 0 : access->op == MPI_REPLACE)
        memmove(current, operand, size);
    if (access->verb == OSC_SWAP || access->op == MPI_REPLACE)
        return;
    const struct datatype *layout = &access->element->layout;
    int64_t count = (int64_t)size / layout->size;
    struct ompi_op *op;
    ompi_op_get("op", access->op, access->element, &op);
    if (layout->contiguous) {
        ompi_op_reduce(op, access->element, count, operand, current, current);
        return;
    }
    struct convertor left = convertor_of_host(pairs[0], count, layout),
                     right = convertor_of_host(pairs[1], count, layout);
    convertor_unpack(&left, 0, size, operand);
    convertor_unpack(&right, 0, size, current);
    ompi_op_reduce(op, access->element, count, pairs[0], pairs[1], pairs[1]);
    convertor_pack(&right, 0, size, current);
}

static void update_chunk(struct osc_control *control, struct chunk *chunk)
{
    const struct osc_access *access = chunk->access;
    size_t operand_size = access->origin.size - OPAL_MIN(access->origin.size, chunk->offset);
    size_t changed = OPAL_MIN(operand_size, chunk->size);
    const char *operand = read_origin(chunk, access->verb == OSC_SWAP ? operand_size : changed);
    bool in_place = !chunk->across && convertor_is_direct(&access->remote);
    char *current = in_place ? access->remote.base + chunk->offset : current_chunk;
    osc_updating_begin(control);
    if (!in_place && (access->result.size || access->op != MPI_REPLACE))
        move_remote(chunk, current, chunk->size, false);
    write_result(chunk, current);
    if (changed && !chunk->refused && !chunk->fault)
        combine(access, operand, current, changed);
    if (!in_place)
        move_remote(chunk, current, changed, true);
    osc_updating_end(control);
}

size_t osc_apply(struct osc_control *control, const struct osc_target *across,
                 const struct osc_access *access, opal_cuda_fault *fault)
{
    size_t size = access->remote.size, step = CHUNK;
    bool copying = osc_access_is_copy(access);
    const struct convertor *local = access->verb == OSC_PUT ? &access->origin : &access->result;
    if (copying && !across) {
        *fault = access->verb == OSC_PUT ? convertor_copy(local, &access->remote)
                                         : convertor_copy(&access->remote, local);
        return size;
    }
    if (!copying)
        step = (size_t)(CHUNK / access->element->layout.extent * access->element->layout.size);
    else if (convertor_is_direct(local))
        step = size;
    struct chunk chunk = {.access = access, .across = across};
    for (; chunk.offset < size && !chunk.fault; chunk.offset += chunk.size) {
        chunk.size = OPAL_MIN(step, size - chunk.offset);
        if (!copying) {
            update_chunk(control, &chunk);
        } else if (access->verb == OSC_PUT) {
            move_remote(&chunk, read_origin(&chunk, chunk.size), chunk.size, true);
        } else if (convertor_is_direct(local)) {
            move_remote(&chunk, local->base, chunk.size, false);
        } else {
            move_remote(&chunk, current_chunk, chunk.size, false);
            write_result(&chunk, current_chunk);
        }
        if (chunk.refused)
            return chunk.offset;
    }
    *fault = chunk.fault;
    return size;
}
