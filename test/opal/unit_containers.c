/* Lists, pools, counters and the allocation helpers. */
#include "opal/counter.h"
#include "opal/list.h"
#include "opal/pool.h"
#include "test/support/check_unit.h"

struct item {
    char letter;
    struct opal_list link;
};

static char letter_of(struct opal_list *link)
{
    return OPAL_CONTAINER_OF(link, struct item, link)->letter;
}

static void check_list(struct opal_list *head, const char *letters)
{
    ck_assert_int_eq(opal_list_empty(head), !*letters);
    OPAL_LIST_EACH (link, head) {
        ck_assert_int_eq(letter_of(link), *letters++);
        ck_assert_ptr_eq(link->next->previous, link);
        ck_assert_ptr_eq(link->previous->next, link);
    }
    ck_assert_str_eq(letters, "");
}

START_TEST(list_keeps_order)
{
    struct opal_list head = OPAL_LIST_INIT(head);
    struct item items[] = {{.letter = 'a'}, {.letter = 'b'}, {.letter = 'c'}, {.letter = 'd'}};
    check_list(&head, "");
    for (size_t i = 0; i < OPAL_COUNT_OF(items); i++)
        opal_list_append(&head, &items[i].link);
    check_list(&head, "abcd");
    opal_list_remove(&items[1].link);
    check_list(&head, "acd");
    opal_list_remove(&items[0].link);
    opal_list_remove(&items[3].link);
    check_list(&head, "c");
    opal_list_append(&head, &items[0].link);
    check_list(&head, "ca");
}
END_TEST

START_TEST(list_loop_may_move_the_current_link)
{
    struct opal_list from, to;
    opal_list_init(&from);
    opal_list_init(&to);
    struct item items[5];
    for (int i = 0; i < 5; i++) {
        items[i].letter = "abcde"[i];
        opal_list_append(&from, &items[i].link);
    }
    OPAL_LIST_EACH (link, &from) {
        if (letter_of(link) != 'c') {
            opal_list_remove(link);
            opal_list_append(&to, link);
        }
    }
    check_list(&from, "c");
    check_list(&to, "abde");
}
END_TEST

START_TEST(pool_objects_are_aligned_and_disjoint)
{
    static struct opal_pool pools[] = {{.object_size = 1}, {.object_size = 17}, {.object_size = 1000}};
    for (struct opal_pool *pool = pools; pool < pools + OPAL_COUNT_OF(pools); pool++) {
        unsigned char *objects[200];
        for (int i = 0; i < 200; i++) {
            objects[i] = opal_pool_take(pool);
            ck_assert_uint_eq((uintptr_t)objects[i] % _Alignof(max_align_t), 0);
            memset(objects[i], i, pool->object_size);
        }
        for (int i = 0; i < 200; i++) {
            ck_assert_int_eq(objects[i][0], i);
            ck_assert_int_eq(objects[i][pool->object_size - 1], i);
        }
    }
}
END_TEST

START_TEST(pool_reuses_objects_and_keeps_their_first_word)
{
    static struct opal_pool pool = OPAL_POOL_INIT(uint64_t);
    uint64_t *object = opal_pool_take(&pool), *other = opal_pool_take(&pool);
    *object = 0x1122334455667788;
    *other = 99;
    opal_pool_give(&pool, object);
    ck_assert_uint_eq(*object, 0x1122334455667788);
    ck_assert_uint_eq(*other, 99);
    ck_assert_ptr_eq(opal_pool_take(&pool), object);
}
END_TEST

OPAL_COUNTER(unit_pears, "Pears");
OPAL_COUNTER(unit_apples, "Apples");
OPAL_COUNTER(unit_plums, "Plums");

START_TEST(counters_are_found_by_name)
{
    unit_apples.value += 3;
    ck_assert_uint_eq(opal_counter_find("unit_apples")->value, 3);
    ck_assert_uint_eq(opal_counter_find("unit_pears")->value, 0);
    ck_assert_str_eq(opal_counter_find("unit_plums")->help, "Plums");
    ck_assert_ptr_null(opal_counter_find("unit_p"));
}
END_TEST

START_TEST(counters_are_listed_in_order)
{
    ck_assert_ptr_eq(opal_counters(), &unit_apples);
    ck_assert_ptr_eq(unit_apples.next, &unit_pears);
    ck_assert_ptr_eq(unit_pears.next, &unit_plums);
    ck_assert_ptr_null(unit_plums.next);
}
END_TEST

START_TEST(allocation_keeps_contents)
{
    int *numbers = opal_alloc_zeroed(2, sizeof *numbers);
    numbers[1] = 7;
    numbers = opal_resize(numbers, 100000, sizeof *numbers);
    ck_assert_int_eq(numbers[0], 0);
    ck_assert_int_eq(numbers[1], 7);
    free(opal_resize(numbers, 0, sizeof *numbers));

    char *text = opal_format("%s-%d", "rank", 12), *copy = opal_strdup(text);
    free(text);
    ck_assert_str_eq(copy, "rank-12");
    free(copy);
}
END_TEST

START_TEST(sizes_round_up)
{
    ck_assert_uint_eq(opal_round_up(0, 64), 0);
    ck_assert_uint_eq(opal_round_up(64, 64), 64);
    ck_assert_uint_eq(opal_round_up(65, 64), 128);
    ck_assert_uint_eq(opal_round_up(((size_t)1 << 32) + 1, 8), ((size_t)1 << 32) + 8);
}
END_TEST

UNIT_MAIN(list_keeps_order, list_loop_may_move_the_current_link, pool_objects_are_aligned_and_disjoint,
          pool_reuses_objects_and_keeps_their_first_word, counters_are_found_by_name,
          counters_are_listed_in_order, allocation_keeps_contents, sizes_round_up)
