/* Every variant of the selection loops, under sl_top_k, against a comparison sort. */
#include <math.h>
#include <stdlib.h>

#include "engine/alloc.h"
#include "kernels/select/top_k.h"
#include "tests/support.h"

enum { LONGEST = 20011, PATTERNS = 9, SEED = 3 };

static float line[LONGEST + 1];
static const float *const x = line + 1; /* no alignment is promised */
static bool largest_first;

static float element(int pattern, int64_t i, uint64_t *seed) {
    static const float odd[] = {NAN, -NAN, INFINITY, -INFINITY, 0, -0.0f, 1e-42f, -1e-42f};
    uint64_t random = sl_test_random(seed) >> 8;
    switch (pattern) {
    case 0: return (float)(random % 1000003) - 5e5f;
    case 1: return (float)i;
    case 2: return (float)-i;
    case 3: return -INFINITY;
    case 4: return (float)(i % 37);
    case 5: return NAN;
    case 6: return odd[random % SL_COUNT_OF(odd)];
    case 7: return random % 700 ? NAN : INFINITY;
    default: return random % 500 ? (float)(random % 1009) : -NAN;
    }
}

static int compare(const void *left, const void *right) {
    int32_t i = *(const int32_t *)left, j = *(const int32_t *)right;
    int greater =
        isnan(x[i]) || isnan(x[j]) ? !!isnan(x[i]) - !!isnan(x[j]) : (x[i] > x[j]) - (x[i] < x[j]);
    return greater ? (largest_first ? -greater : greater) : i - j;
}

static void check(const sl_variant *variant, int64_t n, int64_t k, const int32_t want[]) {
    sl_top_k_plan plan = sl_top_k_plan_for(SL_F32, largest_first, n, k);
    plan.kernels = variant->kernels;
    void *scratch = sl_alloc(plan.scratch_bytes);
    assert_non_null(scratch);
    sl_ranking got = sl_top_k(&plan, x, n, 0, scratch);
    assert_int_equal(got.count, k);
    for (int64_t i = 0; i < k; i++)
        if (got.places[i] != want[i])
            fail_msg("%s, n %d, k %d, seed %d: place %d is %d, not %d", variant->name, (int)n,
                     (int)k, SEED, (int)i, got.places[i], want[i]);
    sl_free(scratch);
}

static void check_line(int64_t n) {
    static int32_t want[LONGEST];
    for (int32_t i = 0; i < n; i++) want[i] = i;
    qsort(want, (size_t)n, sizeof *want, compare);
    const int64_t ks[] = {1, 2, 8, 9, 16, 17, 100, 300, n / 2 + 1, n};
    for (const sl_variant *variant = sl_select_variants; variant->name; variant++)
        for (size_t i = 0; i < SL_COUNT_OF(ks) && !(variant->needs & ~sl_cpu_features()); i++)
            if (ks[i] <= n) check(variant, n, ks[i], want);
}

static void every_variant_agrees_with_a_sort(void **state) {
    (void)state;
    uint64_t seed = SEED;
    for (int64_t n = 1; n <= LONGEST; n = n < 70 ? n + 1 : n * 2 + 3) {
        for (int round = 0; round < 2 * PATTERNS; round++) {
            largest_first = round % 2;
            for (int64_t i = 0; i < n; i++) line[i + 1] = element(round / 2, i, &seed);
            check_line(n);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_variant_agrees_with_a_sort)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
