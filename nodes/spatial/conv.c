#include "nodes/spatial/conv.h"

#include <math.h>

#include "kernels/nn/narrow.h"
#include "nodes/math/chain.h"
#include "nodes/nn/weights.h"
#include "nodes/tensor/common.h"

enum { X = SL_CONV_X, WEIGHTS = SL_CONV_WEIGHTS, TAIL_BLOCK = 1024 };

/* clang-format off */
#define STRIDED_X {"x", SL_TYPE(SL_F32), SL_PORT_T | SL_PORT_STRIDED}
#define ATTRIBUTES \
    SL_FILTER_ATTRIBUTES, \
    {"activation", SL_ATTR_CHOICE, "Applied to the result.", .choices = sl_activation_names}
/* clang-format on */

static const sl_port inputs[] = {STRIDED_X, SL_CONV_PORTS, {0}};
static const sl_port fused_inputs[] = {STRIDED_X, SL_FUSED_CONV_PORTS, {0}};

static const sl_attribute attributes[] = {ATTRIBUTES, {0}};
const sl_attribute sl_fused_conv_attributes[] = {
    ATTRIBUTES,
    {"channels_last", SL_ATTR_BOOL, "x and the result are [images, ..., channels]."},
    {"winograd", SL_ATTR_INTEGER, "The side of Winograd's tiles, or 0."},
    {"tail", SL_ATTR_INTEGERS, "Element-wise steps that follow."},
    {"block", SL_ATTR_INTEGER, "The channels that lie side by side, if they are in blocks."},
    {0},
};

static const float *data_of(const sl_call *call, int input) {
    return input < call->in_count && call->in[input] ? call->in[input]->data : NULL;
}

static void run_tail(const void *context, float *results, int64_t first, int64_t count) {
    const sl_call *call = context;
    const sl_elementwise_kernels *kernels = sl_variant_best(sl_elementwise_variants);
    const float *other = data_of(call, SL_CONV_OTHER), *values[SL_CHAIN_VALUES];
    int length;
    const sl_instruction *program = sl_chain_program(call->attr + SL_CONV_TAIL, &length);
    _Alignas(64) float slots[SL_CONV_TAIL_SLOTS][TAIL_BLOCK];
    for (int64_t at = 0; at < count; at += TAIL_BLOCK) {
        const int64_t n = SL_MIN(TAIL_BLOCK, count - at);
        values[0] = results + at;
        values[1] = other ? other + first + at : NULL;
        for (int i = 0; i < length; i++) {
            const sl_instruction *now = &program[i];
            float *to = i + 1 == length ? results + at : slots[now->slot];
            if (now->b == SL_CHAIN_NONE)
                sl_step_apply(&now->step, kernels, to, values[now->a], n);
            else
                kernels->binary[now->step.function](to, values[now->a], values[now->b], n,
                                                    SL_NO_SCALAR);
            values[SL_CHAIN_OPERANDS + i] = to;
        }
    }
}

/* A ReLU or a clip at the very end costs nothing while the sums are in registers. */
static void describe_ending(const sl_call *call, sl_conv *conv) {
    static const float from_zero[] = {0, INFINITY};
    const sl_attr tail = sl_conv_attr(call->node, SL_CONV_TAIL);
    int length;
    const sl_instruction *program = sl_chain_program(&tail, &length);
    const sl_step *lone = length == 1 ? &program->step : NULL;
    conv->activation = (sl_activation)call->attr[SL_CONV_ACTIVATION].integer;
    if (lone && lone->kind == SL_STEP_UNARY && lone->function == SL_UNARY_RELU) {
        conv->bounds = from_zero;
    } else if (lone && lone->kind == SL_STEP_CLIP && lone->numbers[0] <= lone->numbers[1]) {
        conv->bounds = lone->numbers;
    } else if (length) {
        conv->tail = run_tail;
        conv->tail_context = call;
    }
    if (conv->activation == SL_ACTIVATION_RELU && !conv->residual && !conv->bounds) {
        conv->activation = SL_ACTIVATION_NONE;
        conv->bounds = from_zero;
    }
}

void sl_conv_describe_operands(const sl_call *call, sl_conv *conv) {
    conv->loose_weights = data_of(call, WEIGHTS);
    conv->scale = data_of(call, SL_CONV_SCALE);
    conv->bias = data_of(call, SL_CONV_BIAS);
    conv->residual = data_of(call, SL_CONV_RESIDUAL);
    describe_ending(call, conv);
    conv->threads = call->threads;
}

/* Fills in all but the axes, the result and the memory to work in, at run time. */
static void describe(const sl_call *call, const sl_tensor *x, sl_conv *conv) {
    conv->shape = sl_filters_shape(call, false);
    conv->images = x->shape[0];
    conv->x = (sl_conv_images){x->data, x->strides[0], x->strides[1]};
    for (int a = 2; a < x->rank; a++)
        conv->x.strides[SL_SLIDING_AXES + a - x->rank] = x->strides[a];
    conv->weights = call->state;
    sl_conv_describe_operands(call, conv);
}

static sl_code resolve(const sl_call *call, sl_conv *out_conv, sl_tensor *out_shape) {
    const bool last = sl_conv_attr(call->node, SL_CONV_CHANNELS_LAST).integer;
    const sl_tensor x = last ? sl_move_channels(call->in[X], false) : *call->in[X];
    sl_dim filters;
    *out_conv = (sl_conv){.channels_last = last};
    SL_TRY(sl_filters_check(call, &x, false, &filters));
    SL_TRY(sl_sliding_resolve(call, &x, call->in[WEIGHTS]->shape + 2, false, out_conv->axes));
    *out_shape = sl_sliding_result(&x, filters, out_conv->axes);
    if (last) *out_shape = sl_move_channels(out_shape, true);
    if (!call->symbols) describe(call, &x, out_conv);
    return SL_OK;
}

sl_code sl_conv_give_shape(sl_call *call, const sl_tensor *y) {
    SL_TRY(sl_give_shape(call, y));
    for (int i = SL_CONV_RESIDUAL; !call->symbols && i < call->in_count; i++)
        if (call->in[i] && !sl_tensor_same_shape(call->in[i], y))
            return sl_fail(call->st, SL_INVALID_INPUT, "shapes %s and %s differ",
                           sl_shape_text(NULL, y).text, sl_shape_text(NULL, call->in[i]).text);
    return SL_OK;
}

static sl_code reshape(sl_call *call) {
    sl_conv conv;
    sl_tensor y;
    SL_TRY(resolve(call, &conv, &y));
    SL_TRY(sl_conv_give_shape(call, &y));
    if (!call->symbols && sl_tensor_count(&y)) call->scratch_bytes = sl_conv_scratch_bytes(&conv);
    return SL_OK;
}

int sl_conv_map_axis(const sl_call *call, int input, int axis) {
    return sl_filters_map_axis(call, input >= SL_CONV_RESIDUAL ? X : input, axis);
}

static sl_code prepare(sl_call *call) {
    const sl_tensor *w = call->in[WEIGHTS];
    if (!w->data || sl_tensor_count(w) == 0) return SL_OK;
    SL_TRY(sl_filters_check_weights(call, false));
    sl_conv_method method = {sl_gemm_best_backend(),
                             (int)sl_conv_attr(call->node, SL_CONV_WINOGRAD).integer};
    if (call->node->precision == SL_PRECISION_BF16)
        method = (sl_conv_method){sl_narrow_best(sl_narrow_bf16_variants)};
    sl_conv_weights *weights;
    SL_TRY(
        sl_conv_weights_create(sl_filters_shape(call, false), w->data, method, &weights, call->st));
    call->state = weights;
    call->absorbed |= 1u << WEIGHTS;
    return SL_OK;
}

static void destroy(void *state) { sl_conv_weights_destroy(state); }

static void each_weight(const void *state, sl_buffer_visitor *visit, void *context) {
    sl_conv_weights_each(state, visit, context);
}

static sl_code run(sl_call *call) {
    sl_conv conv;
    sl_tensor y;
    SL_TRY(resolve(call, &conv, &y));
    conv.y = call->out[0]->data;
    conv.cache = sl_call_gemm_cache(call);
    conv.scratch = call->scratch;
    return conv.cache ? sl_conv_run(&conv, call->st) : sl_no_memory(call->st);
}

bool sl_conv_bf16_is_sound(void) {
    return sl_conv_backend_agrees(sl_narrow_best(sl_narrow_bf16_variants));
}

#define CONV                                                                                       \
    .name = "conv",                                                                                \
    .summary = "Slides weights of [filters, channels / groups, ...] over x of [images, channels, " \
               "...], along 1 to 3 spatial axes.",                                                 \
    .outputs = sl_data_output, .reshape = reshape, .map_axis = sl_conv_map_axis,                   \
    .prepare = prepare, .destroy = destroy, .each_weight = each_weight, .run = run

const sl_op sl_op_conv = {CONV, .onnx = "Conv", .inputs = inputs, .attributes = attributes};
const sl_op sl_op_fused_conv = {CONV, .inputs = fused_inputs,
                                .attributes = sl_fused_conv_attributes, .flags = SL_OP_INTERNAL};
