/* Operators that give or take bools. */
#include <math.h>
#include <string.h>

#include "nodes/math/elementwise.h"
#include "nodes/math/ops.h"

/* A comparison is the set of orders for which it holds. */
enum { BELOW = 1, SAME = 2, ABOVE = 4 };

#define DEFINE_COMPARE(name, type)                                                                 \
    static bool name(const sl_block *block) {                                                      \
        switch (block->function) {                                                                 \
        case BELOW: SL_MAP_TWO(block, uint8_t, type, a < b); break;                                \
        case BELOW | SAME: SL_MAP_TWO(block, uint8_t, type, a <= b); break;                        \
        case ABOVE: SL_MAP_TWO(block, uint8_t, type, a > b); break;                                \
        case ABOVE | SAME: SL_MAP_TWO(block, uint8_t, type, a >= b); break;                        \
        default: SL_MAP_TWO(block, uint8_t, type, a == b); break;                                  \
        }                                                                                          \
        return true;                                                                               \
    }

DEFINE_COMPARE(compare_f32, float)
DEFINE_COMPARE(compare_f64, double)
DEFINE_COMPARE(compare_i64, int64_t)

static bool equal_texts(const sl_block *block) {
    SL_MAP_TWO(block, uint8_t, sl_string,
               a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0));
    return true;
}

/* The orders that a and b could be in. */
static int possible_orders(sl_symbols *symbols, sl_dim a, sl_dim b) {
    if (a == b) return SAME;
    if (sl_dim_differ(symbols, a, b)) return a < b ? BELOW : ABOVE;
    sl_dim gap = sl_dim_sub(symbols, a, b);
    int side = ABOVE;
    if (!sl_dim_never_negative(symbols, gap)) {
        gap = sl_dim_sub(symbols, b, a);
        side = BELOW;
    }
    if (!sl_dim_never_negative(symbols, gap)) return BELOW | SAME | ABOVE;
    return sl_dim_never_negative(symbols, sl_dim_sub(symbols, gap, 1)) ? side : side | SAME;
}

static bool compare_symbolic(const sl_block *block) {
    uint8_t *y = block->out;
    const sl_dim *a = block->in[0], *b = block->in[1];
    for (int64_t i = 0; i < block->count; i++) {
        int orders = possible_orders(block->symbols, a[i], b[i]);
        y[i] = (orders & block->function) != 0;
        if (y[i] && (orders & ~block->function)) return false;
    }
    return true;
}

#define COMPARISON(name, onnx, inputs, orders, summary)                                            \
    SL_ELEMENTWISE_OP(name, onnx, inputs, sl_bool_output, NULL, summary ", with broadcasting.",    \
                      orders, compare_f32, compare_f64, compare_i64, equal_texts,                  \
                      compare_symbolic)

static const sl_port any_pair[] = {
    {"a", SL_ANY_TYPE, SL_PORT_T}, {"b", SL_ANY_TYPE, SL_PORT_T}, {0}};

COMPARISON(equal, "Equal", any_pair, SAME, "a == b");
COMPARISON(less, "Less", sl_number_pair, BELOW, "a < b");
COMPARISON(less_or_equal, "LessOrEqual", sl_number_pair, BELOW | SAME, "a <= b");
COMPARISON(greater, "Greater", sl_number_pair, ABOVE, "a > b");
COMPARISON(greater_or_equal, "GreaterOrEqual", sl_number_pair, ABOVE | SAME, "a >= b");

enum { AND, OR, XOR, NOT };

static bool connect(const sl_block *block) {
    switch (block->function) {
    case AND: SL_MAP_TWO(block, uint8_t, uint8_t, (a & b)); break;
    case OR: SL_MAP_TWO(block, uint8_t, uint8_t, a | b); break;
    case XOR: SL_MAP_TWO(block, uint8_t, uint8_t, a ^ b); break;
    default: SL_MAP_ONE(block, uint8_t, uint8_t, !a); break;
    }
    return true;
}

#define CONNECTIVE(name, onnx, inputs, function, summary)                                          \
    SL_ELEMENTWISE_OP(name, onnx, inputs, sl_bool_output, NULL, summary, function,                 \
                      .as_stored = connect)

static const sl_port bool_input[] = {{"x", SL_TYPE(SL_BOOL), 0}, {0}};
static const sl_port bool_pair[] = {{"a", SL_TYPE(SL_BOOL), 0}, {"b", SL_TYPE(SL_BOOL), 0}, {0}};

CONNECTIVE(and, "And", bool_pair, AND, "Whether both are true, with broadcasting.");
CONNECTIVE(or, "Or", bool_pair, OR, "Whether either is true, with broadcasting.");
CONNECTIVE(xor, "Xor", bool_pair, XOR, "Whether just one is true, with broadcasting.");
CONNECTIVE(not, "Not", bool_input, NOT, "Whether x is false.");

enum { IS_NAN, IS_INF };
enum { DETECT_NEGATIVE, DETECT_POSITIVE };

/* An infinity that is not to be detected is compared with NaN, which nothing equals. */
#define DEFINE_CLASSIFY(name, type)                                                                \
    static bool name(const sl_block *block) {                                                      \
        if (block->function == IS_NAN) {                                                           \
            SL_MAP_ONE(block, uint8_t, type, a != a);                                              \
            return true;                                                                           \
        }                                                                                          \
        type low = block->attr[DETECT_NEGATIVE].integer ? -INFINITY : NAN;                         \
        type high = block->attr[DETECT_POSITIVE].integer ? INFINITY : NAN;                         \
        SL_MAP_ONE(block, uint8_t, type, (a == low) | (a == high));                                \
        return true;                                                                               \
    }

DEFINE_CLASSIFY(classify_f32, float)
DEFINE_CLASSIFY(classify_f64, double)

static const sl_attribute is_inf_attributes[] = {
    {"detect_negative", SL_ATTR_BOOL, "Whether -inf counts.", {.integer = 1}},
    {"detect_positive", SL_ATTR_BOOL, "Whether +inf counts.", {.integer = 1}},
    {0},
};

SL_ELEMENTWISE_OP(is_nan, "IsNaN", sl_float_input, sl_bool_output, NULL, "Whether x is NaN.",
                  IS_NAN, classify_f32, classify_f64);
SL_ELEMENTWISE_OP(is_inf, "IsInf", sl_float_input, sl_bool_output, is_inf_attributes,
                  "Whether x is infinite.", IS_INF, classify_f32, classify_f64);

/* Both sides are read first, so that the choice needs no branch. */
#define CHOOSE(block, type)                                                                        \
    for (int64_t i = 0, n = (block)->count; i < n; i++) {                                          \
        type one, other;                                                                           \
        memcpy(&one, yes + i * sizeof one, sizeof one);                                            \
        memcpy(&other, no + i * sizeof one, sizeof one);                                           \
        one = condition[i] ? one : other;                                                          \
        memcpy(y + i * sizeof one, &one, sizeof one);                                              \
    }

static bool choose(const sl_block *block) {
    const uint8_t *condition = block->in[0], *yes = block->in[1], *no = block->in[2];
    uint8_t *y = block->out;
    switch (block->element_size) {
    case 1: CHOOSE(block, uint8_t) break;
    case 2: CHOOSE(block, uint16_t) break;
    case 4: CHOOSE(block, uint32_t) break;
    case 8: CHOOSE(block, uint64_t) break;
    default: CHOOSE(block, sl_string) break;
    }
    return true;
}

static const sl_port where_inputs[] = {
    {"condition", SL_TYPE(SL_BOOL), 0},
    {"a", SL_ANY_TYPE, SL_PORT_T},
    {"b", SL_ANY_TYPE, SL_PORT_T},
    {0},
};

const sl_op sl_op_where = {
    .name = "where",
    .summary = "a where the condition is true and b elsewhere, with broadcasting.",
    .onnx = "Where",
    .inputs = where_inputs,
    .outputs = sl_same_output,
    .flags = SL_OP_MOVES,
    .run = sl_elementwise_run,
    SL_ELEMENTWISE(.as_stored = choose),
};
