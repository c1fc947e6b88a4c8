/* A standing choice between two ways to move bytes, for cases where the faster one depends on the
 * machine, the placement of the processes and the program, all of which can change.
 *
 * Work is counted in rounds. Now and then one round of the preferred way is timed against the next,
 * which goes the other way. Such trials grow rarer while the preference holds, and a change of mind
 * is checked again at once, so one disturbed measurement does little harm. Zero is a valid start. */
#pragma once

#include "opal/base.h"

struct opal_choice_rules {
    size_t round_bytes;
    unsigned longest_gap; /* untimed rounds between trials */
    double handicap;      /* the second way wins only if its time, multiplied by this, is lower */
};

struct opal_choice {
    bool prefers_second;
    unsigned round, gap; /* round `gap` times the preferred way, and the one after it the other */
    uint64_t bytes, nanoseconds;
    double preferred_cost;
};

static inline bool opal_choice_second(const struct opal_choice *choice)
{
    return choice->prefers_second != (choice->round > choice->gap);
}

/* Whether opal_choice_record needs the real time. */
static inline bool opal_choice_timed(const struct opal_choice *choice)
{
    return choice->round >= choice->gap;
}

/* Reports work done in the way that opal_choice_second named. That answer changes only here. */
void opal_choice_record(struct opal_choice *choice, const struct opal_choice_rules *rules, size_t bytes,
                        uint64_t nanoseconds);
