/* Named counters of what this process has done. They change only under the library's lock.
 *
 *     OPAL_COUNTER(pml_eager_sends, "Messages sent before they were matched");
 *     pml_eager_sends.value++; */
#pragma once

#include "opal/base.h"

struct opal_counter {
    uint64_t value;
    const char *name, *help;
    struct opal_counter *next; /* in order of name */
    bool is_level;             /* it tells how much there is now, and may fall */
};

#define OPAL_COUNTER_(variable, ...) \
    static struct opal_counter variable; \
    __attribute__((constructor)) static void variable##_declare(void) \
    { \
        opal_counter_declare(&(variable)); \
    } \
    static struct opal_counter variable = {.name = #variable, __VA_ARGS__}
#define OPAL_COUNTER(variable, meaning) OPAL_COUNTER_(variable, .help = (meaning))
#define OPAL_LEVEL(variable, meaning) OPAL_COUNTER_(variable, .help = (meaning), .is_level = true)

OPAL_EXPORT void opal_counter_declare(struct opal_counter *counter);
/* The first counter; follow `next` for the rest. */
OPAL_EXPORT const struct opal_counter *opal_counters(void);
/* NULL if there is none of that name. */
OPAL_EXPORT const struct opal_counter *opal_counter_find(const char *name);
