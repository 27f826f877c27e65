/* Arithmetic on two or more operands. Integers wrap, so they are worked on as unsigned. */
#include <math.h>

#include "nodes/math/elementwise.h"
#include "nodes/math/ops.h"

static bool binary_f32(const sl_block *block) {
    block->kernels->binary[block->function](block->out, block->in[0], block->in[1], block->count,
                                            block->scalar);
    return true;
}

static bool binary_f64(const sl_block *block) {
    SL_MAP_TWO(block, double, double, sl_binary_real(block->function, a, b));
    return true;
}

static bool has_zero_divisor(const sl_block *block) {
    const int64_t *divisors = block->in[1];
    for (int64_t i = 0; i < block->count; i++)
        if (divisors[i] == 0) return true;
    return false;
}

static uint64_t quotient(int64_t a, int64_t b) {
    return b == -1 ? -(uint64_t)a : (uint64_t)(a / b);
}

/* A negative exponent gives 1 / base^-exponent, rounded towards zero. */
static uint64_t power(int64_t base, int64_t exponent, bool *defined) {
    if (exponent < 0 && base == 0) *defined = false;
    if (exponent < 0 && base != 1 && base != -1) return 0;
    uint64_t result = 1, square = (uint64_t)base;
    for (uint64_t bits = (uint64_t)exponent; bits; bits >>= 1, square *= square)
        if (bits & 1) result *= square;
    return result;
}

static bool binary_i64(const sl_block *block) {
    bool defined = true;
    switch (block->function) {
    case SL_BINARY_ADD: SL_MAP_TWO(block, uint64_t, uint64_t, a + b); break;
    case SL_BINARY_SUB: SL_MAP_TWO(block, uint64_t, uint64_t, a - b); break;
    case SL_BINARY_MUL: SL_MAP_TWO(block, uint64_t, uint64_t, (a * b)); break;
    case SL_BINARY_MIN: SL_MAP_TWO(block, int64_t, int64_t, SL_MIN(a, b)); break;
    case SL_BINARY_MAX: SL_MAP_TWO(block, int64_t, int64_t, SL_MAX(a, b)); break;
    case SL_BINARY_POW: SL_MAP_TWO(block, uint64_t, int64_t, power(a, b, &defined)); break;
    case SL_BINARY_PRELU: SL_MAP_TWO(block, uint64_t, uint64_t, (int64_t)a < 0 ? a * b : a); break;
    default:
        if (has_zero_divisor(block)) return false;
        SL_MAP_TWO(block, uint64_t, int64_t, quotient(a, b));
    }
    return defined;
}

static bool binary_symbolic(const sl_block *block) {
    static sl_dim (*const functions[SL_BINARY_END])(sl_symbols *, sl_dim, sl_dim) = {
        [SL_BINARY_ADD] = sl_dim_add, [SL_BINARY_SUB] = sl_dim_sub, [SL_BINARY_MUL] = sl_dim_mul,
        [SL_BINARY_DIV] = sl_dim_div, [SL_BINARY_MIN] = sl_dim_min, [SL_BINARY_MAX] = sl_dim_max,
    };
    if (!functions[block->function]) return false;
    if (block->function == SL_BINARY_DIV && has_zero_divisor(block)) return false;
    SL_MAP_TWO(block, sl_dim, sl_dim, functions[block->function](block->symbols, a, b));
    return true;
}

#define KERNELS(function)                                                                          \
    function, binary_f32, binary_f64, binary_i64, .symbolic = binary_symbolic, .takes_scalar = true
#define ARITHMETIC(name, onnx, inputs, function, summary)                                          \
    SL_ELEMENTWISE_OP(name, onnx, inputs, sl_same_output, NULL, summary, KERNELS(function))

static const sl_port pow_inputs[] = {{"a", SL_NUMBERS, SL_PORT_T}, {"b", SL_NUMBERS, 0}, {0}};
static const sl_port prelu_inputs[] = {
    {"x", SL_NUMBERS, SL_PORT_T}, {"slope", SL_NUMBERS, SL_PORT_T}, {0}};
static const sl_port many_numbers[] = {{"x", SL_NUMBERS, SL_PORT_T | SL_PORT_MANY}, {0}};
static const sl_port many_floats[] = {{"x", SL_FLOATS, SL_PORT_T | SL_PORT_MANY}, {0}};

ARITHMETIC(add, "Add", sl_number_pair, SL_BINARY_ADD, "a + b, with broadcasting.");
ARITHMETIC(sub, "Sub", sl_number_pair, SL_BINARY_SUB, "a - b, with broadcasting.");
ARITHMETIC(mul, "Mul", sl_number_pair, SL_BINARY_MUL, "a * b, with broadcasting.");
ARITHMETIC(div, "Div", sl_number_pair, SL_BINARY_DIV,
           "a / b, with broadcasting; integers round towards zero.");
ARITHMETIC(pow, "Pow", pow_inputs, SL_BINARY_POW, "a to the power b, in the type of a.");
ARITHMETIC(prelu, "PRelu", prelu_inputs, SL_BINARY_PRELU,
           "x, but x * slope where x is negative, with broadcasting.");
ARITHMETIC(min, "Min", many_numbers, SL_BINARY_MIN, "The smallest operand, element by element.");
ARITHMETIC(max, "Max", many_numbers, SL_BINARY_MAX, "The largest operand, element by element.");
ARITHMETIC(sum, "Sum", many_numbers, SL_BINARY_ADD, "The operands' sum, element by element.");

static sl_code mean_run(sl_call *call) {
    SL_TRY(sl_elementwise_run(call));
    double count = call->in_count;
    sl_tensor divisor = sl_tensor_shaped(SL_F64, 0, call->out[0]->shape);
    sl_tensor_attach(&divisor, &count);
    return sl_elementwise_apply(call, &sl_op_div, call->out[0], call->out[0], &divisor);
}

const sl_op sl_op_mean = {
    .name = "mean",
    .summary = "The operands' mean, element by element.",
    .onnx = "Mean",
    .inputs = many_floats,
    .outputs = sl_same_output,
    .run = mean_run,
    SL_ELEMENTWISE(KERNELS(SL_BINARY_ADD)),
};

enum { MOD_FMOD };

static double real_rest(double a, double b, const sl_attr attr[]) {
    double rest = fmod(a, b);
    if (attr[MOD_FMOD].integer) return rest;
    if (rest == 0) return copysign(0, b);
    return (rest < 0) != (b < 0) ? rest + b : rest;
}

static int64_t integer_rest(int64_t a, int64_t b, const sl_attr attr[]) {
    int64_t rest = b == -1 ? 0 : a % b;
    return !attr[MOD_FMOD].integer && rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static sl_dim symbolic_rest(const sl_block *block, sl_dim a, sl_dim b, bool *sure) {
    sl_symbols *symbols = block->symbols;
    if (sl_dim_known(symbols, a) && sl_dim_known(symbols, b))
        return integer_rest(a, b, block->attr);
    if (sl_dim_divides(symbols, b, a)) return 0;
    /* The two conventions differ only where a sign is negative. */
    *sure = *sure && sl_dim_never_negative(symbols, a) && sl_dim_never_negative(symbols, b);
    return sl_dim_sub(symbols, a, sl_dim_mul(symbols, sl_dim_div(symbols, a, b), b));
}

static bool mod_f32(const sl_block *block) {
    SL_MAP_TWO(block, float, float, real_rest(a, b, block->attr));
    return true;
}

static bool mod_f64(const sl_block *block) {
    SL_MAP_TWO(block, double, double, real_rest(a, b, block->attr));
    return true;
}

static bool mod_i64(const sl_block *block) {
    if (has_zero_divisor(block)) return false;
    SL_MAP_TWO(block, int64_t, int64_t, integer_rest(a, b, block->attr));
    return true;
}

static bool mod_symbolic(const sl_block *block) {
    bool sure = !has_zero_divisor(block);
    if (sure) SL_MAP_TWO(block, sl_dim, sl_dim, symbolic_rest(block, a, b, &sure));
    return sure;
}

static const sl_attribute mod_attributes[] = {
    {"fmod", SL_ATTR_BOOL, "Give the remainder the sign of a, as C does, instead of that of b."},
    {0},
};

SL_ELEMENTWISE_OP(mod, "Mod", sl_number_pair, sl_same_output, mod_attributes,
                  "The remainder of a / b, with broadcasting.", 0, mod_f32, mod_f64, mod_i64,
                  .symbolic = mod_symbolic, .costly = true);
