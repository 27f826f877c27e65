#include "kernels/spatial/depthwise.h"

static void add_tap(float *y, const float *x, int64_t x_stride, const float *tap, int64_t count,
                    int64_t channels) {
    for (int64_t i = 0; i < count; i++)
        for (int64_t c = 0; c < channels; c++) y[i * channels + c] += x[i * x_stride + c] * tap[c];
}

const sl_depthwise_kernels sl_depthwise_c = {add_tap};
SL_DEFINE_VARIANTS(sl_depthwise_kernels, sl_depthwise);
