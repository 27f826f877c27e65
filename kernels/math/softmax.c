#include "kernels/math/softmax.h"

#include <float.h>
#include <math.h>

static sl_softmax_piece measure(const float *x, int64_t n, int64_t stride) {
    float largest = -FLT_MAX;
    double sum = 0;
    for (int64_t i = 0; i < n; i++) largest = x[i * stride] > largest ? x[i * stride] : largest;
    for (int64_t i = 0; i < n; i++) sum += expf(x[i * stride] - largest);
    return (sl_softmax_piece){largest, (float)sum};
}

static void line(float *y, const float *x, int64_t n, int64_t stride, bool log) {
    sl_softmax_piece whole = measure(x, n, stride);
    float log_sum = logf(whole.sum);
    for (int64_t i = 0; i < n; i++) {
        float shifted = x[i * stride] - whole.largest;
        y[i * stride] = log ? shifted - log_sum : expf(shifted) / whole.sum;
    }
}

static void along_rows(float *y, const float *x, int64_t rows, int64_t width, bool log) {
    for (int64_t r = 0; r < rows; r++) line(y + r * width, x + r * width, width, 1, log);
}

static void down_columns(float *y, const float *x, int64_t columns, int64_t height, int64_t stride,
                         bool log) {
    for (int64_t c = 0; c < columns; c++) line(y + c, x + c, height, stride, log);
}

static sl_softmax_piece piece(float *y, const float *x, int64_t n) {
    sl_softmax_piece result = measure(x, n, 1);
    for (int64_t i = 0; y && i < n; i++) y[i] = expf(x[i] - result.largest);
    return result;
}

const sl_softmax_kernels sl_softmax_c = {along_rows, down_columns, piece};
SL_DEFINE_VARIANTS(sl_softmax_kernels, sl_softmax);
