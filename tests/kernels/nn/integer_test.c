#include "kernels/nn/integer.h"

#include <math.h>
#include <stdio.h>

#include "tests/support.h"

enum { MOST_ROWS = 15, MOST_PAIRS = 9, WIDEST = 32, STRIDE = WIDEST + 3 };

static const sl_variant *next_usable(const sl_variant *v) {
    for (; v->name && v->needs & ~sl_cpu_features(); v++) printf("skipped: %s\n", v->name);
    return v->name ? v : NULL;
}
#define EACH_VARIANT(v)                                                                            \
    for (const sl_variant *v = next_usable(sl_integer_variants); v; v = next_usable(v + 1))

static void fill(int16_t *values, size_t count, uint64_t *seed) {
    for (size_t i = 0; i < count; i++) {
        const int drawn = (int)(sl_test_random(seed) % 700) - 350;
        values[i] = (int16_t)SL_MAX(SL_MIN(drawn, 255), -255);
    }
}

static void check_block(const sl_integer_kernels *kernels, sl_integer_block block) {
    int32_t got[MOST_ROWS + 1][STRIDE] = {0}, want[MOST_ROWS + 1][STRIDE] = {0};
    for (int64_t i = 0; i < block.rows; i++)
        for (int64_t j = 0; j < block.width; j++)
            for (int64_t k = 0; k < 2 * block.pairs; k++)
                want[i][j] += block.a[i * 2 * block.pairs + k] *
                              block.panel[(k / 2 * kernels->panel_width + j) * 2 + k % 2];
    block.c = got[0];
    block.c_stride = STRIDE;
    kernels->multiply(&block);
    assert_memory_equal(got, want, sizeof got);
}

static void products_are_exact(void **state) {
    (void)state;
    uint64_t seed = 1;
    int16_t a[MOST_ROWS * MOST_PAIRS * 2], panel[MOST_PAIRS * WIDEST * 2];
    fill(a, SL_COUNT_OF(a), &seed);
    fill(panel, SL_COUNT_OF(panel), &seed);
    EACH_VARIANT(v) {
        const sl_integer_kernels *kernels = v->kernels;
        for (int rows = 1; rows <= MOST_ROWS; rows++)
            for (int width = 1; width <= kernels->panel_width; width++)
                check_block(kernels,
                            (sl_integer_block){a, panel, rows, 1 + (rows + width) % MOST_PAIRS,
                                               .width = width});
    }
}

static void quantising_follows_the_reference(void **state) {
    (void)state;
    uint64_t seed = 2;
    float x[70] = {NAN, 0.125f, 0.375f, -0.125f, -0.625f, 1e30f, -1e30f};
    sl_test_fill(x + 7, SL_COUNT_OF(x) - 7, &seed);
    const sl_quantum quanta[] = {{0.25f, 3, 0, 255}, {0.005f, -7, -128, 127}, {0, 9, 0, 255}};
    EACH_VARIANT(v) {
        const sl_integer_kernels *kernels = v->kernels;
        for (int64_t n = 0; n < 60; n++) {
            uint8_t got[70] = {0}, want[70] = {0};
            kernels->quantise_bytes(got, x, n, quanta[n % 3]);
            sl_integer_c.quantise_bytes(want, x, n, quanta[n % 3]);
            assert_memory_equal(got, want, sizeof got);
            float range[2] = {0.1f, 0.2f}, wanted[2] = {0.1f, 0.2f};
            kernels->widen_range(range, x + n % 9, n);
            sl_integer_c.widen_range(wanted, x + n % 9, n);
            assert_memory_equal(range, wanted, sizeof range);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(products_are_exact),
        cmocka_unit_test(quantising_follows_the_reference),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
