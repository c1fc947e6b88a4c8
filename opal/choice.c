/* The trials behind a standing choice. */
#include "opal/choice.h"

void opal_choice_record(struct opal_choice *choice, const struct opal_choice_rules *rules, size_t bytes,
                        uint64_t nanoseconds)
{
    choice->bytes += bytes;
    choice->nanoseconds += nanoseconds;
    if (choice->bytes < rules->round_bytes)
        return;
    double cost = (double)choice->nanoseconds / (double)choice->bytes *
                  (opal_choice_second(choice) ? rules->handicap : 1);
    choice->bytes = choice->nanoseconds = 0;
    if (choice->round++ <= choice->gap) {
        choice->preferred_cost = cost;
        return;
    }
    choice->round = 0;
    if (cost < choice->preferred_cost) {
        choice->prefers_second = !choice->prefers_second;
        choice->gap = 0;
    } else {
        choice->gap = OPAL_MIN(4 * choice->gap + 3, rules->longest_gap);
    }
}
