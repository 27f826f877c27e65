/* The loops of models that were quantised before export.
 *
 * A product takes the zero points off first, which leaves 9 bits, and multiplies pairs of int16.
 * Unlike the byte instructions of AVX2, that never saturates, so every CPU gives the exact sums. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "kernels/cpu.h"

/* A number stands for (q - zero) * scale, with q from lowest to highest. */
typedef struct {
    float scale;
    int32_t zero, lowest, highest;
} sl_quantum;

/* Some rows of A times one panel of B, each `pairs` deep. A panel holds, for each pair of B's rows,
 * panel_width times the two numbers of a column. */
typedef struct {
    const int16_t *a, *panel;
    int64_t rows, pairs;
    int32_t *c;
    int64_t c_stride;
    int width; /* the columns of C: 1 to panel_width */
} sl_integer_block;

typedef struct {
    int panel_width;
    /* Widens a range, lowest then highest, to hold these numbers. It passes over NaN. */
    void (*widen_range)(float range[2], const float *x, int64_t count);
    /* Rounds to the nearest, ties to even, and saturates; NaN becomes the lowest. */
    void (*quantise_bytes)(uint8_t *y, const float *x, int64_t count, sl_quantum quantum);
    void (*multiply)(const sl_integer_block *block); /* sums wrap */
} sl_integer_kernels;

extern const sl_integer_kernels sl_integer_c;
extern const sl_variant sl_integer_variants[];

int32_t sl_quantise(float x, sl_quantum quantum);
