/* The element-wise operators, casts, and chains of them. */
#include "nodes/math/elementwise.h"

#include <math.h>

#include "devices/openvino/bridge.h"
#include "nodes/math/chain.h"
#include "nodes/math/ops.h"
#include "nodes/nn/encoder.h"
#include "nodes/nn/ops.h"

/* Defines an sl_ov_formula. */
#define UNUSED __attribute__((unused))
#define FORMULA(name)                                                                              \
    static sl_ov_term name(sl_draft *g, const sl_ov_how *how UNUSED, const sl_attr attr[] UNUSED,  \
                           const sl_ov_term in[], int count UNUSED)

static sl_ov_term truth(sl_wire wire) { return (sl_ov_term){SL_BOOL, wire}; }
static sl_ov_term real(sl_draft *g, double value) {
    return (sl_ov_term){SL_F32, sl_draft_real(g, value)};
}

static sl_wire zero_below(sl_draft *g, sl_wire x, double bound, sl_wire y) {
    return SL_NODE(g, "Where", SL_NODE(g, "Less", x, sl_draft_real(g, bound)), sl_draft_real(g, 0),
                   y);
}

/* OpenVINO's Relu and Exp lose a NaN, and its Gelu makes one of an infinity. */
sl_wire sl_ov_unary(sl_draft *g, int function, sl_wire x) {
    static const char *const names[SL_UNARY_END] = {
        [SL_UNARY_ABS] = "Abs",   [SL_UNARY_SQRT] = "Sqrt",   [SL_UNARY_RECIPROCAL] = "Reciprocal",
        [SL_UNARY_EXP] = "Exp",   [SL_UNARY_LOG] = "Log",     [SL_UNARY_ERF] = "Erf",
        [SL_UNARY_TANH] = "Tanh", [SL_UNARY_FLOOR] = "Floor", [SL_UNARY_SIGMOID] = "Sigmoid",
        [SL_UNARY_CEIL] = "Ceil", [SL_UNARY_GELU] = "Gelu",   [SL_UNARY_GELU_TANH] = "Gelu",
    };
    const double gelu_straightens = 16;
    if (function == SL_UNARY_NEG) return sl_ov_mul(g, (sl_ov_term){SL_F32, x}, real(g, -1)).wire;
    if (function == SL_UNARY_RELU) return zero_below(g, x, 0, x);
    const sl_wire y = SL_NODE(g, names[function], x);
    if (function == SL_UNARY_EXP) return SL_NODE(g, "Where", SL_NODE(g, "IsNaN", x), x, y);
    if (function == SL_UNARY_GELU_TANH) sl_draft_with_text(g, y, "approximate", "tanh");
    if (function < SL_UNARY_GELU) return y;
    const sl_wire large = SL_NODE(g, "Less", sl_draft_real(g, gelu_straightens), x);
    return zero_below(g, x, -gelu_straightens, SL_NODE(g, "Where", large, x, y));
}

FORMULA(unary) {
    const sl_ov_term x = in[0];
    if (sl_ov_is_float(x)) return (sl_ov_term){x.dtype, sl_ov_unary(g, how->function, x.wire)};
    const sl_ov_term zero = sl_ov_number(g, x.dtype, 0), negated = sl_ov_sub(g, zero, x);
    if (how->function == SL_UNARY_NEG) return negated;
    return sl_ov_where(g, sl_ov_less(g, x, zero), how->function == SL_UNARY_ABS ? negated : zero,
                       x);
}

FORMULA(gelu) {
    const int function = attr[SL_GELU_APPROXIMATE].integer ? SL_UNARY_GELU_TANH : SL_UNARY_GELU;
    return (sl_ov_term){in[0].dtype, sl_ov_unary(g, function, in[0].wire)};
}

static sl_ov_term power(sl_draft *g, sl_ov_term a, sl_ov_term b) {
    return (sl_ov_term){a.dtype, SL_NODE(g, "Pow", a.wire, sl_ov_cast(g, b, SL_F32).wire)};
}

static sl_ov_binary *const binaries[SL_BINARY_END] = {
    [SL_BINARY_ADD] = sl_ov_add, [SL_BINARY_SUB] = sl_ov_sub, [SL_BINARY_MUL] = sl_ov_mul,
    [SL_BINARY_DIV] = sl_ov_div, [SL_BINARY_MIN] = sl_ov_min, [SL_BINARY_MAX] = sl_ov_max,
    [SL_BINARY_POW] = power,
};

FORMULA(fold) {
    sl_ov_term y = in[0];
    for (int i = 1; i < count; i++) y = binaries[how->function](g, y, in[i]);
    return y;
}

FORMULA(mean) { return sl_ov_div(g, fold(g, how, attr, in, count), real(g, count)); }

FORMULA(rest) {
    const sl_ov_term a = in[0], b = in[1], zero = sl_ov_number(g, a.dtype, 0);
    const sl_ov_term y = sl_ov_sub(g, a, sl_ov_mul(g, sl_ov_div(g, a, b), b));
    if (attr[0].integer) return y;
    const sl_wire opposed = SL_NODE(g, "Less", SL_NODE(g, "Mul", y.wire, b.wire), zero.wire);
    return sl_ov_where(g, opposed, sl_ov_add(g, y, b), y);
}

static sl_code check_divisor(const sl_call *call) {
    if (!sl_dtype_in(call->in[1]->dtype, SL_INTEGERS)) return SL_OK;
    for (int64_t i = sl_tensor_count(call->in[1]); i-- > 0;)
        if (sl_tensor_integer(call->in[1], i) == 0)
            return sl_fail(call->st, SL_INVALID_INPUT, "integer division by zero");
    return SL_OK;
}

FORMULA(clip) {
    sl_ov_term y = in[0];
    if (count > 1 && in[1].dtype != SL_NONE) y = sl_ov_max(g, y, in[1]);
    return count > 2 && in[2].dtype != SL_NONE ? sl_ov_min(g, y, in[2]) : y;
}

static sl_ov_term shifted(sl_draft *g, sl_ov_term x, float by) {
    return by == 0 && signbit(by) ? x : sl_ov_add(g, x, real(g, by));
}

static sl_ov_term affine(sl_draft *g, sl_ov_term x, sl_affine by) {
    return shifted(g, sl_ov_mul(g, shifted(g, x, by.before), real(g, by.factor)), by.after);
}

static bool is_whole(double x) { return x == floor(x) && fabs(x) < 0x1p63; }

static bool scales_wholly(const sl_attr attr[]) {
    return is_whole(attr[SL_SCALE_FACTOR].real) && is_whole(attr[SL_SCALE_BIAS].real);
}

/* The CPU scales by a fraction in float64, so it lists the result for each value of the type. */
static sl_ov_term scale_by_table(sl_draft *g, const sl_attr attr[], sl_ov_term x) {
    const size_t size = sl_dtype_size(x.dtype);
    const int64_t count = INT64_C(1) << 8 * size;
    sl_tensor all = sl_tensor_shaped(x.dtype, 1, &count), table = all;
    sl_tensor_attach(&all, sl_draft_alloc(g, (size_t)count, size));
    sl_tensor_attach(&table, sl_draft_alloc(g, (size_t)count, size));
    if (!all.data || !table.data) return x;
    for (int64_t i = 0; i < count; i++) sl_store_integer(x.dtype, all.data, i, i);
    sl_status st;
    const sl_call call = {.attr = attr, .st = &st, .threads = 1};
    g->failed |= sl_elementwise_apply(&call, &sl_op_scale, &table, &all, NULL) != SL_OK;
    /* A negative number counts from the end, which is where its bits put it. */
    return (sl_ov_term){x.dtype,
                        SL_NODE(g, "Gather", sl_ov_constant(g, &table, false).wire, x.wire)};
}

FORMULA(scale) {
    const sl_ov_term x = in[0];
    if (sl_ov_is_float(x)) return affine(g, x, sl_scale_terms(attr));
    if (!scales_wholly(attr)) return scale_by_table(g, attr, x);
    const uint64_t factor = (uint64_t)(int64_t)attr[SL_SCALE_FACTOR].real;
    uint64_t bias = (uint64_t)(int64_t)attr[SL_SCALE_BIAS].real;
    if (!attr[SL_SCALE_BIAS_AFTER].integer) bias *= factor;
    return sl_ov_add(g, sl_ov_mul(g, x, sl_ov_number(g, x.dtype, (int64_t)factor)),
                     sl_ov_number(g, x.dtype, (int64_t)bias));
}

enum { SWAPPED = 1, OR_EQUAL = 2 };

FORMULA(compare) {
    const sl_ov_term a = in[how->function & SWAPPED], b = in[!(how->function & SWAPPED)];
    if (!(how->function & OR_EQUAL)) return truth(sl_ov_less(g, a, b));
    if (a.dtype != SL_I64) return truth(SL_NODE(g, "LessOrEqual", a.wire, b.wire));
    return truth(SL_NODE(g, "Not", sl_ov_less(g, b, a)));
}

FORMULA(equal) { return truth(sl_ov_equal(g, in[0], in[1])); }
FORMULA(where) { return sl_ov_where(g, in[0].wire, in[1], in[2]); }

/* `detail` names the ONNX operator. */
FORMULA(logic) {
    return truth(
        sl_draft_node(g, how->detail, (sl_wire[]){in[0].wire, in[count - 1].wire}, count, 1));
}

FORMULA(is_inf) {
    const sl_wire y =
        sl_draft_with(g, SL_NODE(g, "IsInf", in[0].wire), "detect_negative", attr[0].integer);
    return truth(sl_draft_with(g, y, "detect_positive", attr[1].integer));
}

FORMULA(key_bias) {
    const sl_ov_term mask = sl_ov_cast(g, in[0], SL_F32);
    const sl_ov_term zero = real(g, 0), one = real(g, 1),
                     fill = real(g, attr[SL_KEY_BIAS_FILL].real);
    switch (attr[SL_KEY_BIAS_FORM].integer) {
    case SL_MASK_LINEAR: return sl_ov_mul(g, sl_ov_sub(g, one, mask), fill);
    case SL_MASK_ONLY_ONE: return sl_ov_where(g, sl_ov_equal(g, mask, one), zero, fill);
    default: return sl_ov_where(g, sl_ov_equal(g, mask, zero), fill, zero);
    }
}

static void write_formula(const sl_ov_step *s) {
    const sl_call *call = s->call;
    const sl_ov_how *how = s->how;
    s->out[0] = how->formula(s->g, how, call->attr, s->in, call->in_count);
}

static void write_cast(const sl_ov_step *s) {
    s->out[0] = sl_ov_cast(s->g, s->in[0], s->call->out[0]->dtype);
}

/* b is absent unless the step is binary and has no number of its own. */
static sl_ov_term apply_step(sl_draft *g, const sl_step *step, sl_ov_term a, sl_ov_term b) {
    const float *numbers = step->numbers;
    switch (step->kind) {
    case SL_STEP_UNARY: return (sl_ov_term){SL_F32, sl_ov_unary(g, step->function, a.wire)};
    case SL_STEP_AFFINE: return affine(g, a, (sl_affine){numbers[0], numbers[1], numbers[2]});
    case SL_STEP_CLIP:
        return sl_ov_min(g, sl_ov_max(g, a, real(g, numbers[0])), real(g, numbers[1]));
    case SL_STEP_BINARY:
        if (b.dtype != SL_NONE) return binaries[step->function](g, a, b);
        b = real(g, numbers[0]);
        return step->scalar == SL_SCALAR_A ? binaries[step->function](g, b, a)
                                           : binaries[step->function](g, a, b);
    default: return a;
    }
}

static void write_chain(const sl_ov_step *s) {
    const sl_call *call = s->call;
    sl_ov_term values[SL_CHAIN_VALUES] = {0};
    for (int k = 0; k < call->in_count; k++)
        values[k] =
            sl_ov_transpose(s->g, s->in[k], sl_chain_perms(call->attr)[k].axes, call->in[k]->rank);
    int length;
    const sl_instruction *program = sl_chain_program(call->attr, &length);
    for (int i = 0; i < length; i++) {
        const sl_ov_term b = program[i].b == SL_CHAIN_NONE ? (sl_ov_term){0} : values[program[i].b];
        s->out[0] = apply_step(s->g, &program[i].step, values[program[i].a], b);
        values[SL_CHAIN_OPERANDS + i] = s->out[0];
    }
}

const char *sl_ov_formula_declines(const sl_op *op, const sl_attr attr[], sl_dtype dtype) {
    if (op != &sl_op_scale || !sl_dtype_in(dtype, SL_INDICES) || scales_wholly(attr)) return NULL;
    return "the device would scale its integers by a fraction in float32";
}

static const char *scale_declines(const sl_device *device, const sl_node *node) {
    const char *reason = sl_ov_formula_declines(node->op, node->attr, node->in[0]->tensor.dtype);
    return reason ? reason : sl_ov_declines(device, node);
}

static const char *chain_declines(const sl_device *device, const sl_node *node) {
    const bool known =
        sl_chain_keeps_to(node->attr, SL_STEP_CLIP, SL_UNARY_GELU_TANH, SL_BINARY_POW);
    return known ? sl_ov_declines(device, node) : "the device lacks one of its operators";
}

#define BRIDGE(name, types, ...)                                                                   \
    { &sl_op_##name, types, .declines = sl_ov_declines, SL_OV_HOW(__VA_ARGS__) }
#define BY(name, types, formula_, ...)                                                             \
    BRIDGE(name, types, write_formula, .formula = formula_, __VA_ARGS__)
#define UNARY(name, types, which) BY(name, types, unary, .function = SL_UNARY_##which)
#define FOLD(name, types, which) BY(name, types, fold, .function = SL_BINARY_##which)

const sl_bridge sl_ov_elementwise[] = {
    FOLD(add, SL_OV_NUMBERS, ADD),
    FOLD(sub, SL_OV_NUMBERS, SUB),
    FOLD(mul, SL_OV_NUMBERS, MUL),
    FOLD(min, SL_OV_NUMBERS, MIN),
    FOLD(max, SL_OV_NUMBERS, MAX),
    FOLD(sum, SL_OV_NUMBERS, ADD),
    FOLD(pow, SL_OV_FLOATS, POW),
    BY(div, SL_OV_FLOATS | SL_OV_NARROW, fold, .function = SL_BINARY_DIV, .check = check_divisor),
    BY(mod, SL_OV_NARROW, rest, .check = check_divisor),
    BY(mean, SL_OV_FLOATS, mean, .function = SL_BINARY_ADD),
    UNARY(neg, SL_OV_NUMBERS, NEG),
    UNARY(abs, SL_OV_NUMBERS, ABS),
    UNARY(relu, SL_OV_NUMBERS, RELU),
    UNARY(sqrt, SL_OV_FLOATS, SQRT),
    UNARY(reciprocal, SL_OV_FLOATS, RECIPROCAL),
    UNARY(exp, SL_OV_FLOATS, EXP),
    UNARY(log, SL_OV_FLOATS, LOG),
    UNARY(erf, SL_OV_FLOATS, ERF),
    UNARY(tanh, SL_OV_FLOATS, TANH),
    UNARY(sigmoid, SL_OV_FLOATS, SIGMOID),
    UNARY(floor, SL_OV_FLOATS, FLOOR),
    UNARY(ceil, SL_OV_FLOATS, CEIL),
    BY(gelu, SL_OV_FLOATS, gelu, ),
    BY(clip, SL_OV_NUMBERS, clip, ),
    {&sl_op_scale, SL_OV_NUMBERS, 0, "int32 and int64 by whole numbers", scale_declines,
     SL_OV_HOW(write_formula, .formula = scale)},
    BY(equal, SL_OV_TYPES, equal, ),
    BY(less, SL_OV_NUMBERS, compare, ),
    BY(less_or_equal, SL_OV_NUMBERS, compare, .function = OR_EQUAL),
    BY(greater, SL_OV_NUMBERS, compare, .function = SWAPPED),
    BY(greater_or_equal, SL_OV_NUMBERS, compare, .function = SWAPPED | OR_EQUAL),
    BY(and, SL_TYPE(SL_BOOL), logic, .detail = "And"),
    BY(or, SL_TYPE(SL_BOOL), logic, .detail = "Or"),
    BY(xor, SL_TYPE(SL_BOOL), logic, .detail = "Xor"),
    BY(not, SL_TYPE(SL_BOOL), logic, .detail = "Not"),
    BY(is_nan, SL_OV_FLOATS, logic, .detail = "IsNaN"),
    BY(is_inf, SL_OV_FLOATS, is_inf, ),
    BY(where, SL_OV_TYPES, where, ),
    BY(key_bias, SL_OV_TYPES, key_bias, ),
    BRIDGE(cast, SL_OV_TYPES, write_cast),
    BRIDGE(cast_like, SL_OV_TYPES, write_cast),
    {&sl_op_elementwise, SL_TYPE(SL_F32), 0, "of operators that have bridges", chain_declines,
     SL_OV_HOW(write_chain)},
    {0},
};
