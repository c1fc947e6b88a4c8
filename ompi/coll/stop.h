/* Stop messages. A member that finds that a collective's arguments disagree sends one to every other member.
 * A member that has received one stops that collective instead of waiting. A correct program sends none.
 *
 * A stop message may come before the collective has begun or after it has ended, so it is kept until the
 * communicator is destroyed. One that comes even later matches no collective of another communicator, because
 * each communicator's tags start at a random number. */
#pragma once

#include "opal/error.h"
#include "opal/list.h"

/* It travels on PML_STOP_CONTEXT. */
struct coll_stop {
    uint32_t context_id; /* of the communicator, at the receiver */
    int32_t tag;         /* of the collective */
    int32_t error;
    char text[164];
};

/* Those that are kept. */
OPAL_INTERNAL extern struct opal_list coll_stops;

/* NULL if none has come. */
const struct coll_stop *coll_stop_find(uint32_t context_id, int tag);
void coll_stops_drop(uint32_t context_id);

/* The schedule engine defines this, to be told of each new stop message. It must not call the PML. */
void sched_on_stop_message(const struct coll_stop *stop);
