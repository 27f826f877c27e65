/* Every vector variant against the plain reference, and the reference against known values. */
#include <float.h>
#include <math.h>

#include "kernels/math/convert.h"
#include "kernels/math/elementwise.h"
#include "kernels/math/norm.h"
#include "kernels/math/reduce.h"
#include "kernels/math/softmax.h"
#include "tests/support.h"

enum { LONGEST = 150, ROWS = 6, ROOM = ROWS * LONGEST + 40, SEED = 20 };

/* Kernels write from element 1 on: no alignment is promised, and the margins catch stray writes. */
static float x[ROOM], other[ROOM], got[ROOM], want[ROOM];
static const char *variant_name;
static uint64_t seed = SEED;

static const float special[] = {NAN,    INFINITY, -INFINITY, FLT_MAX, -FLT_MAX, 0,    -0.0f,
                                1e-41f, 1e-20f,   -1e-20f,   88.7f,   88.8f,    -103, -1e9f,
                                1e9f,   0.5f,     -2.5f,     1,       -1};

static bool usable(const sl_variant *variant) {
    variant_name = variant->name;
    bool supported = !(variant->needs & ~sl_cpu_features());
    if (!supported) print_message("skipped: %s\n", variant->name);
    return supported;
}

#define EACH_VARIANT(type, k, family)                                                              \
    for (const sl_variant *row_ = family##_variants; row_->name; row_++)                           \
        for (const type *k = usable(row_) ? row_->kernels : NULL; k; k = NULL)

static void refill(float spread, float centre) {
    sl_test_fill(x, ROOM, &seed);
    sl_test_fill(other, ROOM, &seed);
    for (int i = 0; i < ROOM; i++) {
        x[i] = x[i] * spread + centre;
        got[i] = want[i] = -7;
    }
}

static void sprinkle(float *values) {
    for (int i = 0; i < LONGEST; i += 2)
        values[i] = special[sl_test_random(&seed) % SL_COUNT_OF(special)];
}

static void check(double have, double right, double absolute, double relative, int64_t n) {
    if (have == right || (isnan(have) && isnan(right))) return;
    if (isfinite(right) && fabs(have - right) <= absolute + relative * fabs(right)) return;
    fail_msg("%s, n %d, seed %d: %.9g, not %.9g", variant_name, (int)n, SEED, have, right);
}

static void compare(double absolute, double relative, int64_t n) {
    for (int i = 0; i < ROOM; i++) check(got[i], want[i], absolute, relative, n);
}

/* The bounds that vector_math.h states, as {absolute, relative}. The rest are exact. */
static const double unary_error[SL_UNARY_END][2] = {
    [SL_UNARY_EXP] = {3e-45, 5e-7},
    [SL_UNARY_LOG] = {0, 3e-7},
    [SL_UNARY_ERF] = {3e-45, 6e-7},
    [SL_UNARY_TANH] = {0, 5e-7},
    [SL_UNARY_SIGMOID] = {2e-7, 0},
    [SL_UNARY_GELU] = {1e-6, 1.2e-7},
    [SL_UNARY_GELU_TANH] = {1e-7, 1.2e-7},
    [SL_UNARY_SIN] = {0, 2e-7},
    [SL_UNARY_COS] = {0, 2e-7},
    [SL_UNARY_EXPM1] = {0, 2e-6},
    [SL_UNARY_LOG1P] = {0, 5e-7},
    [SL_UNARY_SOFTPLUS] = {3e-45, 1e-6},
    [SL_UNARY_HARD_SWISH] = {3e-45, 2e-7},
};
/* A cube rounds twice. */
static const double binary_error[SL_BINARY_END] = {
    [SL_BINARY_POW] = FLT_EPSILON, [SL_BINARY_ELU] = 2e-6};

static void unary_functions_match(void **state) {
    (void)state;
    EACH_VARIANT(sl_elementwise_kernels, k, sl_elementwise) {
        for (int f = 0; f < SL_UNARY_END; f++) {
            for (int64_t n = 0; n <= LONGEST; n++) {
                refill((float[]){0.6f, 3, 8, 100}[n % 4], 0);
                if (n % 3 == 0) sprinkle(x);
                for (int64_t i = 1; i <= n; i++) want[i] = (float)sl_unary_real(f, x[i]);
                k->unary[f](got + 1, x + 1, n);
                compare(unary_error[f][0], unary_error[f][1], n);
            }
        }
    }
}

static void gelu_has_its_limits(void **state) {
    (void)state;
    const float far[] = {-INFINITY, -FLT_MAX, -20, 0, 20, FLT_MAX, INFINITY};
    EACH_VARIANT(sl_elementwise_kernels, k, sl_elementwise) {
        for (int f = SL_UNARY_GELU; f <= SL_UNARY_GELU_TANH; f++) {
            k->unary[f](got, far, SL_COUNT_OF(far));
            for (int i = 0; i < (int)SL_COUNT_OF(far); i++)
                check(got[i], fmaxf(far[i], 0), 0, 0, i);
        }
    }
}

/* Where a result is tiny, an absolute bound says nothing. */
static void small_results_keep_their_digits(void **state) {
    (void)state;
    EACH_VARIANT(sl_elementwise_kernels, k, sl_elementwise) {
        for (int i = 0; i < ROOM; i++) x[i] = -8.0f * (float)i / ROOM;
        k->unary[SL_UNARY_GELU](got, x, ROOM);
        for (int i = 0; i < ROOM; i++)
            check(got[i], sl_unary_real(SL_UNARY_GELU, x[i]), 2e-8, 2e-4, i);

        for (int i = 0; i < ROOM; i++) x[i] = (float)(M_PI_2 * 71 * i);
        for (int f = SL_UNARY_SIN; f <= SL_UNARY_COS; f++) {
            k->unary[f](got, x, ROOM);
            for (int i = 0; i < ROOM; i++) check(got[i], sl_unary_real(f, x[i]), 0, 2e-7, i);
        }
    }
}

static void binary_functions_match(void **state) {
    (void)state;
    EACH_VARIANT(sl_elementwise_kernels, k, sl_elementwise) {
        for (int f = 0; f < SL_BINARY_END; f++) {
            for (int64_t n = 0; n <= 67; n++) {
                for (sl_scalar scalar = SL_NO_SCALAR; scalar <= SL_SCALAR_B; scalar++) {
                    refill(4, 0);
                    sprinkle(x);
                    sprinkle(other + n % 2);
                    if (n % 5 == 0) other[1] = (float)(2 + n % 2);
                    sl_elementwise_c.binary[f](want + 1, x + 1, other + 1, n, scalar);
                    k->binary[f](got + 1, x + 1, other + 1, n, scalar);
                    compare(f == SL_BINARY_ELU ? 3e-45 : 0, binary_error[f], n);
                }
            }
        }
        for (int64_t n = 0; n <= 67; n++) {
            refill(4, 0);
            sl_elementwise_c.affine(want + 1, x + 1, n, (sl_affine){0.1f, 0.3f, -2});
            k->affine(got + 1, x + 1, n, (sl_affine){0.1f, 0.3f, -2});
            compare(0, 0, n);
        }
    }
}

/* Rows 1 to 4: partly masked, wholly masked, with a NaN, and with huge values. */
static void fill_scores(int64_t width, int64_t row_stride, int64_t stride) {
    refill(10, width % 2 ? 0 : -1e4f);
    for (int64_t i = 0; i < width; i++) {
        float *at = x + 1 + i * stride;
        if (i % 3 == 1) at[row_stride] = -INFINITY;
        at[2 * row_stride] = -INFINITY;
        if (i == width / 2) at[3 * row_stride] = NAN;
        at[4 * row_stride] = i % 2 ? FLT_MAX : -FLT_MAX / 2;
    }
}

/* 1e-6 is a few roundings of the exponentials and of their sum. */
static void softmax_matches(void **state) {
    (void)state;
    EACH_VARIANT(sl_softmax_kernels, k, sl_softmax) {
        for (int64_t n = 1; n <= LONGEST; n++) {
            for (int log = 0; log < 2; log++) {
                fill_scores(n, n, 1);
                sl_softmax_c.rows(want + 1, x + 1, ROWS, n, log);
                k->rows(got + 1, x + 1, ROWS, n, log);
                compare(log ? 1e-6 : 1e-8, 1e-6, n);
                assert_true(isnan(got[1 + 2 * n]));

                fill_scores(ROWS, 1, n + 1);
                sl_softmax_c.columns(want + 1, x + 1, n, ROWS, n + 1, log);
                k->columns(got + 1, x + 1, n, ROWS, n + 1, log);
                compare(log ? 1e-6 : 1e-8, 1e-6, n);
            }
            fill_scores(n, n, 1);
            check(k->largest(x + 1 + n, n), sl_softmax_c.largest(x + 1 + n, n), 0, 0, n);
            check(k->sum(x + 1 + 2 * n, n, k->largest(x + 1 + 2 * n, n), x, false), 0, 0, 0, n);
        }
    }
}

/* A mean of 1e6 would leave nothing of a variance taken from the mean of the squares. */
static void layer_norm_matches(void **state) {
    (void)state;
    const float shapes[][2] = {{1, 0}, {4, 1e6f}, {1e30f, 0}, {0, 3.3f}};
    EACH_VARIANT(sl_norm_kernels, k, sl_norm) {
        for (int64_t n = 1; n <= LONGEST; n++) {
            for (int s = 0; s < (int)SL_COUNT_OF(shapes); s++) {
                refill(shapes[s][0], shapes[s][1]);
                if (n % 7 == 0) x[1 + n] = NAN;
                sl_norm norm = {n, n % 3 ? other : NULL, n % 2 ? other + n : NULL, 1e-5f};
                sl_norm_c.layer_norm(want + 1, x + 1, ROWS, &norm);
                k->layer_norm(got + 1, x + 1, ROWS, &norm);
                compare(2e-6, 0, n);
                k->layer_norm(x + 1, x + 1, ROWS, &norm);
                assert_memory_equal(x + 1, got + 1, (size_t)(ROWS * n) * sizeof(float));
            }
        }
    }
}

static void reductions_match(void **state) {
    (void)state;
    EACH_VARIANT(sl_reduce_kernels, k, sl_reduce) {
        for (sl_fold fold = 0; fold < SL_FOLD_END; fold++) {
            for (int64_t n = 0; n < LONGEST; n++) {
                refill(2, 0);
                if (n % 5 == 0) x[1 + n / 3] = NAN;
                check(k->row(fold, 0.5, x + 1, n), sl_reduce_c.row(fold, 0.5, x + 1, n), 0, 1e-13,
                      n);
                double totals[LONGEST], right[LONGEST];
                for (int i = 0; i < LONGEST; i++) totals[i] = right[i] = other[i];
                k->columns(fold, totals, x + 1, n, ROWS, n + 1);
                k->add_weighted(totals, other, n, 0.25);
                sl_reduce_c.columns(fold, right, x + 1, n, ROWS, n + 1);
                sl_reduce_c.add_weighted(right, other, n, 0.25);
                for (int i = 0; i < LONGEST; i++) check(totals[i], right[i], 0, 0, n);
            }
        }
    }
}

/* The engine's one-element accessors are written apart from it, to the same rules. */
static void conversion_follows_the_accessors(void **state) {
    (void)state;
    enum { COUNT = 600 };
    variant_name = "convert";
    refill(300, 0);
    sprinkle(x);
    for (sl_dtype from = SL_F32; from <= SL_BOOL; from++) {
        for (sl_dtype to = SL_F32; to <= SL_BOOL; to++) {
            sl_tensor in = sl_test_tensor(from, NULL, SL_DIMS(COUNT));
            sl_tensor out = sl_test_tensor(to, NULL, SL_DIMS(COUNT));
            sl_tensor right = sl_test_tensor(to, NULL, SL_DIMS(COUNT));
            for (int i = 0; i < COUNT; i++) {
                sl_store_real(from, in.data, i, x[i]);
                if (sl_dtype_in(from, SL_FLOATS))
                    sl_store_real(to, right.data, i, sl_tensor_real(&in, i));
                else
                    sl_store_integer(to, right.data, i, sl_tensor_integer(&in, i));
            }
            sl_convert_array(to, out.data, from, in.data, COUNT);
            sl_test_close(&out, &right, 0);
            sl_tensor_release(&in);
            sl_tensor_release(&out);
            sl_tensor_release(&right);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unary_functions_match),
        cmocka_unit_test(gelu_has_its_limits),
        cmocka_unit_test(small_results_keep_their_digits),
        cmocka_unit_test(binary_functions_match),
        cmocka_unit_test(softmax_matches),
        cmocka_unit_test(layer_norm_matches),
        cmocka_unit_test(reductions_match),
        cmocka_unit_test(conversion_follows_the_accessors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
