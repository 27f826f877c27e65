#include "engine/dim.h"

#include "tests/support.h"

static int create(void **state) { return (*state = sl_symbols_create()) == NULL; }

static int destroy(void **state) {
    sl_symbols_destroy(*state);
    return 0;
}

static void equal_expressions_are_one_handle(void **state) {
    sl_symbols *s = *state;
    sl_dim rows = sl_dim_named(s, "rows"), t = sl_dim_named(s, "t"), longer = sl_dim_add(s, t, 1);
    assert_true(sl_dim_named(s, "rows") == rows && sl_dim_fresh(s, "rows") != rows);
    assert_true(sl_dim_product(s, SL_DIMS(rows, t, 384)) ==
                sl_dim_product(s, SL_DIMS(12, t, 32, rows)));
    assert_true(sl_dim_div(s, sl_dim_mul(s, rows, longer), longer) == rows);
    assert_true(sl_dim_sub(s, longer, t) == 1);
    assert_true(sl_dim_min(s, t, INT64_MAX) == t && sl_dim_max(s, t, 0) == t &&
                sl_dim_max(s, t, longer) == longer);
    assert_true(sl_dim_divides(s, rows, sl_dim_mul(s, rows, 12)) &&
                !sl_dim_divides(s, rows, longer));
    assert_string_equal(sl_dims_text(s, SL_DIMS(sl_dim_mul(s, rows, 12), sl_dim_sub(s, t, 2),
                                                sl_dim_min(s, t, 512)))
                            .text,
                        "[rows*12, t-2, min(t, 512)]");
}

static void broadcasting_keeps_what_is_sure(void **state) {
    sl_symbols *s = *state;
    sl_dim a = sl_dim_named(s, "a"), b = sl_dim_named(s, "b"), out, again;
    assert_false(sl_dim_broadcast(s, 2, 3, &out));
    assert_true(sl_dim_broadcast(s, 1, a, &out) && out == a);
    assert_true(sl_dim_broadcast(s, a, 5, &out) && out == 5);
    assert_true(sl_dim_broadcast(s, sl_dim_min(s, a, 512), a, &out) && out == a);
    assert_true(sl_dim_broadcast(s, a, b, &out) && out != a && out != b);
    assert_true(sl_dim_broadcast(s, b, out, &again) && again == out);
}

static void numbers_saturate(void **state) {
    (void)state;
    assert_true(sl_dim_mul(NULL, INT64_MAX / 2, 3) == INT64_MAX &&
                sl_dim_mul(NULL, INT64_MAX, -2) == INT64_MIN);
    assert_true(sl_dim_sub(NULL, 0, INT64_MIN) == INT64_MAX &&
                sl_dim_div(NULL, INT64_MIN, -1) == INT64_MAX);
}

enum { SYMBOLS = 3, STEPS = 14 };

typedef struct {
    sl_dim dims[SYMBOLS + STEPS];
    int64_t numbers[SYMBOLS + STEPS];
} world;

static int64_t look_up(void *context, sl_dim symbol) {
    const world *w = context;
    for (int i = 0; i < SYMBOLS; i++)
        if (w->dims[i] == symbol) return w->numbers[i];
    return -1;
}

static void simplifying_never_changes_a_value(void **state) {
    sl_dim (*const operations[])(sl_symbols *, sl_dim, sl_dim) = {
        sl_dim_add, sl_dim_sub, sl_dim_mul, sl_dim_div, sl_dim_min, sl_dim_max};
    sl_symbols *s = *state;
    uint64_t seed = 7;
    int compared = 0;
    for (int round = 0; round < 2000; round++) {
        world w = {{sl_dim_named(s, "a"), sl_dim_named(s, "b"), sl_dim_named(s, "c")}};
        for (int i = 0; i < SYMBOLS; i++) w.numbers[i] = (int64_t)(sl_test_random(&seed) % 7);
        for (uint64_t i = SYMBOLS; i < SYMBOLS + STEPS; i++) {
            uint64_t a = sl_test_random(&seed) % i, b = sl_test_random(&seed) % i,
                     how = sl_test_random(&seed) % 8;
            w.dims[i] = w.numbers[i] = (int64_t)(sl_test_random(&seed) % 9) - 3;
            if (how >= SL_COUNT_OF(operations) ||
                (operations[how] == sl_dim_div && w.numbers[b] == 0))
                continue;
            w.dims[i] = operations[how](s, w.dims[a], w.dims[b]);
            w.numbers[i] = operations[how](NULL, w.numbers[a], w.numbers[b]);
            int64_t value;
            if (!sl_dim_evaluate(s, w.dims[i], look_up, &w, &value)) continue;
            if (value != w.numbers[i])
                fail_msg("round %d: %s is not %lld", round, sl_dim_text(s, w.dims[i]).text,
                         (long long)w.numbers[i]);
            assert_true(value >= 0 || !sl_dim_never_negative(s, w.dims[i]));
            compared++;
        }
    }
    assert_true(compared > 15000);
}

static void deep_expressions_stay_cheap(void **state) {
    sl_symbols *s = *state;
    sl_dim a = sl_dim_named(s, "a"), dim = a;
    for (int i = 0; i < 2000; i++)
        dim = sl_dim_div(s, sl_dim_add(s, dim, 1), sl_dim_add(s, dim, a));
    int64_t value;
    assert_false(
        sl_dim_evaluate(s, dim, look_up, &(world){{a}, {1}}, &value)); /* it gave up on it */
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equal_expressions_are_one_handle),
        cmocka_unit_test(broadcasting_keeps_what_is_sure),
        cmocka_unit_test(numbers_saturate),
        cmocka_unit_test(simplifying_never_changes_a_value),
        cmocka_unit_test(deep_expressions_stay_cheap),
    };
    return cmocka_run_group_tests(tests, create, destroy);
}
