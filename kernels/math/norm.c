#include "kernels/math/norm.h"

#include <math.h>

static void layer_norm(float *y, const float *x, int64_t rows, const sl_norm *norm) {
    const int64_t width = norm->width;
    for (int64_t r = 0; r < rows; r++, x += width, y += width) {
        double sum = 0, squares = 0;
        for (int64_t i = 0; i < width; i++) sum += x[i];
        double mean = sum / (double)width;
        for (int64_t i = 0; i < width; i++) squares += (x[i] - mean) * (x[i] - mean);
        double factor = 1 / sqrt(squares / (double)width + norm->epsilon);
        for (int64_t i = 0; i < width; i++)
            y[i] = (float)((x[i] - mean) * factor * (norm->gain ? norm->gain[i] : 1) +
                           (norm->bias ? norm->bias[i] : 0));
    }
}

const sl_norm_kernels sl_norm_c = {layer_norm};
SL_DEFINE_VARIANTS(sl_norm_kernels, sl_norm);
