/* Headers: small messages by which two members of a collective check that they make the same call.
 * A header travels where data would, so the receiver also detects data in place of a header, or a header
 * in place of data, by its size. */
#pragma once

#include "opal/error.h"

/* The v and w forms count as the plain ones. The library's own collectives have no kind. */
enum coll_kind {
    COLL_INTERNAL,
    COLL_BARRIER,
    COLL_BCAST,
    COLL_GATHER,
    COLL_SCATTER,
    COLL_ALLGATHER,
    COLL_ALLTOALL,
    COLL_NEIGHBOR,
    COLL_REDUCE,
    COLL_ALLREDUCE,
    COLL_REDUCE_SCATTER,
    COLL_SCAN,
    COLL_EXSCAN,
    COLL_KINDS
};

/* Few messages have this size. Those that do get a header in front, so that none is taken for one. */
struct __attribute__((packed)) coll_header {
    uint64_t summary; /* of the counts, or 0 if the data itself follows */
    int32_t root;
    uint8_t kind : 4;
    uint8_t operation : 4; /* one more than a predefined operation's `function`, else 0 */
};
static_assert(sizeof(struct coll_header) == 13, "the wire format is fixed");

/* These describe a disagreement between two ranks, and return its error class. */
OPAL_COLD int coll_kinds_differ(int rank, enum coll_kind kind, int other, enum coll_kind other_kind);
OPAL_COLD int coll_operations_differ(int rank, int other);
OPAL_COLD int coll_counts_differ(int rank, int other);
OPAL_COLD int coll_size_differs(int sender, size_t sent, int receiver, size_t expected);
/* Fails if the header that `sender` sent is not the one that `receiver` expects. */
int coll_header_check(int sender, const struct coll_header *sent, int receiver,
                      const struct coll_header *expected);

/* A checksum of numbers, one after another, starting from 0. Checksums may be added up. */
static inline uint64_t coll_checksum(uint64_t before, uint64_t number)
{
    uint64_t bits = (before + number + 1) * UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 32) * UINT64_C(0xbb67ae8584caa73b);
    return bits ^ bits >> 29;
}
