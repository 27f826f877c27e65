/* Every bfloat16 and int8 kernel against its plain reference and against exact products. */
#include <stdio.h>
#include <string.h>

#include "engine/alloc.h"
#include "kernels/nn/narrow.h"
#include "tests/support.h"

enum { GAP = 3, MARGIN = -7 }; /* between the rows of A and of C; what fills it in C */

typedef struct {
    int64_t m, k, n;
    float *a, *b, *extras; /* extras serve as bias, scale and residual */
    bool transposed;
    sl_epilogue epilogue;
} problem;

typedef void check(const sl_narrow_kernels *kernels, const sl_narrow_kernels *reference);

static uint64_t seed = 1;
static sl_status st;

static float *numbers(int64_t count) {
    float *values = sl_calloc((size_t)count, sizeof(float));
    assert_non_null(values);
    sl_test_fill(values, (size_t)count, &seed);
    return values;
}

static problem problem_of(int64_t m, int64_t k, int64_t n) {
    return (problem){
        m, k, n, numbers(m * (k + GAP)), numbers(k * n), numbers((m + 2) * n), .epilogue.alpha = 1};
}

static void end_problem(problem *p) {
    sl_free(p->a);
    sl_free(p->b);
    sl_free(p->extras);
}

/* All of C, in which only `count` rows from `first` on are computed. */
static float *solve_rows(const sl_narrow_kernels *kernels, const problem *p, int64_t first,
                         int64_t count, int threads) {
    sl_gemm_weights *weights;
    sl_matrix b = p->transposed ? (sl_matrix){p->b, 1, p->k} : (sl_matrix){p->b, p->n, 1};
    assert_ok(sl_gemm_weights_create(&kernels->backend, sl_gemm_best_kernels(), b, p->k, p->n,
                                     &weights, &st));
    sl_buffer *scratch = sl_buffer_create(sl_gemm_weights_scratch_bytes(weights, count, threads));
    assert_non_null(scratch);
    memset(scratch->data, 0xff, scratch->bytes);
    const int64_t a_stride = p->k + GAP, c_stride = p->n + GAP;
    float *c = numbers(p->m * c_stride);
    for (int64_t i = 0; i < p->m * c_stride; i++) c[i] = MARGIN;
    sl_gemm_rows rows = {count,
                         p->a + first * a_stride,
                         c + first * c_stride,
                         a_stride,
                         c_stride,
                         sl_epilogue_from(p->epilogue, first, 0),
                         threads,
                         NULL,
                         scratch->data};
    assert_ok(sl_gemm_apply(weights, &rows, &st));
    sl_buffer_release(scratch);
    sl_gemm_weights_destroy(weights);
    return c;
}

static float *solve(const sl_narrow_kernels *kernels, const problem *p) {
    return solve_rows(kernels, p, 0, p->m, 1);
}

static void for_each_variant(check *run) {
    const sl_variant *tables[] = {sl_narrow_bf16_variants, sl_narrow_int8_variants};
    const sl_narrow_kernels *references[] = {&sl_narrow_bf16_c, &sl_narrow_int8_c};
    for (size_t i = 0; i < SL_COUNT_OF(tables); i++) {
        for (const sl_variant *v = tables[i]; v->name; v++) {
            if (v->needs & ~sl_cpu_features())
                print_message("skipped: %s\n", v->name);
            else
                run(v->kernels, references[i]);
        }
    }
}

/* Both narrow to the same numbers, so only the rounding of float32 sums sets them apart. */
static void compare_one(const sl_narrow_kernels *kernels, const sl_narrow_kernels *reference,
                        problem p) {
    const uint64_t choice = sl_test_random(&seed) >> 16;
    p.transposed = choice & 1;
    p.epilogue = (sl_epilogue){.alpha = choice & 2 ? 1 : -0.5f,
                               .bias = choice & 4 ? p.extras : NULL,
                               .scale = choice & 8 ? p.extras + p.n : NULL,
                               .residual = choice & 16 ? p.extras + 2 * p.n : NULL,
                               .residual_stride = p.n,
                               .activation = choice & 32 ? (choice >> 6) % SL_ACTIVATION_END : 0};
    static const float bounds[] = {-0.5f, 0.75f};
    if (choice >> 20 & 1) p.epilogue.bounds = bounds;
    float *want = solve(reference, &p), *got = solve(kernels, &p);
    for (int64_t i = 0; i < p.m * (p.n + GAP); i++)
        if (!(fabsf(got[i] - want[i]) <= 2e-6f + 1e-7f * (float)p.k))
            fail_msg("%s, %d x %d x %d, element %d: %g, expected %g", kernels->backend.name,
                     (int)p.m, (int)p.k, (int)p.n, (int)i, got[i], want[i]);
    sl_free(want);
    sl_free(got);
    end_problem(&p);
}

static void check_shapes(const sl_narrow_kernels *kernels, const sl_narrow_kernels *reference) {
    if (kernels == reference) return;
    for (int m = 0; m <= 13; m++)
        for (int n = 1; n <= 133; n += n < 16 ? 5 : n % 16 ? 15 : 1)
            compare_one(kernels, reference, problem_of(m, 1 + (7 * m + n) % 70, n));
    for (int k = 0; k <= 131; k++) compare_one(kernels, reference, problem_of(3, k, 70));
    for (int i = 0; i < 12; i++) /* several blocks of K */
        compare_one(kernels, reference, problem_of(7, 6140 + i, 65));
    compare_one(kernels, reference, problem_of(601, 40, 70));
}

/* A product of numbers within -1..1 is off by less than 2^-7 in either format, at random. */
static void check_exact(const sl_narrow_kernels *kernels, const sl_narrow_kernels *reference) {
    (void)reference;
    for (int64_t k = 5; k < 8000; k *= 6) {
        problem p = problem_of(4, k, 40);
        p.epilogue = (sl_epilogue){2, p.extras, SL_ACTIVATION_RELU, p.extras, p.n};
        float *got = solve(kernels, &p);
        for (int64_t i = 0; i < p.m; i++) {
            for (int64_t j = 0; j < p.n; j++) {
                double sum = 0;
                for (int64_t t = 0; t < k; t++) sum += p.a[i * (k + GAP) + t] * p.b[t * p.n + j];
                const double want = fmax(2 * sum + p.extras[j], 0) + p.extras[i * p.n + j];
                assert_true(fabs(got[i * (p.n + GAP) + j] - want) < sqrt((double)k) / 64);
            }
        }
        sl_free(got);
        end_problem(&p);
    }
}

static void check_company(const sl_narrow_kernels *kernels, const sl_narrow_kernels *reference) {
    if (kernels == reference) return;
    static const int64_t cuts[][3] = {{0, 300, 2}, {0, 300, 3}, {17, 1, 1}, {5, 14, 2},
                                      {1, 29, 5},  {99, 2, 1},  {3, 100, 1}};
    for (int64_t k = 100; k < 4000; k += 3100) {
        problem p = problem_of(300, k, 200);
        p.epilogue = (sl_epilogue){1, p.extras, k > 100 ? 0 : SL_ACTIVATION_GELU, p.extras, p.n};
        float *whole = solve(kernels, &p);
        for (size_t i = 0; i < SL_COUNT_OF(cuts); i++) {
            float *part = solve_rows(kernels, &p, cuts[i][0], cuts[i][1], (int)cuts[i][2]);
            const int64_t start = cuts[i][0] * (p.n + GAP);
            assert_memory_equal(part + start, whole + start,
                                (size_t)(cuts[i][1] * (p.n + GAP)) * sizeof(float));
            sl_free(part);
        }
        sl_free(whole);
        end_problem(&p);
    }
}

static void check_poison(const sl_narrow_kernels *kernels, const sl_narrow_kernels *reference) {
    (void)reference;
    static const float poisons[] = {NAN, INFINITY, -INFINITY};
    problem p = problem_of(4, 83, 35);
    p.epilogue.activation = SL_ACTIVATION_RELU;
    float *clean = solve(kernels, &p);
    for (int64_t k = 0; k < p.k; k++) {
        const int64_t row = k % p.m, column = k % p.n;
        float *x = &p.a[row * (p.k + GAP) + k], *w = &p.b[k * p.n + column], kept[] = {*x, *w};
        *x = *w = poisons[k % 3];
        float *got = solve(kernels, &p);
        for (int64_t i = 0; i < p.m; i++)
            for (int64_t j = 0, at = i * (p.n + GAP); j < p.n; j++, at++)
                assert_true(i == row || j == column ? isnan(got[at]) : got[at] == clean[at]);
        *x = kept[0];
        *w = kept[1];
        sl_free(got);
    }
    sl_free(clean);
    end_problem(&p);
}

/* Constant rows and columns reach the largest sums; this K would overflow 32 bits twice over. */
static void check_extremes(const sl_narrow_kernels *kernels, const sl_narrow_kernels *reference) {
    (void)reference;
    static const float rows[] = {0, 1, -1, 0x1p100f, 0x1p-80f, 0x1p-140f}, columns[] = {0, 1, -1};
    problem p = problem_of(SL_COUNT_OF(rows), 140000, SL_COUNT_OF(columns));
    for (int64_t i = 0; i < p.m * (p.k + GAP); i++) p.a[i] = rows[i / (p.k + GAP)];
    for (int64_t i = 0; i < p.k * p.n; i++) p.b[i] = columns[i % p.n];
    float *got = solve(kernels, &p);
    for (int64_t i = 0; i < p.m; i++) {
        for (int64_t j = 0; j < p.n; j++) {
            const float want = rows[i] * columns[j] * (float)p.k;
            const float allowed = want == 0 ? 0 : 1e-5f * fabsf(want) + 0x1p-120f;
            assert_true(fabsf(got[i * (p.n + GAP) + j] - want) <= allowed);
        }
    }
    sl_free(got);
    end_problem(&p);
}

#define TEST(name, check)                                                                          \
    static void name(void **state) {                                                               \
        (void)state;                                                                               \
        for_each_variant(check);                                                                   \
    }

TEST(kernels_match_the_reference_on_every_tail, check_shapes)
TEST(products_are_near_exact_ones, check_exact)
TEST(a_row_is_the_same_in_any_batch_and_team, check_company)
TEST(nan_and_infinity_stay_in_their_row_or_column, check_poison)
TEST(zeros_huge_numbers_and_long_sums_come_out_right, check_extremes)

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kernels_match_the_reference_on_every_tail),
        cmocka_unit_test(products_are_near_exact_ones),
        cmocka_unit_test(a_row_is_the_same_in_any_batch_and_team),
        cmocka_unit_test(nan_and_infinity_stay_in_their_row_or_column),
        cmocka_unit_test(zeros_huge_numbers_and_long_sums_come_out_right),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
