/* The collectives that reduce, under the contract of coll.h. Operands are combined in rank order
 * unless the operation is commutative, and never in an order that depends on timing. */
#pragma once

#include "ompi/coll/blocks.h"

/* The algorithms touch both buffers with the CPU; see coll_reduction_stage. */
struct coll_reduction {
    const struct ompi_op *op;
    const struct ompi_type *type;
    MPI_Count count;
    const void *send; /* equal to `recv` in place */
    void *recv;       /* unused by a member that gets no result */
};

void coll_reduce(struct sched *sched, const struct sched_team *team, const struct coll_reduction *reduction,
                 int root);
void coll_allreduce(struct sched *sched, const struct sched_team *team,
                    const struct coll_reduction *reduction);
/* `shares` cuts the send buffer into consecutive blocks of whole elements. */
void coll_reduce_scatter(struct sched *sched, const struct sched_team *team,
                         const struct coll_reduction *reduction, const struct coll_blocks *shares);
void coll_scan(struct sched *sched, const struct sched_team *team, const struct coll_reduction *reduction);
void coll_exscan(struct sched *sched, const struct sched_team *team, const struct coll_reduction *reduction);

static inline size_t coll_reduction_bytes(const struct coll_reduction *reduction)
{
    return (size_t)(reduction->count * reduction->type->layout.size);
}

static inline struct convertor coll_elements(const struct coll_reduction *reduction, const void *buffer,
                                             MPI_Count count)
{
    return convertor_of_host(buffer, count, &reduction->type->layout);
}

/* The origin of scratch memory for `count` elements, laid out as in the user's buffers. */
void *coll_scratch_elements(struct sched *sched, const struct coll_reduction *reduction, MPI_Count count);

/* Brackets an algorithm: replaces each buffer that the CPU must not touch with host memory, and
 * afterwards copies the result back. `input` and `output` are what this member gives and gets. */
static inline void coll_reduction_stage(struct sched *sched, struct coll_reduction *reduction,
                                        const struct convertor *input, const struct convertor *output)
{
    if (OPAL_UNLIKELY(input->needs_staging) && input->size > 0) {
        reduction->send = coll_scratch_elements(sched, reduction, reduction->count);
        struct convertor host = coll_elements(reduction, reduction->send, reduction->count);
        sched_copy(sched, input, &host);
    }
    if (OPAL_UNLIKELY(output->needs_staging) && output->size > 0)
        reduction->recv =
            coll_scratch_elements(sched, reduction, (MPI_Count)output->size / reduction->type->layout.size);
}

static inline void coll_reduction_unstage(struct sched *sched, const struct coll_reduction *reduction,
                                          const struct convertor *output)
{
    if (OPAL_UNLIKELY(output->needs_staging) && output->size > 0) {
        struct convertor host =
            coll_elements(reduction, reduction->recv, (MPI_Count)output->size / reduction->type->layout.size);
        sched_copy(sched, &host, output);
    }
}
