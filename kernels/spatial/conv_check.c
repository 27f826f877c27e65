#include <math.h>

#include "engine/alloc.h"
#include "kernels/spatial/conv.h"

/* Odd sizes, several tiles, and a window deep enough to be summed in two blocks. */
enum { SIDE = 15, CHANNELS = 173, FILTERS = 35, TAPS = 9 };
enum { INPUTS = SIDE * SIDE * CHANNELS, OUTPUTS = SIDE * SIDE * FILTERS };
_Static_assert(FILTERS *CHANNELS *TAPS <= 2 * INPUTS, "the weights share the input's numbers");

typedef struct {
    float numbers[2 * INPUTS], results[2][OUTPUTS];
} probe;

static bool convolve(const sl_gemm_backend *backend, const float *numbers, float *y) {
    const sl_sliding_axis axis = {SIDE, SIDE, 3, 1, 1, 1, 1};
    void *cache = NULL;
    sl_conv conv = {
        .shape = {1, FILTERS, CHANNELS, TAPS},
        .images = 1,
        .axes = {SL_UNUSED_AXIS, axis, axis},
        .x = {numbers + INPUTS, INPUTS, 1, {0, (int64_t)SIDE * CHANNELS, CHANNELS}},
        .scale = numbers,
        .bias = numbers + FILTERS,
        .residual = numbers,
        .y = y,
        .channels_last = true,
        .threads = 1,
        .cache = &cache,
    };
    sl_status st;
    sl_conv_weights *weights = NULL;
    if (sl_conv_weights_create(conv.shape, numbers, (sl_conv_method){backend}, &weights, &st))
        return false;
    conv.weights = weights;
    sl_buffer *scratch = sl_buffer_create(sl_conv_scratch_bytes(&conv));
    if (scratch) conv.scratch = scratch->data;
    const bool ran = scratch && sl_conv_run(&conv, &st) == SL_OK;
    sl_buffer_release(scratch);
    if (cache) sl_gemm_cache_destroy(cache);
    sl_conv_weights_destroy(weights);
    return ran;
}

bool sl_conv_backend_agrees(const sl_gemm_backend *backend) {
    probe *p = sl_alloc(sizeof *p);
    if (!p) return false;
    uint32_t seed = 1;
    for (size_t i = 0; i < SL_COUNT_OF(p->numbers); i++) {
        seed = seed * 1664525u + 1013904223u;
        p->numbers[i] = (float)(seed >> 8) * 0x1p-23f - 1;
    }
    bool agrees = convolve(&sl_gemm_backend_own, p->numbers, p->results[0]) &&
                  convolve(backend, p->numbers, p->results[1]);
    /* Sums are some 13 in size. Rounding to 8 bits moves them by 0.03, and a lost tap by 4. */
    for (int i = 0; agrees && i < OUTPUTS; i++)
        agrees = fabsf(p->results[0][i] - p->results[1][i]) < 0.25f;
    sl_free(p);
    return agrees;
}
