/* The two passes of resampling, on pixels of three bytes. Their arithmetic is in integers, so every
 * variant gives the same bytes. */
#pragma once

#include <stdint.h>

#include "kernels/cpu.h"

enum {
    SL_WEIGHT_BITS = 22,  /* leaves a sum of bytes room for its sign and its overshoot */
    SL_TAP_GROUP = 4,     /* a window's weights are padded with zeros to a multiple of this */
    SL_PIXELS_SLACK = 16, /* bytes past a row's last pixel that `across` may read */
};

/* The source pixels that make one pixel of the result. */
typedef struct {
    int32_t first, count;
    const int32_t *weights;
} sl_window;

/* Steps are in bytes. */
typedef struct {
    uint8_t *to;
    int64_t window_step; /* in `to`, from one window's result to the next */
    const uint8_t *from;
    int64_t row_step; /* in `from` */
    const sl_window *windows;
    int64_t window_count;
} sl_pass;

typedef struct {
    /* Mixes pixels within each of `rows` rows, whose results lie `to_step` apart. */
    void (*across)(const sl_pass *pass, int64_t rows, int64_t to_step);
    /* Mixes whole rows of `bytes` bytes. */
    void (*down)(const sl_pass *pass, int64_t bytes);
} sl_pass_kernels;

extern const sl_pass_kernels sl_passes_c;
extern const sl_variant sl_passes_variants[];
