/* oneDNN's kernels take groups of whole blocks, or of one channel. Narrower groups are merged, with
 * zeros between a filter and the channels that it does not see. */
#include <string.h>

#include "kernels/spatial/blocked_parts.h"

static bool has_lone_channels(sl_conv_shape s) { return s.groups > 1 && sl_conv_is_depthwise(s); }

/* How many groups become one. A block is a power of two. */
static int64_t merged(sl_conv_shape s, int block) {
    if (s.groups == 1 || has_lone_channels(s)) return 1;
    int64_t count = 1;
    while (count * s.filters % block || count * s.channels % block) count *= 2;
    return SL_MIN(count, s.groups);
}

bool sl_blocked_fits(sl_conv_shape s, int block) { return s.groups % merged(s, block) == 0; }

sl_conv_shape sl_blocked_shape(sl_conv_shape s, int block) {
    if (has_lone_channels(s))
        return (sl_conv_shape){sl_gemm_round_up(s.groups, block), 1, 1, s.taps};
    const int64_t count = merged(s, block);
    return (sl_conv_shape){s.groups / count, sl_gemm_round_up(count * s.filters, block),
                           sl_blocked_reads_planes(s) ? s.channels
                                                      : sl_gemm_round_up(count * s.channels, block),
                           s.taps};
}

/* Scales the filters into [all filters / lanes, channels / run, taps, run, lanes]. */
static sl_buffer *arrange(const sl_conv *c, const sl_blocked_weights *w, int64_t lanes,
                          int64_t run) {
    const sl_conv_shape s = c->shape;
    sl_buffer *to = sl_buffer_create((size_t)sl_conv_weight_count(w->shape) * sizeof(float));
    if (!to) return NULL;
    memset(to->data, 0, to->bytes);
    const int64_t count = merged(s, w->block);
    for (int64_t f = 0; f < w->shape.groups * w->shape.filters; f++) {
        const int64_t real = SL_MIN(f, s.groups * s.filters - 1);
        const int64_t first = real / s.filters % count * s.channels;
        const float *from = c->loose_weights + real * sl_conv_depth(s);
        const float scale = c->scale ? c->scale[real] : 1;
        float *filter = (float *)to->data + (f - f % lanes) * sl_conv_depth(w->shape) + f % lanes;
        for (int64_t k = first; k < first + s.channels; k++) {
            const int64_t lane = k & (run - 1);
            float *taps = filter + ((k - lane) * s.taps + lane) * lanes;
            for (int64_t t = 0; t < s.taps; t++)
                taps[t * SL_MIN(run, w->shape.channels) * lanes] = *from++ * scale;
        }
    }
    return to;
}

static sl_code pack(sl_blocked_weights *w, const sl_conv *c, int winograd, sl_status *st) {
    const int64_t filters = w->shape.groups * w->shape.filters;
    w->bias = sl_buffer_create((size_t)filters * sizeof(float));
    w->packed = winograd ? arrange(c, w, 1, 1) : arrange(c, w, w->block, w->block);
    if (!w->bias || !w->packed) return sl_no_memory(st);
    for (int64_t f = 0, last = c->shape.groups * c->shape.filters - 1; f < filters; f++)
        ((float *)w->bias->data)[f] = c->bias ? c->bias[SL_MIN(f, last)] : 0;
    if (!winograd) return SL_OK;
    const sl_conv_method method = {sl_gemm_best_backend(), winograd};
    SL_TRY(sl_conv_weights_create(w->shape, w->packed->data, method, &w->tiles, st));
    sl_buffer_release(w->packed);
    w->packed = NULL;
    return SL_OK;
}

sl_code sl_blocked_weights_create(const sl_conv *conv, int block, int winograd,
                                  sl_blocked_weights **out_weights, sl_status *st) {
    sl_blocked_weights *weights = sl_alloc(sizeof *weights);
    if (!weights) return sl_no_memory(st);
    *weights = (sl_blocked_weights){block, sl_blocked_shape(conv->shape, block)};
    const sl_code code = pack(weights, conv, winograd, st);
    if (code == SL_OK)
        *out_weights = weights;
    else
        sl_blocked_weights_destroy(weights);
    return code;
}

void sl_blocked_weights_destroy(sl_blocked_weights *weights) {
    if (!weights) return;
    sl_buffer_release(weights->bias);
    sl_buffer_release(weights->packed);
    sl_conv_weights_destroy(weights->tiles);
    sl_free(weights);
}

void sl_blocked_weights_each(const sl_blocked_weights *weights, sl_buffer_visitor *visit,
                             void *context) {
    if (weights->packed)
        visit(context, weights->packed);
    else
        sl_conv_weights_each(weights->tiles, visit, context);
}
