#include "kernels/math/reduce.h"
#include "kernels/vector.h"

enum { LANES = SL_LANES / 2, CHAINS = 4, STEP = LANES * CHAINS };

typedef double vd __attribute__((vector_size(sizeof(vf))));
typedef int64_t vl __attribute__((vector_size(sizeof(vf))));

SL_INLINE vd widen(const float *x) {
    vd wide;
#pragma GCC unroll 8
    for (int i = 0; i < LANES; i++) wide[i] = x[i];
    return wide;
}

SL_INLINE vd pick(vl mask, vd yes, vd no) { return (vd)((mask & (vl)yes) | (~mask & (vl)no)); }

SL_INLINE vd step(sl_fold fold, vd total, vd x) {
    switch (fold) {
    case SL_FOLD_SUM: return total + x;
    case SL_FOLD_SQUARES: return total + x * x;
    case SL_FOLD_MAGNITUDES: return total + (vd)((vl)x & INT64_MAX);
    case SL_FOLD_PRODUCT: return total * x;
    case SL_FOLD_MIN: return pick((vl)(x < total) | (vl)(x != x), x, total);
    default: return pick((vl)(x > total) | (vl)(x != x), x, total);
    }
}

SL_INLINE double fold_row(sl_fold fold, double total, const float *x, int64_t n) {
    if (n >= STEP) {
        const sl_fold join = fold == SL_FOLD_SQUARES ? SL_FOLD_SUM : fold;
        vd a = (vd){0} + sl_fold_start(fold), b = a, c = a, d = a;
        for (; n >= STEP; n -= STEP, x += STEP) {
            a = step(fold, a, widen(x));
            b = step(fold, b, widen(x + LANES));
            c = step(fold, c, widen(x + 2L * LANES));
            d = step(fold, d, widen(x + 3L * LANES));
        }
        a = step(join, step(join, a, b), step(join, c, d));
        for (int i = 0; i < LANES; i++) total = sl_fold_step(join, total, a[i]);
    }
    for (int64_t i = 0; i < n; i++) total = sl_fold_step(fold, total, x[i]);
    return total;
}

SL_INLINE void fold_into(sl_fold fold, double *totals, const float *x, int64_t n, double weight) {
    int64_t i = 0;
    for (; i + LANES <= n; i += LANES) {
        vd some;
        memcpy(&some, totals + i, sizeof some);
        some = step(fold, some, weight * widen(x + i));
        memcpy(totals + i, &some, sizeof some);
    }
    for (; i < n; i++) totals[i] = sl_fold_step(fold, totals[i], weight * x[i]);
}

/* Runs the statement with `constant` equal to `fold`, so that each fold gets a loop of its own. */
#define FOLD_CASE(value, constant, ...)                                                            \
    case value: {                                                                                  \
        const sl_fold constant = value;                                                            \
        __VA_ARGS__;                                                                               \
    } break;
#define SPECIALISE(fold, ...)                                                                      \
    switch (fold) {                                                                                \
        FOLD_CASE(SL_FOLD_SUM, __VA_ARGS__)                                                        \
        FOLD_CASE(SL_FOLD_SQUARES, __VA_ARGS__)                                                    \
        FOLD_CASE(SL_FOLD_MAGNITUDES, __VA_ARGS__)                                                 \
        FOLD_CASE(SL_FOLD_PRODUCT, __VA_ARGS__)                                                    \
        FOLD_CASE(SL_FOLD_MIN, __VA_ARGS__)                                                        \
        FOLD_CASE(SL_FOLD_MAX, __VA_ARGS__)                                                        \
    default: break;                                                                                \
    }

static double row(sl_fold fold, double total, const float *x, int64_t n) {
    SPECIALISE(fold, which, total = fold_row(which, total, x, n));
    return total;
}

/* Rows as short as a block of channels would wait for each other's stores. */
SL_INLINE void fold_short_rows(sl_fold fold, double *totals, const float *x, int64_t rows,
                               int64_t stride) {
    vd some[2];
    memcpy(some, totals, sizeof some);
    for (int64_t r = 0; r < rows; r++) {
        some[0] = step(fold, some[0], widen(x + r * stride));
        some[1] = step(fold, some[1], widen(x + r * stride + LANES));
    }
    memcpy(totals, some, sizeof some);
}

static void columns(sl_fold fold, double *totals, const float *x, int64_t n, int64_t rows,
                    int64_t stride) {
    SPECIALISE(fold, which, {
        if (n == SL_LANES)
            fold_short_rows(which, totals, x, rows, stride);
        else
            for (int64_t r = 0; r < rows; r++) fold_into(which, totals, x + r * stride, n, 1);
    });
}

static void add_weighted(double *totals, const float *x, int64_t n, double weight) {
    fold_into(SL_FOLD_SUM, totals, x, n, weight);
}

const sl_reduce_kernels SL_SIMD(sl_reduce) = {row, columns, add_weighted};
