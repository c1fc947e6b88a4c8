/* The messages of a schedule: starting them, checking what arrives, and giving them up once the schedule
 * has stopped. Only the engine uses this. */
#pragma once

#include "ompi/coll/sched.h"

/* Before a recorded schedule starts, so that what it sends on this node leaves without a further call. */
void sched_await_neighbours(const struct sched *sched);

/* For a step that sends or receives data or a header. */
void sched_start_send(struct sched *sched, const struct sched_step *step);
void sched_start_recv(struct sched *sched, const struct sched_step *step);
void sched_start_header(struct sched *sched, const struct sched_step *step);

/* Stops the schedule for a disagreement that the other members may not see. */
OPAL_COLD void sched_disagree(struct sched *sched, int error);
/* Call before waiting, if the schedule has stopped or any stop message is kept. It stops the schedule if one
 * is for it. The pending messages of a stopped schedule are made to finish without matching calls by the
 * other members. */
OPAL_COLD void sched_wind_up(struct sched *sched);

/* For a wait on the schedule that is the subject. */
opal_describe_fn sched_describe_messages;

/* The engine's: a recorded schedule has no messages left, or has stopped. It must not call the PML. */
void sched_on_messages_done(struct sched *sched);
