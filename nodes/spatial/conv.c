#include "nodes/spatial/conv.h"

#include <inttypes.h>

#include "engine/graph.h"
#include "nodes/nn/weights.h"
#include "nodes/tensor/common.h"

enum { X, WEIGHTS, BIAS };

static const sl_port inputs[] = {
    {"x", SL_TYPE(SL_F32), SL_PORT_T | SL_PORT_STRIDED},
    {"weights", SL_TYPE(SL_F32), SL_PORT_T},
    {"bias", SL_TYPE(SL_F32), SL_PORT_T | SL_PORT_OPTIONAL},
    {0},
};

static const sl_attribute attributes[] = {
    SL_SLIDING_ATTRIBUTES,
    {"groups",
     SL_ATTR_INTEGER,
     "Channels and filters are cut into this many groups, which do not meet.",
     {.integer = 1},
     .onnx = "group"},
    {"activation", SL_ATTR_CHOICE, "Applied to the result.", .choices = sl_activation_names},
    {0},
};

static sl_code check_weights(const sl_call *call) {
    const sl_tensor *w = call->in[WEIGHTS];
    const int64_t groups = call->attr[SL_CONV_GROUPS].integer;
    if (w->rank < 3 || w->rank > 2 + SL_SLIDING_AXES)
        return sl_fail(call->st, SL_INVALID_INPUT,
                       "the weights have shape %s; expected filters, channels and 1 to %d spatial "
                       "axes",
                       sl_shape_text(call->symbols, w).text, SL_SLIDING_AXES);
    if (groups < 1 || groups > INT32_MAX)
        return sl_fail(call->st, SL_INVALID_INPUT, "there are %" PRId64 " groups; expected 1 to %d",
                       groups, INT32_MAX);
    if (sl_dim_known(call->symbols, w->shape[0]) && w->shape[0] % groups)
        return sl_fail(call->st, SL_INVALID_INPUT,
                       "%" PRId64 " filters cannot be cut into %" PRId64 " equal groups",
                       w->shape[0], groups);
    return sl_check_size(call, w);
}

static sl_code check_operands(const sl_call *call) {
    sl_symbols *s = call->symbols;
    const sl_tensor *x = call->in[X], *w = call->in[WEIGHTS], *bias = call->in[BIAS];
    SL_TRY(check_weights(call));
    sl_dim channels = sl_dim_mul(s, w->shape[1], call->attr[SL_CONV_GROUPS].integer);
    if (x->rank != w->rank || sl_dim_differ(s, x->shape[1], channels))
        return sl_fail(call->st, SL_INVALID_INPUT,
                       "the input has shape %s, but weights of %s need %d axes, with %s channels "
                       "on axis 1",
                       sl_shape_text(s, x).text, sl_shape_text(s, w).text, w->rank,
                       sl_dim_text(s, channels).text);
    if (bias && (bias->rank != 1 || sl_dim_differ(s, bias->shape[0], w->shape[0])))
        return sl_fail(call->st, SL_INVALID_INPUT, "the bias has shape %s, expected %s",
                       sl_shape_text(s, bias).text, sl_dims_text(s, w->shape, 1).text);
    return SL_OK;
}

static sl_conv_shape shape_of(const sl_call *call) {
    const sl_tensor *w = call->in[WEIGHTS];
    const int64_t groups = call->attr[SL_CONV_GROUPS].integer;
    return (sl_conv_shape){groups, w->shape[0] / groups, w->shape[1],
                           sl_dim_product(NULL, w->shape + 2, w->rank - 2)};
}

/* Fills in all but the axes, at run time. */
static void describe(const sl_call *call, sl_conv *conv) {
    const sl_tensor *x = call->in[X];
    conv->shape = shape_of(call);
    conv->images = x->shape[0];
    conv->x = (sl_conv_images){x->data, x->strides[0], x->strides[1]};
    for (int a = 2; a < x->rank; a++)
        conv->x.strides[SL_SLIDING_AXES + a - x->rank] = x->strides[a];
    conv->weights = call->state;
    conv->loose_weights = call->in[WEIGHTS]->data;
    conv->bias = call->in[BIAS] ? call->in[BIAS]->data : NULL;
    conv->activation = (sl_activation)call->attr[SL_CONV_ACTIVATION].integer;
    conv->threads = call->threads;
}

static sl_code reshape(sl_call *call) {
    const sl_tensor *x = call->in[X], *w = call->in[WEIGHTS];
    sl_conv conv = {0};
    SL_TRY(check_operands(call));
    SL_TRY(sl_sliding_resolve(call, x, w->shape + 2, conv.axes));
    sl_tensor y = {.rank = x->rank, .shape = {x->shape[0], w->shape[0]}};
    for (int a = 2; a < y.rank; a++) y.shape[a] = conv.axes[SL_SLIDING_AXES + a - y.rank].out;
    SL_TRY(sl_give_shape(call, &y));
    if (call->symbols || sl_tensor_count(&y) == 0) return SL_OK;
    describe(call, &conv);
    call->scratch_bytes = sl_conv_scratch_bytes(&conv);
    return SL_OK;
}

static int map_axis(const sl_call *call, int input, int axis) {
    (void)call;
    return input == X && axis == 0 ? 0 : SL_AXIS_MIXED;
}

static sl_code prepare(sl_call *call) {
    const sl_tensor *w = call->in[WEIGHTS];
    if (!w->data || sl_tensor_count(w) == 0) return SL_OK;
    SL_TRY(check_weights(call));
    sl_conv_weights *weights;
    SL_TRY(sl_conv_weights_create(shape_of(call), w->data, &weights, call->st));
    call->state = weights;
    call->absorbed |= 1u << WEIGHTS;
    return SL_OK;
}

static void destroy(void *state) { sl_conv_weights_destroy(state); }

static void each_weight(const void *state, sl_buffer_visitor *visit, void *context) {
    sl_conv_weights_each(state, visit, context);
}

static sl_code run(sl_call *call) {
    sl_conv conv = {
        .y = call->out[0]->data, .cache = sl_call_gemm_cache(call), .scratch = call->scratch};
    if (!conv.cache) return sl_no_memory(call->st);
    SL_TRY(sl_sliding_resolve(call, call->in[X], call->in[WEIGHTS]->shape + 2, conv.axes));
    describe(call, &conv);
    return sl_conv_run(&conv, call->st);
}

const sl_op sl_op_conv = {
    .name = "conv",
    .summary = "Slides weights of [filters, channels / groups, ...] over x of [images, channels, "
               "...], along 1 to 3 spatial axes.",
    .onnx = "Conv",
    .inputs = inputs,
    .outputs = sl_data_output,
    .attributes = attributes,
    .reshape = reshape,
    .map_axis = map_axis,
    .prepare = prepare,
    .destroy = destroy,
    .each_weight = each_weight,
    .run = run,
};
