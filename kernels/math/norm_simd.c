#include <math.h>

#include "kernels/math/norm.h"
#include "kernels/vector.h"

enum {
    TOGETHER = 4,   /* rows measured side by side, so that no sum waits for its last addition */
    WIDEST = 65536, /* beyond this, sums in single precision drift */
};

/* Normalises `count` rows, or returns false, having written nothing, if a sum is not finite. */
SL_INLINE bool some_rows(float *y, const float *x, int count, const sl_norm *norm) {
    const int64_t width = norm->width;
    const float *gain = norm->gain, *bias = norm->bias;
    const float share = 1 / (float)width;
    vf sum[TOGETHER] = {0}, rest[TOGETHER] = {0}, squares[TOGETHER] = {0};
    float mean[TOGETHER], factor[TOGETHER], offset[TOGETHER];
#define EACH_ROW _Pragma("GCC unroll 4") for (int r = 0; r < count; r++)
    SL_EACH_VECTOR(i, lanes, width, { EACH_ROW sum[r] += vf_get(x + r * width + i, lanes, 0); });
    EACH_ROW mean[r] = vf_sum(sum[r]) * share;
    /* The deviations' own mean is what rounding took from the first, and corrects it. */
    SL_EACH_VECTOR(i, lanes, width, {
        EACH_ROW {
            vf deviation = vf_get(x + r * width + i, lanes, mean[r]) - mean[r];
            rest[r] += deviation;
            squares[r] = vf_fma(deviation, deviation, squares[r]);
}
});
EACH_ROW {
    float error = vf_sum(rest[r]) * share;
    float variance = vf_sum(squares[r]) * share - error * error;
    if (!isfinite(variance)) return false;
    factor[r] = 1 / sqrtf((variance > 0 ? variance : 0) + norm->epsilon);
    offset[r] = -error;
}
SL_EACH_VECTOR(i, lanes, width, {
    vf times = gain ? vf_get(gain + i, lanes, 0) : vf_set(1);
    vf plus = bias ? vf_get(bias + i, lanes, 0) : vf_set(0);
    EACH_ROW {
        vf deviation = vf_get(x + r * width + i, lanes, 0) - mean[r] + offset[r];
        vf_put(y + r * width + i, vf_fma(deviation * factor[r], times, plus), lanes);
    }
});
#undef EACH_ROW
return true;
}

static void layer_norm(float *y, const float *x, int64_t rows, const sl_norm *norm) {
    for (int64_t r = 0; r < rows;) {
        int64_t at = r * norm->width;
        bool narrow = norm->width <= WIDEST;
        if (narrow && r + TOGETHER <= rows && some_rows(y + at, x + at, TOGETHER, norm)) {
            r += TOGETHER;
            continue;
        }
        /* The reference works in double precision, where huge values do not overflow. */
        if (!narrow || !some_rows(y + at, x + at, 1, norm))
            sl_norm_c.layer_norm(y + at, x + at, 1, norm);
        r++;
    }
}

const sl_norm_kernels SL_SIMD(sl_norm) = {layer_norm};
