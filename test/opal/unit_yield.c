/* How often a long wait yields, with the kernel's count of context switches under the test's control. */
#include "opal/progress.h"
#include "test/support/check_unit.h"

#include <limits.h>
#include <sched.h>
#include <sys/resource.h>

enum { STEPS = 1600 };
static unsigned yields;
static bool crowded;
static long switches;

int sched_yield(void)
{
    yields++;
    switches += crowded;
    return 0;
}

int getrusage(__rusage_who_t who, struct rusage *usage)
{
    (void)who;
    *usage = (struct rusage){.ru_nivcsw = switches};
    return 0;
}

static bool poll_in_vain(OPAL_UNUSED struct opal_poller *self)
{
    return false;
}

static struct opal_poller costly = {.poll = poll_in_vain, .costly = true};

/* Each step is that of a wait that has just finished spinning. */
static unsigned yields_in_steps(void)
{
    yields = 0;
    for (int step = 0; step < STEPS; step++)
        opal_wait_step(&(struct opal_wait){.idle_polls = UINT_MAX}, NULL, NULL);
    return yields;
}

START_TEST(cheap_polls_alternate_with_yields)
{
    ck_assert_uint_eq(yields_in_steps(), STEPS);
}
END_TEST

START_TEST(costly_polls_do_so_only_while_the_core_is_crowded)
{
    opal_poller_enable(&costly);
    ck_assert_uint_lt(yields_in_steps(), STEPS / 10);
    crowded = true;
    yields_in_steps();
    ck_assert_uint_eq(yields_in_steps(), STEPS);
    crowded = false;
    yields_in_steps();
    ck_assert_uint_lt(yields_in_steps(), STEPS / 10);
}
END_TEST

START_TEST(among_threads_every_step_gives_up_the_lock)
{
    opal_poller_enable(&costly);
    opal_threaded = true;
    opal_lock();
    ck_assert_uint_eq(yields_in_steps(), STEPS);
    opal_unlock();
}
END_TEST

UNIT_MAIN(cheap_polls_alternate_with_yields, costly_polls_do_so_only_while_the_core_is_crowded,
          among_threads_every_step_gives_up_the_lock)
