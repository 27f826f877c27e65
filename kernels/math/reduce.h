/* Reductions of float32 into double precision, where a long sum does not drift. */
#pragma once

#include <math.h>
#include <stdint.h>

#include "kernels/cpu.h"

typedef enum {
    SL_FOLD_SUM,
    SL_FOLD_SQUARES, /* the sum of squares */
    SL_FOLD_PRODUCT,
    SL_FOLD_MIN, /* NaN if any is, as for max */
    SL_FOLD_MAX,
    SL_FOLD_MAGNITUDES, /* the sum of absolute values */
    SL_FOLD_END,
} sl_fold;

typedef struct {
    /* `total` with n more elements folded in. */
    double (*row)(sl_fold fold, double total, const float *x, int64_t n);
    /* Folds `rows` rows of n elements, which start `stride` apart, into n totals. */
    void (*columns)(sl_fold fold, double *totals, const float *x, int64_t n, int64_t rows,
                    int64_t stride);
    /* totals += weight * x: one token's step of pooling. */
    void (*add_weighted)(double *totals, const float *x, int64_t n, double weight);
} sl_reduce_kernels;

extern const sl_reduce_kernels sl_reduce_c;
extern const sl_variant sl_reduce_variants[];

/* The total of no elements. */
static inline double sl_fold_start(sl_fold fold) {
    if (fold == SL_FOLD_MIN) return INFINITY;
    if (fold == SL_FOLD_MAX) return -INFINITY;
    return fold == SL_FOLD_PRODUCT ? 1 : 0;
}

static inline double sl_fold_step(sl_fold fold, double total, double x) {
    switch (fold) {
    case SL_FOLD_SUM: return total + x;
    case SL_FOLD_SQUARES: return total + x * x;
    case SL_FOLD_MAGNITUDES: return total + fabs(x);
    case SL_FOLD_PRODUCT: return total * x;
    case SL_FOLD_MIN: return x < total || isnan(x) ? x : total;
    default: return x > total || isnan(x) ? x : total;
    }
}
