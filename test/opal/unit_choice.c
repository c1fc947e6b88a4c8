/* The standing choice between two ways. */
#include "opal/choice.h"
#include "test/support/check_unit.h"

static const struct opal_choice_rules rules = {.round_bytes = 100, .longest_gap = 31, .handicap = 1.5};

/* Does that many rounds, and returns how many went the second way. */
static int run(struct opal_choice *choice, int rounds, uint64_t first_time, uint64_t second_time)
{
    int seconds = 0;
    for (int i = 0; i < rounds; i++) {
        bool second = opal_choice_second(choice);
        uint64_t time = second ? second_time : first_time;
        opal_choice_record(choice, &rules, rules.round_bytes, opal_choice_timed(choice) ? time : 0);
        seconds += second;
    }
    return seconds;
}

START_TEST(the_faster_way_wins_and_trials_become_rare)
{
    struct opal_choice choice = {0};
    int trials = run(&choice, 1000, 10, 50);
    ck_assert(trials > 20 && trials < 40);
    ck_assert_int_gt(run(&choice, 1000, 50, 10), 920);
    ck_assert_int_lt(run(&choice, 1000, 10, 50), 80);
}
END_TEST

START_TEST(the_second_way_must_beat_its_handicap)
{
    struct opal_choice choice = {0};
    ck_assert_int_lt(run(&choice, 1000, 14, 10), 40);
    ck_assert_int_gt(run(&choice, 1000, 16, 10), 920);
}
END_TEST

START_TEST(one_disturbed_measurement_is_soon_corrected)
{
    struct opal_choice choice = {0};
    run(&choice, 1, 100000, 50);
    run(&choice, 1, 10, 50);
    ck_assert(choice.prefers_second);
    run(&choice, 2, 10, 50);
    ck_assert(!choice.prefers_second);
}
END_TEST

UNIT_MAIN(the_faster_way_wins_and_trials_become_rare, the_second_way_must_beat_its_handicap,
          one_disturbed_measurement_is_soon_corrected)
