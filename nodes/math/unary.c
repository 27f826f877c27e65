/* Functions of one number, and the two that take settings: clip and scale. */
#include <math.h>
#include <string.h>

#include "nodes/math/elementwise.h"
#include "nodes/math/ops.h"

bool sl_unary_f32(const sl_block *block) {
    block->kernels->unary[block->function](block->out, block->in[0], block->count);
    return true;
}

bool sl_unary_f64(const sl_block *block) {
    SL_MAP_ONE(block, double, double, sl_unary_real(block->function, a));
    return true;
}

static bool unary_i64(const sl_block *block) {
    switch (block->function) {
    case SL_UNARY_NEG: SL_MAP_ONE(block, uint64_t, uint64_t, -a); break;
    case SL_UNARY_RELU: SL_MAP_ONE(block, int64_t, int64_t, SL_MAX(a, 0)); break;
    case SL_UNARY_SIGN: SL_MAP_ONE(block, int64_t, int64_t, (a > 0) - (a < 0)); break;
    default: SL_MAP_ONE(block, uint64_t, int64_t, a < 0 ? -(uint64_t)a : (uint64_t)a); break;
    }
    return true;
}

static bool unary_symbolic(const sl_block *block) {
    sl_dim *y = block->out;
    const sl_dim *x = block->in[0];
    for (int64_t i = 0; i < block->count; i++) {
        sl_dim negated = sl_dim_sub(block->symbols, 0, x[i]);
        sl_dim least = block->function == SL_UNARY_ABS ? negated : 0;
        y[i] = block->function == SL_UNARY_NEG ? negated : sl_dim_max(block->symbols, x[i], least);
    }
    return true;
}

static const sl_port number_input[] = {{"x", SL_NUMBERS, SL_PORT_T}, {0}};

#define ON_NUMBERS(name, onnx, function, summary)                                                  \
    SL_ELEMENTWISE_OP(name, onnx, number_input, sl_same_output, NULL, summary, function,           \
                      sl_unary_f32, sl_unary_f64, unary_i64, .symbolic = unary_symbolic)
#define ON_FLOATS(name, onnx, function, summary)                                                   \
    SL_ELEMENTWISE_OP(name, onnx, sl_float_input, sl_same_output, NULL, summary, function,         \
                      sl_unary_f32, sl_unary_f64, .costly = true)

ON_NUMBERS(neg, "Neg", SL_UNARY_NEG, "-x.");
ON_NUMBERS(abs, "Abs", SL_UNARY_ABS, "The absolute value.");
ON_NUMBERS(relu, "Relu", SL_UNARY_RELU, "x, or 0 where x is negative.");
ON_FLOATS(sqrt, "Sqrt", SL_UNARY_SQRT, "The square root.");
ON_FLOATS(reciprocal, "Reciprocal", SL_UNARY_RECIPROCAL, "1 / x.");
ON_FLOATS(exp, "Exp", SL_UNARY_EXP, "e to the power x.");
ON_FLOATS(log, "Log", SL_UNARY_LOG, "The natural logarithm.");
ON_FLOATS(erf, "Erf", SL_UNARY_ERF, "The error function.");
ON_FLOATS(tanh, "Tanh", SL_UNARY_TANH, "The hyperbolic tangent.");
ON_FLOATS(sigmoid, "Sigmoid", SL_UNARY_SIGMOID, "1 / (1 + exp(-x)).");
ON_FLOATS(floor, "Floor", SL_UNARY_FLOOR, "x rounded down.");
ON_FLOATS(ceil, "Ceil", SL_UNARY_CEIL, "x rounded up.");
ON_FLOATS(round, "Round", SL_UNARY_ROUND, "The nearest whole number; halves go to the even one.");
ON_FLOATS(sin, "Sin", SL_UNARY_SIN, "The sine.");
ON_FLOATS(cos, "Cos", SL_UNARY_COS, "The cosine.");
ON_FLOATS(expm1, "Expm1", SL_UNARY_EXPM1, "exp(x) - 1, accurate for small x too.");
ON_FLOATS(log1p, "Log1p", SL_UNARY_LOG1P, "log(1 + x), accurate for small x too.");
ON_FLOATS(softplus, "Softplus", SL_UNARY_SOFTPLUS, "log(1 + exp(x)).");
ON_FLOATS(hard_swish, "HardSwish", SL_UNARY_HARD_SWISH,
          "x times (x + 3) / 6 held between 0 and 1.");

SL_ELEMENTWISE_OP(sign, "Sign", number_input, sl_same_output, NULL, "-1, 0 or 1, as the sign of x.",
                  SL_UNARY_SIGN, sl_unary_f32, sl_unary_f64, unary_i64);

/* The maximum with the lower bound, then the minimum with the upper, by those operators' kernels.
 */
static bool clip(const sl_block *block, sl_block_kernel *binary, size_t size) {
    sl_block step = *block;
    for (int bound = 1; bound <= 2; bound++) {
        step.in[1] = block->in[bound];
        if (!step.in[1]) continue;
        step.function = bound == 1 ? SL_BINARY_MAX : SL_BINARY_MIN;
        binary(&step);
        step.in[0] = step.out;
    }
    if (step.in[0] != step.out) memcpy(step.out, step.in[0], (size_t)step.count * size);
    return true;
}

static const sl_elementwise *extremes(void) { return sl_op_max.detail; }
static bool clip_f32(const sl_block *block) { return clip(block, extremes()->f32, sizeof(float)); }
static bool clip_f64(const sl_block *block) { return clip(block, extremes()->f64, sizeof(double)); }
static bool clip_i64(const sl_block *block) {
    return clip(block, extremes()->i64, sizeof(int64_t));
}

static const sl_port clip_inputs[] = {
    {"x", SL_NUMBERS, SL_PORT_T},
    {"min", SL_NUMBERS, SL_PORT_T | SL_PORT_OPTIONAL},
    {"max", SL_NUMBERS, SL_PORT_T | SL_PORT_OPTIONAL},
    {0},
};

SL_ELEMENTWISE_OP(clip, "Clip", clip_inputs, sl_same_output, NULL,
                  "x held between min and max; max wins where they cross.", 0, clip_f32, clip_f64,
                  clip_i64);

typedef struct {
    double before, factor, after;
} scaling;

static scaling scaling_of(const sl_attr attr[]) {
    double factor = attr[SL_SCALE_FACTOR].real, bias = attr[SL_SCALE_BIAS].real;
    return attr[SL_SCALE_BIAS_AFTER].integer ? (scaling){-0.0, factor, bias}
                                             : (scaling){bias, factor, -0.0};
}

static double scaled(double x, scaling by) { return (x + by.before) * by.factor + by.after; }

sl_affine sl_scale_terms(const sl_attr attr[]) {
    scaling by = scaling_of(attr);
    return (sl_affine){(float)by.before, (float)by.factor, (float)by.after};
}

static bool scale_f32(const sl_block *block) {
    block->kernels->affine(block->out, block->in[0], block->count, sl_scale_terms(block->attr));
    return true;
}

static bool scale_f64(const sl_block *block) {
    scaling by = scaling_of(block->attr);
    SL_MAP_ONE(block, double, double, scaled(a, by));
    return true;
}

static bool is_whole(double x) { return x == floor(x) && fabs(x) < 0x1p63; }
static int64_t truncated(double x) { return sl_load_integer(SL_F64, &x, 0); }

/* Whole settings keep the arithmetic exact, also past the 53 bits of a double. */
static bool scale_i64(const sl_block *block) {
    scaling by = scaling_of(block->attr);
    if (!is_whole(by.before) || !is_whole(by.factor) || !is_whole(by.after)) {
        SL_MAP_ONE(block, int64_t, int64_t, truncated(scaled((double)a, by)));
        return true;
    }
    uint64_t before = truncated(by.before), factor = truncated(by.factor);
    uint64_t after = truncated(by.after);
    SL_MAP_ONE(block, uint64_t, uint64_t, (a + before) * factor + after);
    return true;
}

static const sl_attribute scale_attributes[] = {
    {"factor", SL_ATTR_REAL, "What to multiply by.", {.real = 1}},
    {"bias", SL_ATTR_REAL, "What to add."},
    {"bias_after", SL_ATTR_BOOL, "Add after multiplying, instead of before.", {.integer = 1}},
    {0},
};

SL_ELEMENTWISE_OP(scale, NULL, number_input, sl_same_output, scale_attributes,
                  "x * factor + bias, or (x + bias) * factor; integers round towards zero.", 0,
                  scale_f32, scale_f64, scale_i64);
