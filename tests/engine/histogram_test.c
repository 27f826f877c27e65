#include "tests/support.h"

#include "engine/histogram.h"

static void quantiles_are_within_one_percent(void **state) {
    (void)state;
    for (int64_t unit = 1; unit < INT64_MAX / 7000; unit *= 7) {
        sl_histogram histogram = {0};
        for (int64_t i = 1000; i >= 1; i--) sl_histogram_add(&histogram, i * unit);
        for (int64_t eighths = 1; eighths < 8; eighths++) {
            int64_t want = eighths * 125 * unit;
            assert_in_range(sl_histogram_quantile(&histogram, (double)eighths / 8), want,
                            want + want / 100);
        }
        assert_int_equal(sl_histogram_quantile(&histogram, 1), 1000 * unit);
    }
}

static void extremes_have_buckets(void **state) {
    (void)state;
    sl_histogram histogram = {0};
    assert_int_equal(sl_histogram_quantile(&histogram, 0.5), 0);
    sl_histogram_add(&histogram, -5);
    sl_histogram_add(&histogram, INT64_MAX);
    assert_int_equal(sl_histogram_quantile(&histogram, 0.5), 0);
    assert_int_equal(sl_histogram_quantile(&histogram, 0.99), INT64_MAX);
}

static void counts_up_to_a_bound(void **state) {
    (void)state;
    sl_histogram histogram = {0};
    for (int64_t i = 1; i <= 100000; i++) sl_histogram_add(&histogram, i);
    assert_true(histogram.sum == 5000050000.0);
    for (int64_t bound = 0; bound <= 100000; bound += 1 + bound / 50)
        assert_in_range(sl_histogram_count_up_to(&histogram, bound), bound - bound / 128, bound);
    assert_int_equal(sl_histogram_count_up_to(&histogram, INT64_MAX), 100000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quantiles_are_within_one_percent),
        cmocka_unit_test(extremes_have_buckets),
        cmocka_unit_test(counts_up_to_a_bound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
