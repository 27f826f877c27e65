/* Products, norms, attention and pooling, in the spellings that OpenVINO fuses. */
#include <math.h>

#include "devices/openvino/bridge.h"
#include "nodes/math/step.h"
#include "nodes/nn/encoder.h"
#include "nodes/nn/matmul.h"

/* Each of that many products of two bytes is below 2^16, so float32 holds their sum. */
enum { DEEPEST_BYTE_PRODUCT = 256 };

static sl_wire optional(sl_draft *g, const char *op, sl_wire x, sl_wire operand) {
    return operand ? SL_NODE(g, op, x, operand) : x;
}

static int source_axis(const sl_node *node, int input, int axis) {
    const sl_attr *perm = node->op == &sl_op_matmul ? NULL : &node->attr[SL_LINEAR_PERM_A + input];
    return perm && perm->given ? (int)perm->integers[axis] : axis;
}

static sl_wire factor(const sl_ov_step *s, int input) {
    const int rank = s->call->in[input]->rank;
    int64_t perm[SL_MAX_RANK];
    for (int a = 0; a < rank; a++) perm[a] = source_axis(s->call->node, input, a);
    return sl_ov_transpose(s->g, sl_ov_cast(s->g, s->in[input], SL_F32), perm, rank).wire;
}

/* The rows, and then the columns, of the first operand when it is flattened. */
static sl_dim flattened_size(const sl_call *call, int columns) {
    sl_dim size = 1;
    for (int a = 0; a < call->in[0]->rank; a++)
        if ((a >= call->attr[SL_MATMUL_FLATTEN].integer) == columns)
            size =
                sl_dim_mul(call->symbols, size, call->in[0]->shape[source_axis(call->node, 0, a)]);
    return size;
}

static sl_wire epilogue(const sl_ov_step *s, sl_wire y) {
    static const int functions[SL_ACTIVATION_END] = {
        [SL_ACTIVATION_RELU] = SL_UNARY_RELU,           [SL_ACTIVATION_GELU] = SL_UNARY_GELU,
        [SL_ACTIVATION_GELU_TANH] = SL_UNARY_GELU_TANH, [SL_ACTIVATION_TANH] = SL_UNARY_TANH,
        [SL_ACTIVATION_SIGMOID] = SL_UNARY_SIGMOID,
    };
    sl_draft *g = s->g;
    const double alpha = s->call->attr[SL_LINEAR_ALPHA].real;
    const int64_t activation = s->call->attr[SL_LINEAR_ACTIVATION].integer;
    if (alpha != 1) y = SL_NODE(g, "Mul", y, sl_draft_real(g, alpha));
    y = optional(g, "Mul", y, s->in[SL_LINEAR_SCALE].wire);
    y = optional(g, "Add", y, s->in[SL_LINEAR_BIAS].wire);
    if (activation != SL_ACTIVATION_NONE) y = sl_ov_unary(g, functions[activation], y);
    y = optional(g, "Add", y, s->in[SL_LINEAR_RESIDUAL].wire);
    /* A list of one number gives an axis to a product that has none. */
    return s->call->out[0]->rank ? y : sl_ov_as_output(s, (sl_ov_term){SL_F32, y}).wire;
}

static void write_product(const sl_ov_step *s) {
    sl_draft *g = s->g;
    const sl_dtype dtype = s->in[0].dtype;
    sl_wire a = factor(s, 0);
    if (s->call->attr[SL_MATMUL_FLATTEN].integer)
        a = SL_NODE(g, "Reshape", a, sl_ov_measures(s, flattened_size, 0, 2));
    sl_wire y = SL_NODE(g, "MatMul", a, factor(s, 1));
    if (s->call->node->op != &sl_op_matmul && dtype == SL_F32) y = epilogue(s, y);
    s->out[0] = sl_ov_wrap(g, sl_ov_is_float(s->in[0]) ? y : sl_draft_cast(g, y, SL_I32), dtype);
}

static const char *product_declines(const sl_device *device, const sl_node *node) {
    const sl_tensor *b = &node->in[1]->tensor;
    const sl_dim depth = b->shape[source_axis(node, 1, SL_MAX(b->rank - 2, 0))];
    /* A size that is not known yet is negative. */
    if (sl_dtype_in(b->dtype, SL_INTEGERS) && (depth < 0 || depth > DEEPEST_BYTE_PRODUCT))
        return "the device would round sums of more than 256 products as floats";
    return sl_ov_declines(device, node);
}

static sl_wire plain_softmax(sl_draft *g, sl_wire x, int axis, bool log) {
    return sl_draft_with(g, SL_NODE(g, log ? "LogSoftmax" : "Softmax", x), "axis", axis);
}

/* OpenVINO leaves a NaN where it arises, and the CPU gives it to the whole line. */
sl_wire sl_ov_softmax(sl_draft *g, sl_wire x, int axis, bool log) {
    const sl_wire y = plain_softmax(g, x, axis, log);
    const sl_wire total = SL_NODE(g, "ReduceSum", y, SL_LIST(g, axis));
    return SL_NODE(g, "Where", SL_NODE(g, "IsNaN", total), total, y);
}

static void write_softmax(const sl_ov_step *s) {
    const sl_attr *attr = s->call->attr;
    const int axis = sl_ov_axis(attr[SL_SOFTMAX_AXIS].integer, s->call->in[0]->rank);
    s->out[0] = (sl_ov_term){
        s->in[0].dtype, sl_ov_softmax(s->g, s->in[0].wire, axis, attr[SL_SOFTMAX_LOG].integer)};
}

sl_wire sl_ov_layer_norm(sl_draft *g, sl_wire x, int axis, int rank, double epsilon, sl_wire gain,
                         sl_wire bias) {
    int64_t axes[SL_MAX_RANK];
    for (int a = axis; a < rank; a++) axes[a - axis] = a;
    const sl_wire list = sl_draft_list(g, axes, rank - axis);
    const sl_wire centred = SL_NODE(g, "Sub", x, SL_NODE(g, "ReduceMean", x, list));
    const sl_wire variance =
        SL_NODE(g, "ReduceMean", SL_NODE(g, "Pow", centred, sl_draft_real(g, 2)), list);
    const sl_wire spread =
        SL_NODE(g, "Sqrt", SL_NODE(g, "Add", variance, sl_draft_real(g, epsilon)));
    return optional(g, "Add", optional(g, "Mul", SL_NODE(g, "Div", centred, spread), gain), bias);
}

/* In float16 the CPU rounds before the gain, and again before the bias. */
static void write_layer_norm(const sl_ov_step *s) {
    const sl_attr *attr = s->call->attr;
    const int rank = s->call->in[0]->rank,
              axis = sl_ov_axis(attr[SL_LAYER_NORM_AXIS].integer, rank);
    sl_ov_term y = s->in[0];
    y.wire = sl_ov_layer_norm(s->g, y.wire, axis, rank, attr[SL_LAYER_NORM_EPSILON].real, 0, 0);
    y = sl_ov_mul(s->g, sl_ov_rounded(s, y), s->in[1]);
    s->out[0] = s->call->in[2] ? sl_ov_add(s->g, sl_ov_rounded(s, y), s->in[2]) : y;
}

static void write_add_layer_norm(const sl_ov_step *s) {
    const int rank = s->call->in[0]->rank;
    const sl_wire sum = SL_NODE(s->g, "Add", s->in[0].wire, s->in[1].wire);
    s->out[0] =
        (sl_ov_term){SL_F32, sl_ov_layer_norm(s->g, sum, rank - 1, rank, s->call->attr[0].real,
                                              s->in[2].wire, s->in[3].wire)};
}

static sl_wire turned(sl_draft *g, sl_wire x, int64_t second, int64_t third, int64_t fourth) {
    return sl_ov_transpose(g, (sl_ov_term){SL_F32, x}, (int64_t[]){0, second, third, fourth}, 4)
        .wire;
}

/* Q, K and V as [rows, tokens, heads, depth]. */
static void split_heads(const sl_ov_step *s, sl_wire out[3]) {
    sl_draft *g = s->g;
    const int64_t width = s->call->out[0]->shape[2],
                  heads = s->call->attr[SL_ATTENTION_HEADS].integer;
    const sl_wire joined[] = {s->in[SL_ATTENTION_Q].wire, SL_LIST(g, width, width, width)};
    const sl_wire first =
        s->call->in[SL_ATTENTION_K]
            ? 0
            : sl_draft_with(g, sl_draft_node(g, "Split", joined, 2, 3), "axis", 2);
    for (int i = 0; i < 3; i++)
        out[i] = SL_NODE(g, "Reshape", first ? first + i : s->in[i].wire,
                         SL_LIST(g, 0, 0, heads, width / heads));
}

/* What is added to the scores, with four axes; or 0. */
static sl_wire score_bias(const sl_ov_step *s) {
    sl_draft *g = s->g;
    const sl_tensor *keys = s->call->in[SL_ATTENTION_KEY_BIAS],
                    *all = s->call->in[SL_ATTENTION_BIAS];
    sl_wire bias = s->in[SL_ATTENTION_BIAS].wire;
    for (int rank = all ? all->rank : 4; rank < 4; rank++)
        bias = SL_NODE(g, "Unsqueeze", bias, SL_LIST(g, 0));
    if (!keys) return bias;
    const sl_wire axes = keys->rank == 2 ? SL_LIST(g, 1, 2) : SL_LIST(g, 0, 1, 2);
    return optional(g, "Add", SL_NODE(g, "Unsqueeze", s->in[SL_ATTENTION_KEY_BIAS].wire, axes),
                    bias);
}

static sl_wire zeroed(sl_draft *g, sl_wire weights, sl_wire bias, sl_zeroing zeroing) {
    if (zeroing == SL_ZERO_NONE || (zeroing == SL_ZERO_BLIND && !bias)) return weights;
    const sl_wire zero = sl_draft_real(g, 0), keys = SL_LIST(g, 3);
    if (zeroing == SL_ZERO_NAN)
        return SL_NODE(g, "Where", SL_NODE(g, "IsNaN", SL_NODE(g, "ReduceSum", weights, keys)),
                       zero, weights);
    const sl_wire seen = SL_NODE(g, "Where", SL_NODE(g, "Equal", bias, sl_draft_real(g, -INFINITY)),
                                 zero, sl_draft_real(g, 1));
    return SL_NODE(g, "Where", SL_NODE(g, "Equal", SL_NODE(g, "ReduceMax", seen, keys), zero), zero,
                   weights);
}

static void write_attention(const sl_ov_step *s) {
    sl_draft *g = s->g;
    const sl_attr *attr = s->call->attr;
    sl_wire qkv[3];
    split_heads(s, qkv);
    const sl_wire bias = score_bias(s);
    sl_wire scores = SL_NODE(g, "MatMul", turned(g, qkv[0], 2, 1, 3), turned(g, qkv[1], 2, 3, 1));
    scores = SL_NODE(g, "Mul", scores, sl_draft_real(g, attr[SL_ATTENTION_SCALE].real));
    const sl_wire weights = zeroed(g, plain_softmax(g, optional(g, "Add", scores, bias), 3, false),
                                   bias, (sl_zeroing)attr[SL_ATTENTION_ZEROING].integer);
    const sl_wire mixed =
        turned(g, SL_NODE(g, "MatMul", weights, turned(g, qkv[2], 2, 1, 3)), 2, 1, 3);
    s->out[0] = (sl_ov_term){
        SL_F32, SL_NODE(g, "Reshape", mixed, SL_LIST(g, 0, 0, s->call->out[0]->shape[2]))};
}

static const char *attention_declines(const sl_device *device, const sl_node *node) {
    if (node->out[0]->tensor.shape[2] < 0) return "its width depends on a request's shape";
    return sl_ov_declines(device, node);
}

/* Each token's weight, as [rows, tokens, 1]. */
static sl_wire pooling_weights(const sl_ov_step *s) {
    sl_draft *g = s->g;
    const sl_wire zero = sl_draft_real(g, 0), one = sl_draft_real(g, 1);
    const sl_wire mask =
        SL_NODE(g, "Unsqueeze", sl_ov_cast(g, s->in[1], SL_F32).wire, SL_LIST(g, 2));
    if (s->call->attr[SL_POOL_MODE].integer != SL_POOL_CLS) return mask;
    const sl_wire kept = SL_NODE(g, "Where", SL_NODE(g, "Equal", mask, zero), zero, one);
    const sl_wire so_far = SL_NODE(g, "CumSum", kept, sl_draft_integer(g, 1));
    return SL_NODE(g, "Where", SL_NODE(g, "Equal", so_far, one), kept, zero);
}

static sl_wire sum_tokens(sl_draft *g, sl_wire x) {
    return sl_draft_with(g, SL_NODE(g, "ReduceSum", x, SL_LIST(g, 1)), "keepdims", 0);
}

static sl_wire divided(sl_draft *g, sl_wire x, sl_wire divisor, double least) {
    const sl_ov_term bounded =
        sl_ov_max(g, (sl_ov_term){SL_F32, divisor}, (sl_ov_term){SL_F32, sl_draft_real(g, least)});
    return SL_NODE(g, "Div", x, bounded.wire);
}

static void write_pool(const sl_ov_step *s) {
    const double least_weight = 1e-9, least_norm = 1e-12;
    sl_draft *g = s->g;
    const sl_wire weights = pooling_weights(s), zero = sl_draft_real(g, 0);
    const sl_wire shares = SL_NODE(g, "Where", SL_NODE(g, "Equal", weights, zero), zero,
                                   SL_NODE(g, "Mul", s->in[0].wire, weights));
    const sl_wire raw = divided(g, sum_tokens(g, shares), sum_tokens(g, weights), least_weight);
    s->out[SL_POOL_Y] = s->out[SL_POOL_RAW] = (sl_ov_term){s->in[0].dtype, raw};
    if (s->call->attr[SL_POOL_NORMALIZE].integer)
        s->out[SL_POOL_Y].wire =
            divided(g, raw, sl_ov_euclidean_norm(g, raw, SL_LIST(g, 1)), least_norm);
}

enum { MULTIPLIED = SL_OV_FLOATS | SL_TYPE(SL_I8) | SL_TYPE(SL_U8) };
static const char product_limits[] = "int8 and uint8 with at most 256 terms";

const sl_bridge sl_ov_layers[] = {
    {&sl_op_matmul, MULTIPLIED, 0, product_limits, product_declines, SL_OV_HOW(write_product)},
    {&sl_op_product, MULTIPLIED, 0, product_limits, product_declines, SL_OV_HOW(write_product)},
    {&sl_op_linear, SL_TYPE(SL_F32), .declines = sl_ov_declines, SL_OV_HOW(write_product)},
    {&sl_op_softmax, SL_OV_FLOATS, .declines = sl_ov_declines, SL_OV_HOW(write_softmax)},
    {&sl_op_layer_norm, SL_OV_FLOATS, .declines = sl_ov_declines, SL_OV_HOW(write_layer_norm)},
    {&sl_op_add_layer_norm, SL_TYPE(SL_F32), .declines = sl_ov_declines,
     SL_OV_HOW(write_add_layer_norm)},
    {&sl_op_attention, SL_TYPE(SL_F32), 0, "a constant width", attention_declines,
     SL_OV_HOW(write_attention)},
    {&sl_op_pool, SL_OV_FLOATS, .declines = sl_ov_declines, SL_OV_HOW(write_pool)},
    {0},
};
