#include "kernels/nn/integer.h"

#include <math.h>

enum { PANEL_WIDTH = 8 };

static void widen_range(float range[2], const float *x, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        if (x[i] < range[0]) range[0] = x[i];
        if (x[i] > range[1]) range[1] = x[i];
    }
}

int32_t sl_quantise(float x, sl_quantum quantum) {
    const float q = rintf(x / quantum.scale) + (float)quantum.zero;
    if (!(q > (float)quantum.lowest)) return quantum.lowest;
    return q < (float)quantum.highest ? (int32_t)q : quantum.highest;
}

static void quantise_bytes(uint8_t *y, const float *x, int64_t count, sl_quantum quantum) {
    for (int64_t i = 0; i < count; i++) y[i] = (uint8_t)sl_quantise(x[i], quantum);
}

static void multiply(const sl_integer_block *block) {
    const int16_t *a = block->a;
    for (int64_t i = 0; i < block->rows; i++) {
        uint32_t sums[PANEL_WIDTH] = {0};
        const int16_t *b = block->panel;
        for (int64_t k = 0; k < block->pairs; k++, a += 2)
            for (int j = 0; j < PANEL_WIDTH; j++, b += 2)
                sums[j] += (uint32_t)(a[0] * b[0] + a[1] * b[1]);
        for (int j = 0; j < block->width; j++) block->c[i * block->c_stride + j] = (int32_t)sums[j];
    }
}

const sl_integer_kernels sl_integer_c = {PANEL_WIDTH, widen_range, quantise_bytes, multiply};
SL_DEFINE_VARIANTS(sl_integer_kernels, sl_integer);
