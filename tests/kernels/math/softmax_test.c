/* The promises of the softmax kernels that fusion and teams rely on, for every variant. */
#include <math.h>
#include <string.h>

#include "kernels/math/softmax.h"
#include "tests/support.h"

enum { ROWS = 37, WIDEST = 2500, ROOM = ROWS * WIDEST + 20 };

static float x[ROOM], got[ROOM], want[ROOM], room[WIDEST];

static void refill(void) {
    uint64_t seed = 11;
    sl_test_fill(x, ROOM, &seed);
    for (int i = 0; i < ROOM; i++) {
        x[i] = i % 41 == 40 ? -INFINITY : x[i] * 9;
        got[i] = want[i] = -7;
    }
}

static void for_each_variant(void (*check)(const sl_softmax_kernels *, bool log)) {
    for (const sl_variant *variant = sl_softmax_variants; variant->name; variant++)
        for (int log = 0; log < 2 && !(variant->needs & ~sl_cpu_features()); log++)
            check(variant->kernels, log);
}

static void check_rows(const sl_softmax_kernels *k, bool log) {
    const int64_t widths[] = {2, 15, 16, 50, 128, 200, 513, 1024, 2048, 2049, WIDEST};
    for (size_t w = 0; w < SL_COUNT_OF(widths); w++) {
        const int64_t n = widths[w];
        refill();
        for (const float *row = x; row < x + ROWS * n; row += n) {
            float largest = k->largest(row, n);
            k->apply(want + 1 + (row - x), row, n,
                     (sl_softmax_piece){largest, k->sum(row, n, largest, row, log)}, log);
        }
        k->rows(got + 1, x, ROWS, n, log);
        assert_memory_equal(got, want, sizeof got);
        memcpy(got + 1, x, (size_t)(ROWS * n) * sizeof *x);
        k->stream_rows(got + 1, got + 1, ROWS, n, log, room);
        assert_memory_equal(got, want, sizeof got);
        memcpy(got + 1, x, (size_t)(ROWS * n) * sizeof *x);
        k->rows(got + 1, got + 1, ROWS, n, log);
        assert_memory_equal(got, want, sizeof got);
    }
}

static void all_ways_along_rows_give_the_same_bits(void **state) {
    (void)state;
    for_each_variant(check_rows);
}

/* Neighbouring floats around each power of two of the result, where the exponential has a seam. */
static void check_monotonic(const sl_softmax_kernels *k, bool log) {
    enum { STEPS = 1000 };
    for (int power = 0; power < 160; power++) {
        x[0] = (float)-power * 0.69314718f;
        for (int i = 0; i < STEPS / 2; i++) x[0] = nextafterf(x[0], 0);
        for (int i = 1; i < STEPS; i++) x[i] = nextafterf(x[i - 1], -INFINITY);
        k->apply(got, x, STEPS, (sl_softmax_piece){0, 1.7f}, log);
        for (int i = 1; i < STEPS; i++) assert_true(got[i] <= got[i - 1]);
    }
}

static void a_smaller_logit_is_never_more_probable(void **state) {
    (void)state;
    for_each_variant(check_monotonic);
}

static void check_columns(const sl_softmax_kernels *k, bool log) {
    const int64_t shapes[][2] = {{9, 3}, {17, 2}, {100, 7}, {301, 3}, {1000, 15}, {30, 600}};
    for (size_t s = 0; s < SL_COUNT_OF(shapes); s++) {
        const int64_t height = shapes[s][0], columns = shapes[s][1];
        refill();
        x[columns + 1] = NAN;
        sl_softmax_c.columns(want + 1, x, columns, height, columns, log);
        k->columns(got + 1, x, columns, height, columns, log);
        for (int i = 0; i < ROOM; i++) /* 3e-6: the exponential's error at -18, and a sum's */
            if (got[i] != want[i] && !(isnan(got[i]) && isnan(want[i])))
                assert_true(fabsf(got[i] - want[i]) <= 3e-6f * (fabsf(want[i]) + (float)log));
    }
}

static void narrow_and_wide_columns_match_the_reference(void **state) {
    (void)state;
    for_each_variant(check_columns);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(all_ways_along_rows_give_the_same_bits),
        cmocka_unit_test(a_smaller_logit_is_never_more_probable),
        cmocka_unit_test(narrow_and_wide_columns_match_the_reference),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
