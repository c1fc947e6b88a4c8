/* The table of components, and the lists that select among them. */
#include "opal/component.h"
#include "opal/error.h"
#include "test/support/check_unit.h"

static struct opal_component slow = {.framework = "road", .name = "slow", .priority = 1};
static struct opal_component fast = {.framework = "road", .name = "fast", .priority = 9};
static struct opal_component boat = {.framework = "water", .name = "boat", .priority = 5};

static void declare_all(void)
{
    opal_component_declare(&slow);
    opal_component_declare(&fast);
    opal_component_declare(&boat);
}

START_TEST(highest_priority_is_first)
{
    declare_all();
    ck_assert_ptr_eq(opal_components(), &fast);
    ck_assert_ptr_eq(fast.next, &boat);
    ck_assert_ptr_eq(boat.next, &slow);
    ck_assert_ptr_null(slow.next);
}
END_TEST

START_TEST(lists_select)
{
    static const struct {
        const char *list;
        enum opal_selection slow, fast;
    } rows[] = {
        {"", OPAL_ALLOWED, OPAL_ALLOWED},
        {"slow", OPAL_REQUIRED, OPAL_EXCLUDED},
        {"fast,slow", OPAL_REQUIRED, OPAL_REQUIRED},
        {"slow, fast,", OPAL_REQUIRED, OPAL_REQUIRED},
        {"^slow", OPAL_EXCLUDED, OPAL_ALLOWED},
        {"^slow,fast", OPAL_EXCLUDED, OPAL_EXCLUDED},
        {"^slo,faster", OPAL_ALLOWED, OPAL_ALLOWED},
    };
    declare_all();
    for (size_t i = 0; i < OPAL_COUNT_OF(rows); i++) {
        ck_assert_int_eq(opal_component_check_list("road", rows[i].list), MPI_SUCCESS);
        ck_assert_int_eq(opal_component_selection(&slow, rows[i].list), rows[i].slow);
        ck_assert_int_eq(opal_component_selection(&fast, rows[i].list), rows[i].fast);
    }
}
END_TEST

START_TEST(bad_lists_are_explained)
{
    declare_all();
    ck_assert_int_eq(opal_component_check_list("road", "fast,boat"), MPI_ERR_ARG);
    ck_assert_str_eq(opal_error_text(),
                     "parameter road names \"boat\", but the road components are fast, slow");
    ck_assert_int_eq(opal_component_check_list("road", "fas"), MPI_ERR_ARG);
    ck_assert_int_eq(opal_component_check_list("road", "fast,^slow"), MPI_ERR_ARG);
    ck_assert_str_eq(opal_error_text(), "parameter road is \"fast,^slow\", but ^ may only start the list");
}
END_TEST

UNIT_MAIN(highest_priority_is_first, lists_select, bad_lists_are_explained)
