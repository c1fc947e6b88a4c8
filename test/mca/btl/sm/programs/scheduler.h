/* Runs a few simulated processes in one thread, and may switch between them before every atomic operation of
 * the code that is included after this file. Memory is sequentially consistent.
 *
 * By default a process runs until it blocks, and the next that can run follows. A *detour* is any other
 * choice. The schedule comes either from a list of detours, or from a seeded generator. */
#pragma once

#include "opal/base.h"
#include "test/mca/random.h"

#include <stdatomic.h>
#include <ucontext.h>

enum { MOST_TASKS = 4, MOST_DETOURS = 3, STACK_SIZE = 64 << 10, MOST_STEPS = 1000000 };

struct schedule {
    unsigned mean_stretch; /* if not 0, a random detour comes about once in this many steps */
    int detour_count;
    struct detour {
        unsigned step, skipped; /* the number of runnable tasks that are passed over at that step */
    } detours[MOST_DETOURS];
};

static struct {
    struct schedule schedule;
    int task_count, current, detours_taken;
    unsigned steps;
    uint64_t changes; /* anything that could let a blocked task go on counts */
    bool impossible;  /* a detour asked for a task that could not run */
    ucontext_t main;
    struct task {
        ucontext_t context;
        uint64_t blocked_at; /* it cannot run while `changes` has this value */
        char stack[STACK_SIZE];
    } tasks[MOST_TASKS];
} scheduler;

static void schedule_step(void)
{
    int runnable[MOST_TASKS], from = scheduler.current;
    unsigned count = 0, skipped = 0;
    for (int i = 0; i < scheduler.task_count; i++) {
        int task = (from + i) % scheduler.task_count;
        if (scheduler.tasks[task].blocked_at != scheduler.changes)
            runnable[count++] = task;
    }
    const struct schedule *schedule = &scheduler.schedule;
    if (count && schedule->mean_stretch && (runnable[0] != from || below(schedule->mean_stretch) == 0))
        skipped = (unsigned)below(count);
    if (scheduler.detours_taken < schedule->detour_count &&
        schedule->detours[scheduler.detours_taken].step == scheduler.steps)
        skipped = schedule->detours[scheduler.detours_taken++].skipped;
    scheduler.impossible = skipped > 0 && skipped >= count;
    if (skipped >= count || ++scheduler.steps == MOST_STEPS) {
        setcontext(&scheduler.main);
        abort();
    }
    scheduler.current = runnable[skipped];
    if (scheduler.current != from)
        swapcontext(&scheduler.tasks[from].context, &scheduler.tasks[scheduler.current].context);
}

static void schedule_write(void)
{
    schedule_step();
    scheduler.changes++;
}

/* For a task that has tried something in vain since `changes` had that value. */
static void schedule_block(uint64_t changes)
{
    scheduler.tasks[scheduler.current].blocked_at = changes;
    schedule_step();
}

/* Runs the tasks, which never return, until all are blocked or MOST_STEPS have passed. */
static void schedule_run(const struct schedule *schedule, int task_count, void (*task)(void))
{
    scheduler.schedule = *schedule;
    scheduler.task_count = task_count;
    scheduler.current = scheduler.detours_taken = 0;
    scheduler.steps = 0;
    scheduler.changes = 1;
    for (struct task *each = scheduler.tasks; each < scheduler.tasks + task_count; each++) {
        if (!each->context.uc_stack.ss_sp)
            getcontext(&each->context);
        each->context.uc_stack = (stack_t){.ss_sp = each->stack, .ss_size = sizeof each->stack};
        each->blocked_at = 0;
        makecontext(&each->context, task, 0);
    }
    swapcontext(&scheduler.main, &scheduler.tasks[0].context);
}

#undef atomic_load_explicit
#undef atomic_store_explicit
#undef atomic_exchange_explicit
#undef atomic_fetch_add_explicit
#undef atomic_fetch_and_explicit
#undef atomic_compare_exchange_weak_explicit
#define atomic_load_explicit(word, order) (schedule_step(), *(word))
#define atomic_store_explicit(word, value, order) (schedule_write(), (void)(*(word) = (value)))
#define atomic_fetch_add_explicit(word, value, order) (schedule_write(), (*(word) += (value)) - (value))
#define atomic_fetch_and_explicit(word, value, order) (schedule_write(), (void)(*(word) &= (value)))
#define atomic_compare_exchange_weak_explicit(word, expected, value, success, failure) \
    (schedule_write(), atomic_compare_exchange_strong(word, expected, value))
#define atomic_exchange_explicit(word, value, order) \
    ({ \
        schedule_write(); \
        uint32_t old_ = *(word); \
        *(word) = (value); \
        old_; \
    })
