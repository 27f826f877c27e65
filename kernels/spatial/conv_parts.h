/* What the ways to convolve share. */
#pragma once

#include "engine/alloc.h"
#include "kernels/nn/gemm_kernels.h"
#include "kernels/spatial/conv.h"

struct sl_conv_weights {
    int winograd;
    sl_buffer *arranged; /* kept for a depthwise convolution alone */
    int64_t count;
    sl_gemm_weights *matrices[]; /* for each group, or each of Winograd's points */
};

static inline bool sl_conv_is_depthwise(sl_conv_shape s) {
    return s.channels == 1 && s.filters == 1;
}
static inline int64_t sl_conv_depth(sl_conv_shape s) { return s.taps * s.channels; }
static inline int64_t sl_conv_weight_count(sl_conv_shape s) {
    return s.groups * s.filters * sl_conv_depth(s);
}

/* Copies filters to [filters, taps, channels], or [taps, filters] for a depthwise convolution. */
void sl_conv_arrange(float *to, const float *from, sl_conv_shape shape, int threads);

static inline sl_matrix sl_conv_group_matrix(const float *arranged, sl_conv_shape s,
                                             int64_t group) {
    return (sl_matrix){arranged + group * s.filters * sl_conv_depth(s), 1, sl_conv_depth(s)};
}

/* Whole cache lines; far beyond any memory at most, yet safe to add up. */
static inline int64_t sl_conv_room(int64_t floats) {
    const int64_t line = SL_ALIGNMENT / sizeof(float), most = INT64_C(1) << 44;
    return sl_gemm_parts(SL_MIN(floats, most), line) * line;
}

/* oneDNN's products keep a cache that serves one thread at a time, and may fail. */
static inline bool sl_conv_products_are_ours(const sl_conv *c) {
    return !c->weights || !c->weights->count ||
           c->weights->matrices[0]->backend != &sl_gemm_backend_dnnl;
}

/* Of a result with its channels last, from that position and filter on. */
static inline sl_epilogue sl_conv_epilogue(const sl_conv *c, int64_t position, int64_t filter) {
    const sl_epilogue whole = {
        1,        c->bias,  c->activation, c->residual, c->shape.groups * c->shape.filters,
        c->scale, c->bounds};
    return sl_epilogue_from(whole, position, filter);
}

/* Fills the matrices, from arranged filters. */
sl_code sl_winograd_pack(sl_conv_weights *weights, sl_conv_shape shape, const float *arranged,
                         const sl_gemm_backend *backend, sl_status *st);
int64_t sl_winograd_scratch_floats(const sl_conv *conv);
/* x has its channels side by side. If `lanes` is not 0, x and y have only that many so, then a
 * plane further the next; and the convolution has no epilogue or tail. */
sl_code sl_winograd_run(const sl_conv *conv, int lanes, sl_status *st);
