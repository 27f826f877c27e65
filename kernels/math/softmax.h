/* Softmax on float32. No alignment is needed, y may be x, and lengths are at least 1. A line that
 * holds NaN or +inf, or nothing but -inf, becomes all NaN, as in ONNX Runtime. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "kernels/cpu.h"

/* sum is that of exp(x - largest). largest is at least -FLT_MAX, so a piece of -inf sums to 0. */
typedef struct {
    float largest, sum;
} sl_softmax_piece;

typedef struct {
    /* Along each of `rows` consecutive rows. With `log`, the logarithm of the softmax. */
    void (*rows)(float *y, const float *x, int64_t rows, int64_t width, bool log);
    /* Down each of `columns` neighbouring columns, whose elements are `stride` apart. */
    void (*columns)(float *y, const float *x, int64_t columns, int64_t height, int64_t stride,
                    bool log);
    /* Part of a row. Writes exp(x - largest) to y, unless that is NULL. */
    sl_softmax_piece (*piece)(float *y, const float *x, int64_t n);
} sl_softmax_kernels;

extern const sl_softmax_kernels sl_softmax_c;
extern const sl_variant sl_softmax_variants[];
