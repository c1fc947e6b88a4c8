/* The two matching queues against a linear search, with seeded keys that often collide. */
#include "mca/pml/match.h"
#include "test/support/check_unit.h"

enum { STEPS = 20000 };

static unsigned seed = 3;

static struct pml_envelope random_key(bool wildcards)
{
    struct pml_envelope key = {.context = (uint32_t)rand_r(&seed) % 2};
    key.source = wildcards && rand_r(&seed) % 20 == 0 ? MPI_ANY_SOURCE : rand_r(&seed) % 6;
    key.tag = wildcards && rand_r(&seed) % 20 == 0 ? MPI_ANY_TAG : rand_r(&seed) % 40;
    return key;
}

static bool accepts(struct pml_envelope pattern, struct pml_envelope envelope)
{
    return pattern.context == envelope.context && (pattern.source < 0 || pattern.source == envelope.source) &&
           (pattern.tag < 0 || pattern.tag == envelope.tag);
}

/* The queues fill and empty by turns, so that both the lists and the tables do the work. */
static bool adds(int step)
{
    return rand_r(&seed) % 100 < (step / 2000 % 2 ? 15 : 70);
}

START_TEST(an_arrival_finds_the_oldest_receive)
{
    static struct pml_request requests[STEPS];
    static bool posted[STEPS];
    static struct match match;
    match_init(&match);
    int matches = 0;
    for (int step = 0; step < STEPS; step++) {
        if (adds(step)) {
            requests[step].entry.envelope = random_key(true);
            match_post(&match, &requests[step]);
            posted[step] = true;
            continue;
        }
        struct pml_envelope envelope = random_key(false);
        int oldest = 0;
        while (oldest < step && !(posted[oldest] && accepts(requests[oldest].entry.envelope, envelope)))
            oldest++;
        struct pml_request *found = match_find_posted(&match, &envelope);
        ck_assert_ptr_eq(found, oldest < step ? &requests[oldest] : NULL);
        if (found) {
            match_remove_posted(&match, found);
            posted[oldest] = false;
            matches++;
        }
    }
    ck_assert_int_gt(matches, STEPS / 10);
    match_reset(&match);
}
END_TEST

START_TEST(a_receive_finds_the_oldest_message)
{
    static struct pml_message *messages[STEPS];
    static struct match match;
    match_init(&match);
    int matches = 0;
    for (int step = 0; step < STEPS; step++) {
        if (adds(step)) {
            messages[step] = opal_alloc(sizeof(struct pml_message));
            messages[step]->arrival.envelope = random_key(false);
            match_add_unexpected(&match, messages[step]);
            continue;
        }
        struct pml_envelope pattern = random_key(true);
        int oldest = 0;
        while (oldest < step && !(messages[oldest] && accepts(pattern, messages[oldest]->arrival.envelope)))
            oldest++;
        struct pml_message *found = match_find_unexpected(&match, &pattern);
        ck_assert_ptr_eq(found, messages[oldest]);
        if (found) {
            match_remove_unexpected(&match, found);
            free(found);
            messages[oldest] = NULL;
            matches++;
        }
    }
    ck_assert_int_gt(matches, STEPS / 10);
}
END_TEST

UNIT_MAIN(an_arrival_finds_the_oldest_receive, a_receive_finds_the_oldest_message)
