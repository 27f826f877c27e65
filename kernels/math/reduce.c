#include "kernels/math/reduce.h"

static double row(sl_fold fold, double total, const float *x, int64_t n) {
    for (int64_t i = 0; i < n; i++) total = sl_fold_step(fold, total, x[i]);
    return total;
}

static void columns(sl_fold fold, double *totals, const float *x, int64_t n, int64_t rows,
                    int64_t stride) {
    for (int64_t r = 0; r < rows; r++)
        for (int64_t i = 0; i < n; i++)
            totals[i] = sl_fold_step(fold, totals[i], x[r * stride + i]);
}

static void add_weighted(double *totals, const float *x, int64_t n, double weight) {
    for (int64_t i = 0; i < n; i++) totals[i] += weight * x[i];
}

const sl_reduce_kernels sl_reduce_c = {row, columns, add_weighted};
SL_DEFINE_VARIANTS(sl_reduce_kernels, sl_reduce);
