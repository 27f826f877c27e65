/* The plain reference for the narrow products' inner loops. */
#include <string.h>

#include "kernels/nn/narrow.h"

enum { PANEL_WIDTH = 16 };

/* Where number `k` of a column lies among a panel's numbers. */
static int64_t place(int64_t k, int64_t column, int64_t stride, int per_word) {
    return ((SL_PANEL_HEAD + k / per_word) * stride + column) * per_word + k % per_word;
}

static void multiply_with(const sl_narrow_block *block,
                          float (*dot)(const sl_narrow_block *block, int64_t row, int64_t column)) {
    const sl_epilogue *e = &block->epilogue;
    for (int64_t i = 0; i < block->a->count; i++) {
        for (int64_t j = 0; j < block->width; j++) {
            float *c = &block->c[i * block->c_stride + j];
            float before = block->resume ? *c : e->bias ? e->bias[j] : 0;
            *c = dot(block, i, j) * (e->scale ? e->alpha * e->scale[j] : e->alpha) + before;
        }
    }
    if (block->last) sl_narrow_activate(block, 0, block->a->count);
}

/* bfloat16 */

static void store_bf16(uint32_t *words, int64_t index, float x) {
    const uint16_t half = sl_f32_to_bf16(isfinite(x) ? x : NAN);
    memcpy((char *)words + index * 2, &half, sizeof half);
}

static float load_bf16(const uint32_t *words, int64_t index) {
    uint16_t half;
    memcpy(&half, (const char *)words + index * 2, sizeof half);
    return sl_bf16_to_f32(half);
}

static void bf16_panel(uint32_t *panel, const float *from, int64_t depth, int stride) {
    for (int64_t k = 0; k < depth; k++)
        for (int j = 0; j < stride; j++)
            store_bf16(panel, place(k, j, stride, 2), from[k * stride + j]);
}

static void bf16_rows(const sl_narrow_rows *to, const float *from, int64_t from_stride) {
    for (int64_t i = 0; i < to->count; i++)
        for (int64_t k = 0; k < to->depth; k++)
            store_bf16(to->words + i * to->stride, k, from[i * from_stride + k]);
}

static float bf16_dot(const sl_narrow_block *block, int64_t row, int64_t column) {
    float sum = 0;
    for (int64_t k = 0; k < block->a->depth; k++)
        sum += load_bf16(block->a->words + row * block->a->stride, k) *
               load_bf16(block->panel, place(k, column, block->width, 2));
    return sum;
}

static void bf16_multiply(const sl_narrow_block *block) { multiply_with(block, bf16_dot); }

const sl_narrow_kernels sl_narrow_bf16_c = {
    SL_NARROW_BACKEND("bf16"), 2, 1, PANEL_WIDTH, bf16_panel, bf16_rows, bf16_multiply,
};

/* int8 */

static void int8_panel(uint32_t *panel, const float *from, int64_t depth, int stride) {
    for (int j = 0; j < stride; j++) {
        float largest = 0;
        for (int64_t k = 0; k < depth; k++) {
            const float x = from[k * stride + j];
            largest = isfinite(x) && !isnan(largest) ? fmaxf(largest, fabsf(x)) : NAN;
        }
        const float scale = largest / 127;
        for (int64_t k = 0; k < depth; k++)
            ((int8_t *)panel)[place(k, j, stride, 4)] =
                (int8_t)(scale >= FLT_MIN ? lrintf(from[k * stride + j] * (1 / scale)) : 0);
        memcpy(&panel[SL_PANEL_SCALES * stride + j], &scale, sizeof scale);
    }
}

static void int8_rows(const sl_narrow_rows *to, const float *from, int64_t from_stride) {
    for (int64_t i = 0; i < to->count; i++, from += from_stride) {
        float lowest = 0, highest = 0, inverse;
        bool finite = true;
        for (int64_t k = 0; k < to->depth; k++) {
            lowest = fminf(lowest, from[k]);
            highest = fmaxf(highest, from[k]);
            finite = finite && isfinite(from[k]);
        }
        to->scales[i] = sl_row_scale_for(lowest, highest, finite, &inverse);
        for (int64_t k = 0; k < to->depth; k++) {
            long q = finite ? lrintf(fmaf(from[k], inverse, (float)to->scales[i].zero)) : 0;
            ((uint8_t *)(to->words + i * to->stride))[k] = (uint8_t)SL_MAX(0, SL_MIN(q, 255));
        }
    }
}

static float int8_dot(const sl_narrow_block *block, int64_t row, int64_t column) {
    const uint8_t *a = (const uint8_t *)(block->a->words + row * block->a->stride);
    const sl_row_scale own = block->a->scales[row];
    int32_t sum = 0;
    for (int64_t k = 0; k < block->a->depth; k++)
        sum +=
            (a[k] - own.zero) * ((const int8_t *)block->panel)[place(k, column, block->width, 4)];
    float scale;
    memcpy(&scale, &block->panel[(int64_t)SL_PANEL_SCALES * block->width + column], sizeof scale);
    return (float)sum * (own.scale * scale);
}

static void int8_multiply(const sl_narrow_block *block) { multiply_with(block, int8_dot); }

const sl_narrow_kernels sl_narrow_int8_c = {
    SL_NARROW_BACKEND("int8"), 4, 1, PANEL_WIDTH, int8_panel, int8_rows, int8_multiply,
};
