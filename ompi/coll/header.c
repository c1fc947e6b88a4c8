/* The check of a header, and the words for each way in which two ranks can disagree. */
#include "ompi/coll/header.h"

#include "ompi/object/op/kernel.h"

static_assert(COLL_KINDS <= 16 && OP_FUNCTIONS < 16, "a header has four bits for each");

static const char *name_of(enum coll_kind kind)
{
    static const char *const names[COLL_KINDS] = {
        [COLL_INTERNAL] = "a call that makes a communicator, a window or a file",
        [COLL_BARRIER] = "a barrier",
        [COLL_BCAST] = "a broadcast",
        [COLL_GATHER] = "a gather",
        [COLL_SCATTER] = "a scatter",
        [COLL_ALLGATHER] = "an allgather",
        [COLL_ALLTOALL] = "an all-to-all",
        [COLL_NEIGHBOR] = "a neighbourhood collective",
        [COLL_REDUCE] = "a reduce",
        [COLL_ALLREDUCE] = "an allreduce",
        [COLL_REDUCE_SCATTER] = "a reduce-scatter",
        [COLL_SCAN] = "a scan",
        [COLL_EXSCAN] = "an exclusive scan",
    };
    return kind < COLL_KINDS ? names[kind] : "another call";
}

int coll_kinds_differ(int rank, enum coll_kind kind, int other, enum coll_kind other_kind)
{
    return OPAL_ERROR(MPI_ERR_NOT_SAME, "rank %d is in %s, but rank %d is in %s", rank, name_of(kind), other,
                      name_of(other_kind));
}

int coll_operations_differ(int rank, int other)
{
    return OPAL_ERROR(MPI_ERR_OP, "op is not the same on ranks %d and %d", rank, other);
}

int coll_counts_differ(int rank, int other)
{
    return OPAL_ERROR(MPI_ERR_TRUNCATE, "the counts or datatypes of ranks %d and %d disagree", rank, other);
}

int coll_size_differs(int sender, size_t sent, int receiver, size_t expected)
{
    return OPAL_ERROR(MPI_ERR_TRUNCATE,
                      "rank %d sent %zu bytes where rank %d expected %zu; their counts or datatypes disagree",
                      sender, sent, receiver, expected);
}

int coll_header_check(int sender, const struct coll_header *sent, int receiver,
                      const struct coll_header *expected)
{
    if (sent->kind != expected->kind)
        return coll_kinds_differ(sender, sent->kind, receiver, expected->kind);
    if (sent->root != expected->root)
        return OPAL_ERROR(MPI_ERR_ROOT, "root is %d on rank %d, but %d on rank %d", sent->root, sender,
                          expected->root, receiver);
    if (sent->operation && expected->operation && sent->operation != expected->operation)
        return coll_operations_differ(sender, receiver);
    return sent->summary == expected->summary ? MPI_SUCCESS : coll_counts_differ(sender, receiver);
}
