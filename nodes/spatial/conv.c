#include "nodes/spatial/conv.h"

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
    SL_FILTER_ATTRIBUTES,
    {"activation", SL_ATTR_CHOICE, "Applied to the result.", .choices = sl_activation_names},
    {0},
};

/* Fills in all but the axes, at run time. */
static void describe(const sl_call *call, sl_conv *conv) {
    const sl_tensor *x = call->in[X];
    conv->shape = sl_filters_shape(call, false);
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
    sl_dim filters;
    SL_TRY(sl_filters_check(call, x, false, &filters));
    SL_TRY(sl_sliding_resolve(call, x, w->shape + 2, false, conv.axes));
    const sl_tensor y = sl_sliding_result(x, filters, conv.axes);
    SL_TRY(sl_give_shape(call, &y));
    if (call->symbols || sl_tensor_count(&y) == 0) return SL_OK;
    describe(call, &conv);
    call->scratch_bytes = sl_conv_scratch_bytes(&conv);
    return SL_OK;
}

static sl_code prepare(sl_call *call) {
    const sl_tensor *w = call->in[WEIGHTS];
    if (!w->data || sl_tensor_count(w) == 0) return SL_OK;
    SL_TRY(sl_filters_check_weights(call, false));
    sl_conv_weights *weights;
    SL_TRY(sl_conv_weights_create(sl_filters_shape(call, false), w->data, &weights, call->st));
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
    SL_TRY(sl_sliding_resolve(call, call->in[X], call->in[WEIGHTS]->shape + 2, false, conv.axes));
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
    .map_axis = sl_filters_map_axis,
    .prepare = prepare,
    .destroy = destroy,
    .each_weight = each_weight,
    .run = run,
};
