/* Asks the ranks what they wait for; opal/hang.h says why two equal answers prove a deadlock. A question
 * stands until all have answered it, so a slow or stopped rank only delays the verdict, and a job in which
 * some rank never waits long is asked just once. */
#include "tools/mpirun/hang.h"

#include <inttypes.h>
#include <time.h>

enum { SHORT_PAUSE_MS = 10, SURVEY_INTERVALS = 2, LONGEST_LEAD_S = 5 };
/* The last has the ranks walk their stacks, which a healthy job is thus spared. */
enum { EQUAL_ANSWERS = 3 };

static struct opal_hang_segment *segment;
static uint64_t *stamps;
static int equal_answers; /* in a row, with all ranks stuck */
static uint64_t next_look;

static void ask(bool detailed)
{
    segment->question = (segment->question | OPAL_HANG_DETAILED) + 1 + detailed;
}

void hang_prepare(const struct job *job)
{
    struct opal_segment_name name;
    void *base;
    size_t size = offsetof(struct opal_hang_segment, answers[job->size]);
    if (opal_segment_create("tern-hang", size, &name, &base) != MPI_SUCCESS) {
        opal_warn("deadlocks will go unnoticed: %s", opal_error_text());
        next_look = UINT64_MAX;
        return;
    }
    segment = base;
    stamps = opal_alloc_zeroed((size_t)job->size, sizeof *stamps);
    ask(false);
    char *name_text = opal_segment_name_format(&name),
         *text = opal_format("%s %s", name_text, server_job_name());
    free(name_text);
    setenv(OPAL_HANG_VARIABLE, text, true);
    free(text);
}

uint64_t hang_next_look(void)
{
    return next_look;
}

static bool all_have_answered(int size)
{
    for (int rank = 0; rank < size; rank++)
        if (segment->answers[rank].finished != segment->question)
            return false;
    return true;
}

static void compare_answers(int size)
{
    bool stuck = true, equal = true, all_entered = true, any_finalizing = false;
    uint64_t under_way = 0;
    for (int rank = 0; rank < size; rank++) {
        const struct opal_hang_answer *answer = &segment->answers[rank];
        stuck &= answer->stuck;
        all_entered &= answer->finalizing || answer->finalized;
        any_finalizing |= answer->finalizing;
        under_way += answer->sent - answer->received;
        equal &= answer->stamp == stamps[rank];
        stamps[rank] = answer->stamp;
    }
    bool await_server = all_entered && any_finalizing;
    equal_answers = !stuck || await_server || under_way ? 0 : equal ? equal_answers + 1 : 1;
}

static bool is_spared(int size)
{
    for (int rank = 0; rank < size; rank++)
        if (segment->answers[rank].spare)
            return true;
    return false;
}

char *hang_look(const struct job *job)
{
    /* Until a rank has waited long and given the interval, the looks grow ever rarer. */
    static int pause = SHORT_PAUSE_MS;
    pause = segment->interval ?: OPAL_MIN(2 * pause, OPAL_HANG_INTERVAL);
    next_look = opal_now() + (uint64_t)pause * OPAL_MILLISECOND;
    if (!all_have_answered(job->size))
        return NULL;
    compare_answers(job->size);
    if (equal_answers < EQUAL_ANSWERS) {
        ask(equal_answers == EQUAL_ANSWERS - 1);
        return NULL;
    }
    next_look = UINT64_MAX;
    char *waits = report_waits(segment->answers, job->size, segment->question);
    char *report =
        opal_format("deadlock: every rank is blocked, and nothing in flight can free one%s", waits);
    free(waits);
    if (!is_spared(job->size))
        return report;
    fprintf(stderr, "%s: %s\n", opal_speaker, report);
    free(report);
    return NULL;
}

static bool any_may_answer(const struct job *job)
{
    for (int rank = 0; rank < job->size; rank++)
        if (job->ranks[rank].stage == STAGE_INITIALIZED &&
            segment->answers[rank].finished != segment->question)
            return true;
    return false;
}

char *hang_survey(const struct job *job)
{
    if (!segment)
        return opal_strdup("");
    ask(true);
    uint64_t end = opal_now() +
                   (uint64_t)(segment->interval ?: OPAL_HANG_INTERVAL) * SURVEY_INTERVALS * OPAL_MILLISECOND;
    while (any_may_answer(job) && opal_now() < end)
        nanosleep(&(struct timespec){.tv_nsec = SHORT_PAUSE_MS * OPAL_MILLISECOND}, NULL);
    return report_waits(segment->answers, job->size, segment->question);
}

void hang_set_deadline(double timeout)
{
    unsetenv(OPAL_HANG_DEADLINE_VARIABLE);
    if (timeout <= 0)
        return;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    double lead = OPAL_MIN(timeout / 4, LONGEST_LEAD_S);
    char *text = opal_format("%.0f", ((double)now.tv_sec + timeout - lead) * 1e9 + (double)now.tv_nsec);
    setenv(OPAL_HANG_DEADLINE_VARIABLE, text, true);
    free(text);
}
