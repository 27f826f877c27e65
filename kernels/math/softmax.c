#include "kernels/math/softmax.h"

#include <float.h>
#include <math.h>

static float strided_largest(const float *x, int64_t n, int64_t stride) {
    float largest = -FLT_MAX;
    for (int64_t i = 0; i < n; i++) largest = x[i * stride] > largest ? x[i * stride] : largest;
    return largest;
}

static float strided_sum(const float *x, int64_t n, int64_t stride, float largest, bool log) {
    double peaks = 0, rest = 0;
    for (int64_t i = 0; i < n; i++) {
        float shifted = x[i * stride] - largest;
        *(shifted == 0 ? &peaks : &rest) += expf(shifted);
    }
    return (float)((peaks - log) + rest);
}

static void strided_apply(float *y, const float *x, int64_t n, int64_t stride,
                          sl_softmax_piece whole, bool log) {
    float log_sum = log1pf(whole.sum);
    for (int64_t i = 0; i < n; i++) {
        float shifted = x[i * stride] - whole.largest;
        y[i * stride] = log ? shifted - log_sum : expf(shifted) / whole.sum;
    }
}

static void line(float *y, const float *x, int64_t n, int64_t stride, bool log) {
    float largest = strided_largest(x, n, stride);
    strided_apply(y, x, n, stride,
                  (sl_softmax_piece){largest, strided_sum(x, n, stride, largest, log)}, log);
}

static void along_rows(float *y, const float *x, int64_t rows, int64_t width, bool log) {
    for (int64_t r = 0; r < rows; r++) line(y + r * width, x + r * width, width, 1, log);
}

static void stream_rows(float *y, const float *x, int64_t rows, int64_t width, bool log,
                        float *room) {
    (void)room;
    along_rows(y, x, rows, width, log);
}

static void down_columns(float *y, const float *x, int64_t columns, int64_t height, int64_t stride,
                         bool log) {
    for (int64_t c = 0; c < columns; c++) line(y + c, x + c, height, stride, log);
}

static float largest_of(const float *x, int64_t n) { return strided_largest(x, n, 1); }

static float sum_of(const float *x, int64_t n, float largest, const float *next, bool log) {
    (void)next;
    return strided_sum(x, n, 1, largest, log);
}

static void apply(float *y, const float *x, int64_t n, sl_softmax_piece row, bool log) {
    strided_apply(y, x, n, 1, row, log);
}

const sl_softmax_kernels sl_softmax_c = {along_rows, stream_rows, down_columns,
                                         largest_of, sum_of,      apply};
SL_DEFINE_VARIANTS(sl_softmax_kernels, sl_softmax);
