/* Transposed convolution in float32: each input spreads itself over a window of the result. */
#pragma once

#include "kernels/spatial/conv.h"

/* Tap t of input i adds to output i * stride + t * dilation - before, if there is one. */
typedef struct {
    sl_conv_shape shape;
    int64_t images;
    sl_sliding_axis axes[SL_SLIDING_AXES];
    const float *x;       /* dense [images, groups * channels, ...] */
    const float *weights; /* dense [groups * channels, filters, taps] */
    const float *bias;    /* one per filter, or NULL */
    float *y;             /* dense [images, groups * filters, ...], and not empty */
    int threads;
    void *scratch; /* sl_spread_scratch_bytes of it, aligned to SL_ALIGNMENT */
} sl_spread;

size_t sl_spread_scratch_bytes(const sl_spread *spread);
void sl_spread_run(const sl_spread *spread);
