/* Softmax on float32. No alignment is needed, y may be x, and lengths are at least 1. A line that
 * holds NaN or +inf, or nothing but -inf, becomes all NaN, as in ONNX Runtime. A line's result
 * never depends on the lines beside it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "kernels/cpu.h"

/* sum is that of exp(x - largest). largest is at least -FLT_MAX, so a piece of -inf sums to 0.
 * For logarithms it is that sum less 1, since the 1 of the largest element would round away the
 * others, and with them all digits of a logarithm near 0. */
typedef struct {
    float largest, sum;
} sl_softmax_piece;

typedef struct {
    /* Along each of `rows` consecutive rows. With `log`, the logarithm of the softmax. */
    void (*rows)(float *y, const float *x, int64_t rows, int64_t width, bool log);
    /* The same results, written past the caches, for an output that they could not hold. `room`
     * takes one row. */
    void (*stream_rows)(float *y, const float *x, int64_t rows, int64_t width, bool log,
                        float *room);
    /* Down each of `columns` neighbouring columns, whose elements are `stride` apart. */
    void (*columns)(float *y, const float *x, int64_t columns, int64_t height, int64_t stride,
                    bool log);

    /* The three steps of a row, which together give what `rows` gives, bit for bit. `largest`
     * passes over NaN. `sum` prefetches the n elements from `next`. `apply` takes any of the row's
     * numbers, and never gives less for a greater one. */
    float (*largest)(const float *x, int64_t n);
    float (*sum)(const float *x, int64_t n, float largest, const float *next, bool log);
    void (*apply)(float *y, const float *x, int64_t n, sl_softmax_piece row, bool log);
} sl_softmax_kernels;

extern const sl_softmax_kernels sl_softmax_c;
extern const sl_variant sl_softmax_variants[];
