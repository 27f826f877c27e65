/* A product and what the planner fuses into it: `linear` with constant weights, `product` with any
 * operands. */
#include "nodes/nn/matmul.h"
#include "nodes/nn/weights.h"

static sl_code retype(sl_call *call) {
    const sl_value *weight = call->node->in[SL_LINEAR_WEIGHT];
    if (sl_value_is_weight(weight)) return SL_OK;
    return sl_fail(call->st, SL_INVALID_INPUT, "the weight must be a constant float32 matrix");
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
    SL_TRY(sl_matmul_reshape(call));
    const sl_tensor *y = call->out[0];
    const sl_dim n = call->in[SL_LINEAR_WEIGHT]->rank > 1 ? y->shape[y->rank - 1] : 1;
    SL_TRY(check_shape(call, SL_LINEAR_BIAS, &n, 1));
    SL_TRY(check_shape(call, SL_LINEAR_SCALE, &n, 1));
    return check_shape(call, SL_LINEAR_RESIDUAL, y->shape, y->rank);
}

static int map_axis(const sl_call *call, int input, int axis) {
    if (input > SL_LINEAR_WEIGHT && input != SL_LINEAR_RESIDUAL) return SL_AXIS_MIXED;
    int mapped = input == SL_LINEAR_RESIDUAL ? axis : sl_matmul_map_axis(call, input, axis);
    bool columns_differ =
        call->node->op == &sl_op_linear || call->in[SL_LINEAR_BIAS] || call->in[SL_LINEAR_SCALE];
    bool is_columns = call->in[SL_LINEAR_WEIGHT]->rank > 1 && mapped == call->out[0]->rank - 1;
    return columns_differ && is_columns ? SL_AXIS_MIXED : mapped;
}

static const float *floats(const sl_tensor *optional) { return optional ? optional->data : NULL; }

static sl_code run(sl_call *call) {
    const sl_tensor *y = call->out[0];
    sl_epilogue epilogue = {
        .alpha = (float)call->attr[SL_LINEAR_ALPHA].real,
        .scale = floats(call->in[SL_LINEAR_SCALE]),
        .bias = floats(call->in[SL_LINEAR_BIAS]),
        .activation = (sl_activation)call->attr[SL_LINEAR_ACTIVATION].integer,
        .residual = floats(call->in[SL_LINEAR_RESIDUAL]),
        .residual_stride = call->in[SL_LINEAR_WEIGHT]->rank > 1 ? y->shape[y->rank - 1] : 1,
    };
    return sl_matmul_run(call, epilogue);
}

static const sl_port inputs[] = {
    [SL_LINEAR_X] = {"a", SL_NUMBERS, SL_PORT_T | SL_PORT_STRIDED},
    [SL_LINEAR_WEIGHT] = {"b", SL_NUMBERS, SL_PORT_T | SL_PORT_STRIDED},
    [SL_LINEAR_BIAS] = {"bias", SL_TYPE(SL_F32), SL_PORT_T | SL_PORT_OPTIONAL},
    [SL_LINEAR_RESIDUAL] = {"residual", SL_TYPE(SL_F32), SL_PORT_T | SL_PORT_OPTIONAL},
    [SL_LINEAR_SCALE] = {"scale", SL_TYPE(SL_F32), SL_PORT_T | SL_PORT_OPTIONAL},
    {0},
};

static const sl_port outputs[] = {{"y", 0, SL_PORT_T}, {0}};

const char *const sl_activation_names[SL_ACTIVATION_END + 1] = {
    [SL_ACTIVATION_NONE] = "none", [SL_ACTIVATION_RELU] = "relu",
    [SL_ACTIVATION_GELU] = "gelu", [SL_ACTIVATION_GELU_TANH] = "gelu_tanh",
    [SL_ACTIVATION_TANH] = "tanh", [SL_ACTIVATION_SIGMOID] = "sigmoid",
};

static const sl_attribute attributes[] = {
    [SL_LINEAR_FLATTEN] = {"flatten", SL_ATTR_INTEGER, "As for matmul."},
    [SL_LINEAR_ALPHA] = {"alpha", SL_ATTR_REAL, "What the product is multiplied by.", {.real = 1}},
    [SL_LINEAR_ACTIVATION] = {"activation", SL_ATTR_CHOICE, "Applied before the residual is added.",
                              .choices = sl_activation_names},
    [SL_LINEAR_PERM_A] = {"perm_a", SL_ATTR_INTEGERS, "Transposes a first."},
    [SL_LINEAR_PERM_B] = {"perm_b", SL_ATTR_INTEGERS, "Transposes b first."},
    {0},
};

#define FUSED_PRODUCT                                                                              \
    .inputs = inputs, .outputs = outputs, .attributes = attributes, .flags = SL_OP_INTERNAL,       \
    .reshape = reshape, .map_axis = map_axis, .prepare = sl_matmul_prepare,                        \
    .destroy = sl_weights_destroy, .each_weight = sl_weights_each, .run = run

const sl_op sl_op_linear = {
    .name = "linear",
    .summary = "activation(alpha * scale * a @ b + bias) + residual, with a constant matrix b.",
    .retype = retype,
    FUSED_PRODUCT,
};

const sl_op sl_op_product = {
    .name = "product",
    .summary = "The same as linear for any b. Types other than float32 take transposes only.",
    FUSED_PRODUCT,
};
