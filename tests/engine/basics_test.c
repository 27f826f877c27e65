#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "engine/log.h"
#include "engine/map.h"
#include "engine/parallel.h"
#include "tests/support.h"

static void a_status_gains_context_and_stays_utf8(void **state) {
    (void)state;
    sl_status st;
    char accents[601] = "";
    assert_int_equal(sl_fail(&st, SL_TOO_LARGE, "%d \xff columns", 3), SL_TOO_LARGE);
    assert_int_equal(sl_context(&st, "node '%s'", "fc"), SL_TOO_LARGE);
    assert_string_equal(st.text, "node 'fc': 3 ? columns");
    for (int i = 0; i < 600; i++) accents[i] = "\xc3\xa9"[i % 2];
    sl_status_set(&st, SL_INVALID_INPUT, "%s", accents);
    assert_string_equal(st.text + sizeof st.text - 4, "\xc3\xa9?");
}

static void text_cannot_forge_a_line(void **state) {
    (void)state;
    sl_problems problems = {0};
    sl_problem(&problems, (sl_place){"a.yaml", 3, 7}, "no '%s'", "x\ny");
    assert_string_equal(problems.lines.items[0], "a.yaml:3:7: no 'x\\x0ay'");
    sl_problems_deinit(&problems);
}

static void the_speller_finds_the_nearest(void **state) {
    (void)state;
    const char *names[] = {"inputs", "input", "softmax", "scale"};
    const char *cases[][2] = {
        {"sofmtax", "'softmax'"}, {"Input", "'input'"}, {"inptus", "'inputs'"}};
    for (size_t c = 0; c < SL_COUNT_OF(cases); c++) {
        sl_speller speller = {.word = cases[c][0]};
        for (size_t i = 0; i < SL_COUNT_OF(names); i++) sl_speller_offer(&speller, names[i]);
        assert_contains(speller.hint, cases[c][1]);
    }
    sl_speller far = {.word = "banana"};
    sl_speller_offer(&far, "scale");
    assert_string_equal(far.hint, "");
}

static void units_are_read_and_refused(void **state) {
    (void)state;
    sl_status st;
    sl_cores cores;
    int64_t value;
    assert_true(sl_parse_size("1.5 KiB", &value, &st) == SL_OK && value == 1536);
    assert_true(sl_parse_duration("250us", &value, &st) == SL_OK && value == 250000);
    assert_true(sl_parse_duration("0", &value, &st) == SL_OK && value == 0);
    assert_ok(sl_parse_cores("8, 0-3", &cores, &st));
    assert_string_equal(sl_cores_text(&cores).text, "0-3,8");
    assert_string_equal(sl_size_text(3 << 19).text, "1.5 MiB");
    const char *wrong[] = {"", "5000", "-1s", "1e99s", "nans", "3-1", "1,", "2 parsecs"};
    for (size_t i = 0; i < SL_COUNT_OF(wrong); i++) {
        assert_int_equal(sl_parse_duration(wrong[i], &value, &st), SL_INVALID_INPUT);
        assert_int_equal(sl_parse_size(wrong[i], &value, &st), SL_INVALID_INPUT);
        assert_int_equal(sl_parse_cores(wrong[i], &cores, &st), SL_INVALID_INPUT);
    }
}

static void a_map_finds_all_that_was_put(void **state) {
    (void)state;
    static int keys[3000];
    sl_map map = {0};
    for (int i = 0; i < 3000; i++) {
        keys[i] = i % 2000;
        assert_true(sl_map_put(&map, &keys[i], sizeof(int), &keys[i]));
    }
    for (int i = 0; i < 2000; i++)
        assert_ptr_equal(sl_map_get(&map, &i, sizeof i), &keys[i < 1000 ? i + 2000 : i]);
    assert_null(sl_map_get(&map, "", 0));
    for (int i = 0; i < 4000; i += 3) sl_map_remove(&map, &i, sizeof i);
    for (int i = 0; i < 2000; i++) assert_int_equal(!sl_map_get(&map, &i, sizeof i), i % 3 == 0);
    assert_int_equal(map.count, 1333);
    sl_map_deinit(&map);
}

static void halves_round_to_the_nearest_even(void **state) {
    (void)state;
    for (uint16_t half = 0; half < 0x7bff; half++) {
        float low = sl_f16_to_f32(half), middle = (low + sl_f16_to_f32(half + 1)) / 2;
        assert_int_equal(sl_f32_to_f16(-low), half | 0x8000);
        assert_int_equal(sl_f32_to_f16(middle), half + half % 2);
        assert_int_equal(sl_f32_to_f16(nextafterf(middle, 0)), half);
    }
    assert_true(sl_f16_to_f32(0x7bff) == 65504 && isinf(sl_f16_to_f32(sl_f32_to_f16(65520))));
    assert_true(isnan(sl_f16_to_f32(sl_f32_to_f16(NAN))) &&
                isnan(sl_bf16_to_f32(sl_f32_to_bf16(NAN))));
    assert_true(sl_bf16_to_f32(sl_f32_to_bf16(257)) == 256 &&
                sl_bf16_to_f32(sl_f32_to_bf16(259)) == 260);
}

static void count_items(void *context, int64_t first, int64_t end, int thread) {
    for (int64_t i = first; i < end; i++) ((atomic_int *)context)[i] += thread < 3;
}

static void a_team_does_each_item_once(void **state) {
    (void)state;
    for (int count = 0; count < 200; count += 13) {
        atomic_int done[201] = {0};
        sl_parallel(3, count, 700, count_items, done);
        for (int i = 0; i <= 200; i++) assert_int_equal(done[i], i < count);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_status_gains_context_and_stays_utf8),
        cmocka_unit_test(text_cannot_forge_a_line),
        cmocka_unit_test(the_speller_finds_the_nearest),
        cmocka_unit_test(units_are_read_and_refused),
        cmocka_unit_test(a_map_finds_all_that_was_put),
        cmocka_unit_test(halves_round_to_the_nearest_even),
        cmocka_unit_test(a_team_does_each_item_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
