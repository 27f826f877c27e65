#include "kernels/spatial/depthwise.h"
#include "kernels/vector.h"

SL_INLINE void add(float *y, const float *x, vf tap, int lanes) {
    vf_put(y, vf_fma(vf_get(x, lanes, 0), tap, vf_get(y, lanes, 0)), lanes);
}

static void add_tap(float *y, const float *x, int64_t x_stride, const float *tap, int64_t count,
                    int64_t channels) {
    if (channels == 1 && x_stride == 1) { /* a plain signal: the vectors run along it */
        SL_EACH_VECTOR(at, lanes, count, add(y + at, x + at, vf_set(*tap), lanes));
        return;
    }
    SL_EACH_VECTOR(c, lanes, channels, {
        const vf weights = vf_get(tap + c, lanes, 0);
        for (int64_t i = 0; i < count; i++)
            add(y + i * channels + c, x + i * x_stride + c, weights, lanes);
    });
}

const sl_depthwise_kernels SL_SIMD(sl_depthwise) = {add_tap};
