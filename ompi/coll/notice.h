/* Notices. A member that finds a collective's arguments to disagree sends one to every other member, where
 * it stops that collective if it has to wait. No notice is ever sent in a correct program.
 *
 * A notice may come before the collective has begun or after it has ended, so it is kept until the
 * communicator is destroyed. One that comes later still meets no other communicator's collective, because
 * each communicator's tags start at a random number. */
#pragma once

#include "opal/error.h"
#include "opal/list.h"

/* It travels on PML_NOTICE_CONTEXT. */
struct coll_notice {
    uint32_t context_id; /* of the communicator, at the receiver */
    int32_t tag;         /* of the collective */
    int32_t error;
    char text[164];
};

/* Those that are kept. */
OPAL_INTERNAL extern struct opal_list coll_notices;

/* NULL if none has come. */
const struct coll_notice *coll_notice_find(uint32_t context_id, int tag);
void coll_notices_drop(uint32_t context_id);

/* The engine's: it is told of each new notice. It must not call the PML. */
void sched_on_notice(const struct coll_notice *notice);
