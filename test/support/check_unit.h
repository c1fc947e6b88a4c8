/* The main function of a Check unit test. End the file with UNIT_MAIN(first_test, second_test, ...).
 * Each test runs in a process of its own. */
#pragma once

#include <check.h>
#include <stdlib.h>

#define UNIT_MAIN(...) \
    int main(void) \
    { \
        return unit_run(__FILE__, (const TTest *[]){__VA_ARGS__, NULL}); \
    }

static inline int unit_run(const char *name, const TTest *const *tests)
{
    TCase *cases = tcase_create("all");
    tcase_set_timeout(cases, 0); /* test/run keeps the time */
    for (; *tests; tests++)
        tcase_add_test(cases, *tests);
    Suite *suite = suite_create(name);
    suite_add_tcase(suite, cases);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failures = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
