/* The inner loop of a convolution in which each channel has one filter of its own. */
#pragma once

#include <stdint.h>

#include "kernels/cpu.h"

/* Outputs that follow each other, and a rectangle of taps that they all see. Channels lie side by
 * side, and steps count floats. */
typedef struct {
    float *y; /* [count, channels] */
    const float *x, *weights;
    int64_t count, channels;
    int64_t x_step; /* from output to output */
    struct {
        int64_t taps, x_step, weights_step;
    } down, across;
} sl_depthwise_run;

typedef struct {
    /* Adds each tap's x times its weights to y. */
    void (*add_taps)(const sl_depthwise_run *run);
} sl_depthwise_kernels;

extern const sl_depthwise_kernels sl_depthwise_c;
extern const sl_variant sl_depthwise_variants[];

/* y += weights[0] * x[0] + weights[1] * x[1] + ..., where those are `terms` rows of x. */
static inline void sl_add_rows(float *y, const float *x, int64_t x_stride, const float weights[],
                               int64_t terms, int64_t length) {
    const sl_depthwise_kernels *kernels = sl_variant_best(sl_depthwise_variants);
    kernels->add_taps(&(sl_depthwise_run){y, x, weights, length, 1, 1, {1}, {terms, x_stride, 1}});
}
