/* A product with constant weights, and what the planner fuses into it. */
#include "engine/graph.h"
#include "nodes/nn/ops.h"
#include "nodes/nn/weights.h"

static sl_code retype(sl_call *call) {
    const sl_value *weight = call->node->in[SL_LINEAR_WEIGHT];
    if (sl_value_constant(weight) && weight->tensor.rank == 2) return SL_OK;
    return sl_fail(call->st, SL_INVALID_INPUT, "the weight must be a constant with 2 axes");
}

static sl_code check_shape(const sl_call *call, int input, const sl_dim shape[], int rank) {
    const sl_tensor *have = call->in[input];
    if (!have) return SL_OK;
    bool differs = have->rank != rank;
    for (int i = 0; !differs && i < rank; i++)
        differs = sl_dim_differ(call->symbols, have->shape[i], shape[i]);
    if (!differs) return SL_OK;
    return sl_fail(call->st, SL_INVALID_INPUT, "the %s has shape %s, expected %s",
                   sl_op_linear.inputs[input].name, sl_shape_text(call->symbols, have).text,
                   sl_dims_text(call->symbols, shape, rank).text);
}

static sl_code reshape(sl_call *call) {
    const sl_tensor *x = call->in[SL_LINEAR_X], *weight = call->in[SL_LINEAR_WEIGHT];
    const bool transposed = call->attr[SL_LINEAR_TRANSPOSED].integer;
    const sl_dim k = weight->shape[transposed], n = weight->shape[!transposed];
    if (x->rank == 0 || sl_dim_differ(call->symbols, x->shape[x->rank - 1], k))
        return sl_fail(call->st, SL_INVALID_INPUT, "x has shape %s, expected a last axis of %lld",
                       sl_shape_text(call->symbols, x).text, (long long)k);
    sl_tensor *y = call->out[0];
    SL_TRY(sl_same_shape(call));
    y->shape[y->rank - 1] = n;
    SL_TRY(check_shape(call, SL_LINEAR_BIAS, &n, 1));
    SL_TRY(check_shape(call, SL_LINEAR_RESIDUAL, y->shape, y->rank));
    if (!call->symbols) call->scratch_bytes = sl_weights_scratch_bytes(call, x->rank - 1);
    return SL_OK;
}

static int map_axis(const sl_call *call, int input, int axis) {
    bool has_rows = input == SL_LINEAR_X || input == SL_LINEAR_RESIDUAL;
    return has_rows && axis < call->out[0]->rank - 1 ? axis : SL_AXIS_MIXED;
}

static sl_code prepare(sl_call *call) {
    return sl_weights_prepare(call, call->attr[SL_LINEAR_TRANSPOSED].integer);
}

static sl_code run(sl_call *call) {
    const sl_tensor *bias = call->in[SL_LINEAR_BIAS], *residual = call->in[SL_LINEAR_RESIDUAL];
    const int last = call->out[0]->rank - 1;
    sl_epilogue epilogue = {
        .alpha = (float)call->attr[SL_LINEAR_ALPHA].real,
        .bias = bias ? bias->data : NULL,
        .activation = (sl_activation)call->attr[SL_LINEAR_ACTIVATION].integer,
        .residual = residual ? residual->data : NULL,
        .residual_stride = call->out[0]->shape[last],
    };
    return sl_weights_run(call, last, epilogue);
}

static const sl_port inputs[] = {
    [SL_LINEAR_X] = {"x", SL_TYPE(SL_F32), SL_PORT_T | SL_PORT_STRIDED},
    [SL_LINEAR_WEIGHT] = {"weight", SL_TYPE(SL_F32), SL_PORT_T},
    [SL_LINEAR_BIAS] = {"bias", SL_TYPE(SL_F32), SL_PORT_T | SL_PORT_OPTIONAL},
    [SL_LINEAR_RESIDUAL] = {"residual", SL_TYPE(SL_F32), SL_PORT_T | SL_PORT_OPTIONAL},
    {0},
};

static const char *const activations[SL_ACTIVATION_END + 1] = {
    [SL_ACTIVATION_NONE] = "none", [SL_ACTIVATION_RELU] = "relu",
    [SL_ACTIVATION_GELU] = "gelu", [SL_ACTIVATION_GELU_TANH] = "gelu_tanh",
    [SL_ACTIVATION_TANH] = "tanh", [SL_ACTIVATION_SIGMOID] = "sigmoid",
};

static const sl_attribute attributes[] = {
    [SL_LINEAR_ALPHA] = {"alpha", SL_ATTR_REAL, "What the product is multiplied by.", {.real = 1}},
    [SL_LINEAR_TRANSPOSED] = {"transposed", SL_ATTR_BOOL, "The weight is [n, k], not [k, n]."},
    [SL_LINEAR_ACTIVATION] = {"activation", SL_ATTR_CHOICE, "Applied before the residual is added.",
                              .choices = activations},
    {0},
};

const sl_op sl_op_linear = {
    .name = "linear",
    .summary = "activation(alpha * x @ weight + bias) + residual, with a constant weight.",
    .inputs = inputs,
    .outputs = (const sl_port[]){{"y", 0, SL_PORT_T}, {0}},
    .attributes = attributes,
    .flags = SL_OP_INTERNAL,
    .retype = retype,
    .reshape = reshape,
    .map_axis = map_axis,
    .prepare = prepare,
    .destroy = sl_weights_destroy,
    .run = run,
};
