/* The copies that replace memcpy. */
#include "opal/copy.h"
#include "test/support/check_unit.h"

START_TEST(copies_move_exactly_their_bytes)
{
    enum { ROOM = 320 };
    char from[ROOM];
    for (int i = 0; i < ROOM; i++)
        from[i] = (char)(1 + i % 100);
    for (size_t size = 0; size < 300; size++) {
        _Alignas(OPAL_CACHE_LINE) char small[ROOM] = {0};
        char expected[ROOM] = {0};
        memcpy(expected, from + size % 7, size);
        opal_copy(small, from + size % 7, size);
        ck_assert_mem_eq(small, expected, ROOM);
    }
}
END_TEST

START_TEST(so_do_long_ones_at_every_shift_in_a_page)
{
    enum { ROOM = 4096 };
    static _Alignas(ROOM) char from[ROOM], to[ROOM], expected[ROOM];
    for (int i = 0; i < ROOM; i++)
        from[i] = (char)(1 + i % 101);
    for (size_t shift = 0; shift <= OPAL_CACHE_LINE; shift++) {
        for (size_t size = 2040; size < 2300; size++) {
            memcpy((char *)memset(expected, 0, ROOM) + shift, from, size);
            opal_copy((char *)memset(to, 0, ROOM) + shift, from, size);
            ck_assert(memcmp(to, expected, ROOM) == 0);
        }
    }
}
END_TEST

START_TEST(so_do_those_of_too_few_lines_to_divide)
{
    enum { ROOM = 8 * OPAL_CACHE_LINE };
    _Alignas(OPAL_CACHE_LINE) char from[ROOM], to[ROOM], expected[ROOM];
    for (int i = 0; i < ROOM; i++)
        from[i] = (char)(1 + i % 101);
    for (size_t shift = 0; shift < OPAL_CACHE_LINE; shift++) {
        for (size_t size = OPAL_CACHE_LINE; shift + size <= ROOM; size++) {
            memcpy((char *)memset(expected, 0, ROOM) + shift, from, size);
            opal_copy_by_lines((char *)memset(to, 0, ROOM) + shift, from, size);
            ck_assert(memcmp(to, expected, ROOM) == 0);
        }
    }
}
END_TEST

UNIT_MAIN(copies_move_exactly_their_bytes, so_do_long_ones_at_every_shift_in_a_page,
          so_do_those_of_too_few_lines_to_divide)
