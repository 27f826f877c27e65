#include "kernels/copy/copy.h"
#include "kernels/spatial/conv_parts.h"
#include "kernels/spatial/winograd_kernels.h"

void sl_conv_arrange(float *to, const float *from, sl_conv_shape s, int threads) {
    const int64_t all = s.groups * s.filters, depth = sl_conv_depth(s);
    const bool depthwise = sl_conv_is_depthwise(s);
    sl_copy_run(&(sl_copy){to,
                           from,
                           sizeof(float),
                           3,
                           {{all, depthwise ? 1 : depth, depth},
                            {s.taps, depthwise ? all : s.channels, 1},
                            {s.channels, 1, s.taps}}},
                threads);
}

static sl_code pack_groups(sl_conv_weights *weights, sl_conv_shape s, const float *arranged,
                           const sl_gemm_backend *backend, sl_status *st) {
    for (; weights->count < s.groups; weights->count++)
        SL_TRY(sl_gemm_weights_create(
            backend, sl_gemm_best_kernels(), sl_conv_group_matrix(arranged, s, weights->count),
            sl_conv_depth(s), s.filters, &weights->matrices[weights->count], st));
    return SL_OK;
}

static sl_code pack(sl_conv_weights *weights, sl_conv_shape s, const float *from,
                    const sl_gemm_backend *backend, sl_status *st) {
    weights->arranged = sl_buffer_create((size_t)sl_conv_weight_count(s) * sizeof(float));
    if (!weights->arranged) return sl_no_memory(st);
    float *arranged = weights->arranged->data;
    sl_conv_arrange(arranged, from, s, 1);
    if (sl_conv_is_depthwise(s)) return SL_OK;
    SL_TRY((weights->winograd ? sl_winograd_pack : pack_groups)(weights, s, arranged, backend, st));
    sl_buffer_release(weights->arranged);
    weights->arranged = NULL;
    return SL_OK;
}

sl_code sl_conv_weights_create(sl_conv_shape shape, const float *from, sl_conv_method method,
                               sl_conv_weights **out_weights, sl_status *st) {
    const size_t matrices = method.winograd ? SL_WINOGRAD_POINTS : (size_t)shape.groups;
    sl_conv_weights *weights = sl_calloc(1, sizeof *weights + matrices * sizeof(void *));
    if (!weights) return sl_no_memory(st);
    weights->winograd = method.winograd;
    sl_code code = pack(weights, shape, from, method.backend, st);
    if (code == SL_OK)
        *out_weights = weights;
    else
        sl_conv_weights_destroy(weights);
    return code;
}

void sl_conv_weights_destroy(sl_conv_weights *weights) {
    if (!weights) return;
    for (int64_t i = 0; i < weights->count; i++) sl_gemm_weights_destroy(weights->matrices[i]);
    sl_buffer_release(weights->arranged);
    sl_free(weights);
}

void sl_conv_weights_each(const sl_conv_weights *weights, sl_buffer_visitor *visit, void *context) {
    if (weights->arranged) visit(context, weights->arranged);
    for (int64_t i = 0; i < weights->count; i++)
        if (weights->matrices[i]->buffer) visit(context, weights->matrices[i]->buffer);
}
