/* Every backend, way and instruction set against products in double precision. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/nn/gemm_kernels.h"
#include "kernels/nn/gemm_tuning.h"
#include "tests/support.h"

#define UNTOUCHED (-7777.0f)

typedef struct {
    int64_t m, k, n;
} shape;

/* The first ones cross each block size; the rest have empty and unit axes, and tails. */
static const shape shapes[] = {
    {14, 384, 128}, {301, 40, 70}, {30, 800, 83}, {290, 390, 17}, {7, 200, 200}, {1, 1, 1},
    {1, 500, 130},  {50, 33, 1},   {33, 1, 65},   {5, 0, 19},     {0, 5, 5},     {5, 5, 0},
};

typedef enum { ROW_MAJOR, COLUMN_MAJOR, ROW_GAPS, COLUMN_GAPS, REVERSED, REPEATED, ORDERS } order;

static const sl_gemm_kernels *kernels;
static const sl_gemm_backend *backend;
static const sl_gemm_way *way;
static void *cache;
static uint64_t seed = 1;

/* Blocks are exactly as large as asked for, so that a sanitizer sees any overrun. */
static void *blocks[16];
static int block_count;

static float *floats(int64_t count) {
    void *block;
    assert_int_equal(posix_memalign(&block, 64, (size_t)SL_MAX(count, 1) * sizeof(float)), 0);
    assert_in_range(block_count, 0, SL_COUNT_OF(blocks) - 1);
    blocks[block_count++] = block;
    sl_test_fill(block, (size_t)count, &seed);
    return block;
}

static void free_floats(void) {
    while (block_count) free(blocks[--block_count]);
}

static int64_t pick(int64_t count) { return (int64_t)(sl_test_random(&seed) % (uint64_t)count); }

static int64_t span(int64_t rows, int64_t columns, int64_t down, int64_t across) {
    return rows && columns ? (rows - 1) * down + (columns - 1) * across + 1 : 0;
}

/* `count` matrices, *out_step apart. */
static sl_matrix matrices(int64_t count, int64_t rows, int64_t columns, order how,
                          int64_t *out_step) {
    const int64_t strides[ORDERS][2] = {
        [ROW_MAJOR] = {columns, 1},    [COLUMN_MAJOR] = {1, rows},    [ROW_GAPS] = {columns + 3, 1},
        [COLUMN_GAPS] = {1, rows + 5}, [REVERSED] = {2 * columns, 2}, [REPEATED] = {0, 1},
    };
    const int64_t down = strides[how][0], across = strides[how][1];
    const int64_t step = *out_step = span(rows, columns, down, across);
    const float *data = floats(count * step);
    if (how == REVERSED && step) return (sl_matrix){data + step - 1, -down, -across};
    return (sl_matrix){data, down, across};
}

static sl_matrix matrix(int64_t rows, int64_t columns, order how) {
    return matrices(1, rows, columns, how, &(int64_t){0});
}

static float *output(int64_t rows, int64_t stride) {
    float *c = floats((rows + 2) * stride);
    for (int64_t i = 0; i < (rows + 2) * stride; i++) c[i] = UNTOUCHED;
    return c + stride;
}

static void check_margins(const float *c, int64_t rows, int64_t columns, int64_t stride) {
    for (int64_t i = -1; i <= rows; i++)
        for (int64_t j = i < 0 || i == rows ? 0 : columns; j < stride; j++)
            assert_true(c[i * stride + j] == UNTOUCHED);
}

static double activated(sl_activation activation, double x) {
    const double results[SL_ACTIVATION_END] = {
        x,
        x < 0 ? 0 : x,
        x / 2 * (1 + erf(x / sqrt(2))),
        x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))),
        tanh(x),
        1 / (1 + exp(-x)),
    };
    return results[activation];
}

/* Rounding errors grow with the size of the terms; 3e-6 more allows for the activations. */
static void check_product(shape s, sl_matrix a, sl_matrix b, const float *c, int64_t c_stride,
                          sl_epilogue e) {
    for (int64_t i = 0; i < s.m; i++) {
        for (int64_t j = 0; j < s.n; j++) {
            double sum = 0, size = 0;
            for (int64_t k = 0; k < s.k; k++) {
                double term = (double)*sl_matrix_from(a, i, k).data * *sl_matrix_from(b, k, j).data;
                sum += term;
                size += fabs(term);
            }
            double want = e.alpha * (e.scale ? e.scale[j] : 1) * sum + (e.bias ? e.bias[j] : 0),
                   got = c[i * c_stride + j];
            if (e.activation) want = activated(e.activation, want);
            if (e.residual) want += e.residual[i * e.residual_stride + j];
            if (e.bounds && !isnan(want)) want = fmin(fmax(want, e.bounds[0]), e.bounds[1]);
            if (isnan(want) ? isnan(got) : fabs(got - want) <= 3e-6 + 5e-7 * size) continue;
            fail_msg("%ld x %ld x %ld: [%ld, %ld] is %.9g, not %.9g", (long)s.m, (long)s.k,
                     (long)s.n, (long)i, (long)j, got, want);
        }
    }
}

static sl_gemm_weights *pack(sl_matrix b, shape s) {
    sl_status st;
    sl_gemm_weights *weights = NULL;
    assert_ok(sl_gemm_weights_create(backend, kernels, b, s.k, s.n, &weights, &st));
    return weights;
}

static float *apply(const sl_gemm_weights *weights, sl_matrix a, int64_t m, int64_t c_stride,
                    sl_epilogue e, int threads) {
    sl_status st;
    sl_gemm_rows rows = {m,       a.data, output(m, c_stride), a.row_stride, c_stride, e,
                         threads, &cache};
    assert_ok(sl_gemm_apply(weights, &rows, &st));
    check_margins(rows.c, m, weights->n, c_stride);
    return rows.c;
}

static sl_epilogue any_epilogue(shape s, sl_activation activation) {
    static const float bounds[] = {-0.5f, 0.75f};
    sl_matrix residual = matrix(s.m, s.n, ROW_GAPS);
    return (sl_epilogue){pick(2) ? 1 : -0.3f,
                         pick(3) ? floats(s.n) : NULL,
                         activation,
                         pick(2) ? residual.data : NULL,
                         residual.row_stride,
                         pick(2) ? floats(s.n) : NULL,
                         pick(2) ? bounds : NULL};
}

static void check_packed(shape s, order b_order, sl_activation activation, int threads) {
    sl_matrix a = matrix(s.m, s.k, pick(2) ? ROW_MAJOR : ROW_GAPS), b = matrix(s.k, s.n, b_order);
    sl_epilogue e = any_epilogue(s, activation);
    sl_gemm_weights *weights = pack(b, s);
    int64_t c_stride = s.n + 2 * pick(2);
    check_product(s, a, b, apply(weights, a, s.m, c_stride, e, threads), c_stride, e);
    sl_gemm_weights_destroy(weights);
    free_floats();
}

static void packed_shapes(void) {
    for (size_t i = 0; i < SL_COUNT_OF(shapes); i++)
        for (int threads = 1; threads <= 3; threads++)
            check_packed(shapes[i], (order)pick(ORDERS),
                         pick(2) ? SL_ACTIVATION_NONE : (sl_activation)pick(SL_ACTIVATION_END),
                         threads);
}

static void packed_options(void) {
    for (order how = 0; how < ORDERS; how++)
        for (sl_activation activation = 0; activation < SL_ACTIVATION_END; activation++)
            check_packed((shape){11, 37, 70 + pick(30)}, how, activation, 1);
}

/* Every tile, whole and with a tail, in one block and in several. */
static void packed_tiles(void) {
    if (backend != &sl_gemm_backend_own) return;
    for (int64_t m = 1; m <= 9; m++)
        for (int64_t n = 1; n <= 66; n++)
            check_packed((shape){m, n % 4 ? 5 : 400, n}, (order)(n % 2), SL_ACTIVATION_NONE, 1);
}

static void nan_stays_in_its_row_and_column(void) {
    const shape s = {15, 130, 77};
    for (sl_activation activation = 0; activation < SL_ACTIVATION_END; activation++) {
        sl_matrix a = matrix(s.m, s.k, ROW_MAJOR), b = matrix(s.k, s.n, ROW_MAJOR);
        *(float *)sl_matrix_from(a, 6, 0).data = NAN;
        *(float *)sl_matrix_from(b, 9, 64).data = NAN;
        sl_epilogue e = any_epilogue(s, activation);
        sl_gemm_weights *weights = pack(b, s);
        check_product(s, a, b, apply(weights, a, s.m, s.n, e, 2), s.n, e);
        sl_gemm_weights_destroy(weights);
        free_floats();
    }
}

static void rows_do_not_depend_on_their_batch(void) {
    if (backend != &sl_gemm_backend_own) return;
    const shape s = {300, 500, 90};
    sl_matrix a = matrix(s.m, s.k, ROW_MAJOR);
    sl_gemm_weights *weights = pack(matrix(s.k, s.n, ROW_MAJOR), s);
    assert_in_range(weights->buffer->bytes, 4 * s.k * s.n, 4 * s.k * s.n + 64);
    sl_epilogue e = {0.7f, floats(s.n), SL_ACTIVATION_GELU};
    const float *all = apply(weights, a, s.m, s.n, e, 1);
    for (int64_t m = 1; m < s.m; m = 2 * m + 1) {
        const float *some = apply(weights, sl_matrix_from(a, 5, 0), m, s.n, e, 1 + (int)pick(2));
        assert_memory_equal(some, all + 5 * s.n, (size_t)(m * s.n) * sizeof(float));
    }
    sl_gemm_weights_destroy(weights);
    free_floats();
}

static void each_backend(void **state) {
    void (*const *check)(void) = *state;
    for (const sl_variant *variant = sl_gemm_variants; variant->name; variant++) {
        if (variant->needs & ~sl_cpu_features()) {
            print_message("skipping %s, which this CPU lacks\n", variant->name);
            continue;
        }
        kernels = variant->kernels;
        for (size_t i = 0; (backend = sl_gemm_backends[i]); i++) (*check)();
    }
    sl_gemm_cache_destroy(cache);
    cache = NULL;
}

/* More shapes than the cache holds, and then the first ones again. */
static void test_evicted_primitives_come_back(void **state) {
    (void)state;
    backend = &sl_gemm_backend_dnnl;
    kernels = sl_gemm_best_kernels();
    for (int64_t i = 0; i < 420; i++)
        check_packed((shape){1 + i % 20, 1 + i % 400 / 20, 3}, ROW_MAJOR, SL_ACTIVATION_NONE, 1);
    sl_gemm_cache_destroy(cache);
    cache = NULL;
}

/* A batch of [2, 3] in which A is shared along the first axis and B along the second. */
static bool check_run_time(shape s, order a_order, order b_order, bool batched, int threads) {
    sl_status st;
    sl_gemm_product p = {kernels,
                         s.m,
                         s.k,
                         s.n,
                         .c_stride = s.n + pick(2),
                         .threads = threads,
                         .cache = &cache,
                         .stream = pick(2)};
    int64_t a_step, b_step, count = batched ? 6 : 1;
    p.a = matrices(batched ? 3 : 1, s.m, s.k, a_order, &a_step);
    p.b = matrices(batched ? 2 : 1, s.k, s.n, b_order, &b_step);
    p.c = output(count * s.m, p.c_stride);
    p.epilogue = (sl_epilogue){.alpha = 1};
    if (pick(2)) p.epilogue = any_epilogue((shape){count * s.m, s.k, s.n}, (sl_activation)pick(2));
    if (batched) p.batch = (sl_gemm_batch){2, {2, 3}, {0, a_step}, {b_step, 0}};
    p.scratch = floats((int64_t)sl_gemm_scratch_bytes(kernels, s.m, s.k, threads) / 4);
    assert_true(sl_gemm_choose_way(&p, NULL)->accepts(&p));
    bool accepted = way->accepts(&p);
    if (accepted) assert_ok(way->run(&p, &st));
    check_margins(p.c, count * s.m, s.n, p.c_stride);
    for (int64_t i = 0; accepted && i < count; i++) {
        sl_matrix a = p.a, b = p.b;
        a.data += i % 3 * a_step;
        b.data += i / 3 * b_step;
        check_product(s, a, b, p.c + i * s.m * p.c_stride, p.c_stride,
                      sl_epilogue_from(p.epilogue, i * s.m, 0));
    }
    free_floats();
    return accepted;
}

static void run_time_products(void) {
    if (backend != sl_gemm_backends[0]) return; /* backends play no part */
    for (size_t w = 0; (way = sl_gemm_ways[w]); w++) {
        int accepted = 0;
        for (size_t i = 0; i < SL_COUNT_OF(shapes); i++)
            for (int threads = 1; threads <= 3; threads++)
                accepted += check_run_time(shapes[i], (order)pick(ORDERS), (order)pick(ORDERS),
                                           false, threads);
        for (order a = 0; a < ORDERS; a++)
            for (order b = 0; b < ORDERS; b++)
                accepted += check_run_time((shape){20 + pick(20), 20 + pick(20), 32 + 8 * pick(6)},
                                           a, b, true, 1 + (int)pick(2));
        for (int64_t tokens = 1; tokens <= 35; tokens++) {
            accepted += check_run_time((shape){tokens, 32, tokens}, ROW_GAPS, COLUMN_GAPS, true, 1);
            accepted += check_run_time((shape){tokens, tokens, 32}, ROW_MAJOR, ROW_GAPS, true, 1);
        }
        assert_in_range(accepted, w == 0 ? 142 : 86, 142);
    }
}

/* Batches long enough to fetch each next product, with results that may go past the caches. */
static void streamed_products(void) {
    if (backend != sl_gemm_backends[0]) return;
    way = &sl_gemm_way_own;
    for (int i = 0; i < 24; i++)
        check_run_time((shape){7 + pick(30), 1 + pick(40), 16 * (1 + pick(9))}, (order)pick(ORDERS),
                       (order)pick(ORDERS), true, 1);
}

static sl_gemm_product transposed_product(shape s, int threads) {
    sl_gemm_product p = {
        kernels,        s.m, s.k, s.n, .c_stride = s.n, .epilogue.alpha = 1, .threads = threads,
        .cache = &cache};
    p.a = matrix(s.m, s.k, ROW_MAJOR);
    p.b = matrix(s.k, s.n, COLUMN_MAJOR);
    p.c = output(s.m, s.n);
    p.scratch = floats((int64_t)sl_gemm_scratch_bytes(kernels, s.m, s.k, threads) / 4);
    return p;
}

static sl_gemm_timings timings_of(shape s, int threads) {
    sl_gemm_timings timings;
    sl_gemm_product p = transposed_product(s, threads);
    sl_gemm_choose_way(&p, &timings);
    check_margins(p.c, s.m, s.n, s.n);
    free_floats();
    return timings;
}

static void test_each_bucket_is_timed_once_on_a_sample(void **state) {
    (void)state;
    if (sl_gemm_forced()) skip();
    kernels = sl_gemm_best_kernels();
    assert_int_equal(timings_of((shape){100, 70, 200}, 1).n, 200);
    assert_int_equal(timings_of((shape){128, 65, 129}, 1).n, 200);
    assert_int_equal(timings_of((shape){128, 65, 128}, 1).n, 128);
    assert_int_equal(timings_of((shape){128, 65, 129}, 2).n, 129);
    sl_gemm_timings large = timings_of((shape){1100, 1100, 1100}, 1);
    assert_in_range(large.m * large.k * large.n, 1, 550 * 550 * 550);
    sl_gemm_set_tuning(false);
    assert_contains(timings_of((shape){100, 70, 200}, 1).untimed, "off");
    sl_gemm_set_tuning(true);
    sl_gemm_cache_destroy(cache);
    cache = NULL;
}

#define FOR_EACH_BACKEND(check)                                                                    \
    {                                                                                              \
#check, each_backend, .initial_state = &(void (*)(void)) { check }                         \
    }

int main(void) {
    const struct CMUnitTest tests[] = {
        FOR_EACH_BACKEND(packed_shapes),
        FOR_EACH_BACKEND(packed_options),
        FOR_EACH_BACKEND(packed_tiles),
        FOR_EACH_BACKEND(nan_stays_in_its_row_and_column),
        FOR_EACH_BACKEND(rows_do_not_depend_on_their_batch),
        FOR_EACH_BACKEND(run_time_products),
        FOR_EACH_BACKEND(streamed_products),
        cmocka_unit_test(test_each_bucket_is_timed_once_on_a_sample),
        cmocka_unit_test(test_evicted_primitives_come_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
