/* Layer normalisation on float32. */
#pragma once

#include <stdint.h>

#include "kernels/cpu.h"

typedef struct {
    int64_t width;            /* at least 1 */
    const float *gain, *bias; /* `width` numbers each, or NULL to leave that step out */
    float epsilon;
} sl_norm;

typedef struct {
    /* (x - mean) / sqrt(variance + epsilon) * gain + bias along each of `rows` consecutive rows.
     * A mean far larger than the spread costs no accuracy. y may be x. */
    void (*layer_norm)(float *y, const float *x, int64_t rows, const sl_norm *norm);
} sl_norm_kernels;

extern const sl_norm_kernels sl_norm_c;
extern const sl_variant sl_norm_variants[];

/* A rough time for one row, for sl_parallel. */
static inline double sl_norm_row_ns(int64_t width) { return 5 + 0.15 * (double)width; }

/* How many rows to make before normalising them: they stay in the first-level cache, and come in
 * the fours that the kernels measure side by side. */
static inline int64_t sl_norm_cached_rows(int64_t width) { return (512 / width + 1) * 4; }
