/* Named events that a tool can listen to. One that nobody listens to costs a load and a branch.
 *
 *     OPAL_EVENT(pml_connected, "A peer is used for the first time", "process");
 *     OPAL_EVENT_RAISE(pml_connected, proc); */
#pragma once

#include "opal/base.h"

#include <stdatomic.h>

enum { OPAL_EVENT_MAX_ELEMENTS = 4 };

struct opal_event {
    /* Set while anyone listens. It only takes note, so an event may be raised anywhere under the lock. */
    void (*_Atomic record)(const struct opal_event *event, const int64_t *elements);
    const char *name, *help;
    const char *element_names[OPAL_EVENT_MAX_ELEMENTS + 1]; /* ended by NULL */
    struct opal_event *next;
};

OPAL_INTERNAL extern struct opal_event *opal_events;

#define OPAL_EVENT(variable, meaning, ...) \
    static struct opal_event variable; \
    __attribute__((constructor)) static void variable##_declare(void) \
    { \
        (variable).next = opal_events; \
        opal_events = &(variable); \
    } \
    static struct opal_event variable = {.name = #variable, .help = (meaning), .element_names = {__VA_ARGS__}}

#define OPAL_EVENT_RAISE(event, ...) \
    do { \
        void (*record_)(const struct opal_event *, const int64_t *) = \
            atomic_load_explicit(&(event).record, memory_order_relaxed); \
        if (OPAL_UNLIKELY(record_)) \
            record_(&(event), (const int64_t[OPAL_EVENT_MAX_ELEMENTS]){__VA_ARGS__}); \
    } while (0)
