#include "nodes/spatial/filters.h"

#include <inttypes.h>

#include "nodes/tensor/common.h"

sl_code sl_filters_check_weights(const sl_call *call, bool transposed) {
    const sl_tensor *w = call->in[SL_CONV_WEIGHTS];
    const int64_t groups = call->attr[SL_CONV_GROUPS].integer;
    const char *outer = transposed ? "channels" : "filters";
    if (w->rank < 3 || w->rank > 2 + SL_SLIDING_AXES)
        return sl_fail(call->st, SL_INVALID_INPUT,
                       "the weights have shape %s; expected %s, %s and 1 to %d spatial axes",
                       sl_shape_text(call->symbols, w).text, outer,
                       transposed ? "filters" : "channels", SL_SLIDING_AXES);
    if (groups < 1 || groups > INT32_MAX)
        return sl_fail(call->st, SL_INVALID_INPUT, "there are %" PRId64 " groups; expected 1 to %d",
                       groups, INT32_MAX);
    if (sl_dim_known(call->symbols, w->shape[0]) && w->shape[0] % groups)
        return sl_fail(call->st, SL_INVALID_INPUT,
                       "%" PRId64 " %s cannot be cut into %" PRId64 " equal groups", w->shape[0],
                       outer, groups);
    return sl_check_size(call, w);
}

sl_code sl_filters_check(const sl_call *call, const sl_tensor *x, bool transposed,
                         sl_dim *out_filters) {
    sl_symbols *s = call->symbols;
    const sl_tensor *w = call->in[SL_CONV_WEIGHTS], *bias = call->in[SL_CONV_BIAS];
    SL_TRY(sl_filters_check_weights(call, transposed));
    const sl_dim inner = sl_dim_mul(s, w->shape[1], call->attr[SL_CONV_GROUPS].integer);
    const sl_dim channels = transposed ? w->shape[0] : inner;
    *out_filters = transposed ? inner : w->shape[0];
    if (x->rank != w->rank || sl_dim_differ(s, x->shape[1], channels))
        return sl_fail(call->st, SL_INVALID_INPUT,
                       "the input has shape %s, but weights of %s need %d axes, with %s channels "
                       "on axis 1",
                       sl_shape_text(s, x).text, sl_shape_text(s, w).text, w->rank,
                       sl_dim_text(s, channels).text);
    if (bias && (bias->rank != 1 || sl_dim_differ(s, bias->shape[0], *out_filters)))
        return sl_fail(call->st, SL_INVALID_INPUT, "the bias has shape %s, expected %s",
                       sl_shape_text(s, bias).text, sl_dims_text(s, out_filters, 1).text);
    return SL_OK;
}

sl_conv_shape sl_filters_shape(const sl_call *call, bool transposed) {
    const sl_tensor *w = call->in[SL_CONV_WEIGHTS];
    const int64_t groups = call->attr[SL_CONV_GROUPS].integer;
    const int64_t sides[] = {w->shape[0] / groups, w->shape[1]};
    return (sl_conv_shape){groups, sides[transposed], sides[!transposed],
                           sl_dim_product(NULL, w->shape + 2, w->rank - 2)};
}

int sl_filters_map_axis(const sl_call *call, int input, int axis) {
    (void)call;
    return input == SL_CONV_X && axis == 0 ? 0 : SL_AXIS_MIXED;
}
