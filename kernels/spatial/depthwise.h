/* The inner loop of a convolution in which each channel has one filter of its own. */
#pragma once

#include <stdint.h>

#include "kernels/cpu.h"

typedef struct {
    /* y[i * channels + c] += x[i * x_stride + c] * tap[c], for i below `count`. */
    void (*add_tap)(float *y, const float *x, int64_t x_stride, const float *tap, int64_t count,
                    int64_t channels);
} sl_depthwise_kernels;

extern const sl_depthwise_kernels sl_depthwise_c;
extern const sl_variant sl_depthwise_variants[];
