#include "kernels/image/passes.h"

#include "engine/status.h"

static uint8_t mix(const sl_window *window, const uint8_t *from, int64_t step) {
    int32_t sum = 1 << (SL_WEIGHT_BITS - 1);
    for (int32_t i = 0; i < window->count; i++)
        sum += from[(window->first + i) * step] * window->weights[i];
    return (uint8_t)SL_MIN(SL_MAX(sum, 0) >> SL_WEIGHT_BITS, UINT8_MAX);
}

static void across(const sl_pass *pass, int64_t rows, int64_t to_step) {
    for (int64_t row = 0; row < rows; row++)
        for (int64_t w = 0; w < pass->window_count; w++)
            for (int c = 0; c < 3; c++)
                pass->to[row * to_step + w * pass->window_step + c] =
                    mix(&pass->windows[w], pass->from + row * pass->row_step + c, 3);
}

static void down(const sl_pass *pass, int64_t bytes) {
    for (int64_t w = 0; w < pass->window_count; w++)
        for (int64_t i = 0; i < bytes; i++)
            pass->to[w * pass->window_step + i] =
                mix(&pass->windows[w], pass->from + i, pass->row_step);
}

const sl_pass_kernels sl_passes_c = {across, down};
SL_DEFINE_VARIANTS(sl_pass_kernels, sl_passes);
