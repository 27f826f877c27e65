/* x * 0.5 * (1 + erf(x / sqrt(2))), or with tanh(sqrt(2 / pi) * (x + 0.044715 x^3)) for the erf.
 * The three factors may stand in any order, and the argument may be any spelling of its polynomial.
 */
#include <math.h>

#include "fusion/match.h"
#include "nodes/math/ops.h"
#include "nodes/nn/ops.h"

enum { TERMS = 4, DEEPEST = 6 };
static const double cubic = 0.044715;

/* Coefficients in x, the constant one first. NaN there stands for anything else. */
typedef struct {
    double of[TERMS];
} polynomial;

static const polynomial unknown = {{NAN}};

static polynomial times(polynomial a, polynomial b) {
    polynomial product = {0};
    for (int i = 0; i < TERMS; i++) {
        for (int j = 0; j < TERMS; j++) {
            if (i + j < TERMS)
                product.of[i + j] += a.of[i] * b.of[j];
            else if (a.of[i] != 0 && b.of[j] != 0)
                return unknown;
        }
    }
    return product;
}

/* A scalar constant. A model that is stored in float16 has the formula's constants rounded. */
static bool is_number(const sl_value *value, double *out_number) {
    const double slope = sqrt(M_2_PI);
    const double meant[] = {M_SQRT2, M_SQRT1_2, slope, cubic, slope * cubic};
    if (!sl_value_scalar(value, out_number)) return false;
    for (size_t i = 0; i < SL_COUNT_OF(meant); i++)
        if (*out_number == sl_f16_to_f32(sl_f32_to_f16((float)meant[i]))) *out_number = meant[i];
    return true;
}

static polynomial take_polynomial(sl_match *m, const sl_value *value, const sl_value *x,
                                  int depth) {
    double number;
    if (value == x) return (polynomial){{0, 1}};
    if (is_number(value, &number)) return (polynomial){{number}};
    const sl_op *op = value->producer ? value->producer->op : NULL;
    const bool known = op == &sl_op_add || op == &sl_op_mul || op == &sl_op_div || op == &sl_op_pow;
    const sl_node *node = known && depth < DEEPEST ? sl_match_take(m, value, op) : NULL;
    if (!node) return unknown;
    polynomial a = take_polynomial(m, node->in[0], x, depth + 1);
    if (op == &sl_op_div || op == &sl_op_pow) {
        if (!is_number(node->in[1], &number)) return unknown;
        if (op == &sl_op_div) return times(a, (polynomial){{1 / number}});
        return number == 2 ? times(a, a) : number == 3 ? times(a, times(a, a)) : unknown;
    }
    const polynomial b = take_polynomial(m, node->in[1], x, depth + 1);
    if (op == &sl_op_mul) return times(a, b);
    for (int i = 0; i < TERMS; i++) a.of[i] += b.of[i];
    return a;
}

/* Whether the value is 1 + erf(...) or 1 + tanh(...) of x. m->real[0] is set to 1 for tanh. */
static bool take_step(sl_match *m, const sl_value *value, const sl_value *x) {
    const sl_value *term = sl_operand_beside(sl_match_take(m, value, &sl_op_add), 1);
    const sl_node *curve = sl_match_take(m, term, &sl_op_erf);
    if (!curve) curve = sl_match_take(m, term, &sl_op_tanh);
    if (!curve) return false;
    const double slope = sqrt(M_2_PI);
    const polynomial exact = {{0, M_SQRT1_2}}, approximate = {{0, slope, 0, slope * cubic}};
    m->real[0] = curve->op == &sl_op_tanh;
    const polynomial wanted = m->real[0] ? approximate : exact;
    const polynomial found = take_polynomial(m, curve->in[0], x, 0);
    for (int i = 0; i < TERMS; i++) /* to the digits that exporters write */
        if (!(fabs(found.of[i] - wanted.of[i]) <= 1e-6 * wanted.of[i])) return false;
    return true;
}

static bool pattern(sl_match *m) {
    const sl_node *inner = sl_match_take(m, m->first, &sl_op_mul);
    if (!inner) return false;
    sl_value *factors[] = {inner->in[0], inner->in[1], m->second};
    for (int step = 0, taken = m->count; step < 3; step++, m->count = taken) {
        sl_value *a = factors[(step + 1) % 3], *b = factors[(step + 2) % 3];
        m->value[0] = sl_value_near(b, 0.5) ? a : sl_value_near(a, 0.5) ? b : NULL;
        if (m->value[0] && take_step(m, factors[step], m->value[0])) return true;
    }
    return false;
}

static const char *guard(sl_match *m) {
    return sl_match_keeps_shape(m, m->value[0]) ? NULL : "its constants may add axes";
}

static sl_code rewrite(sl_match *m) {
    sl_node *node = sl_match_create(m, &sl_op_gelu, NULL, m->value, 1);
    if (node) node->attr[SL_GELU_APPROXIMATE].integer = (int64_t)m->real[0];
    return sl_match_replace(m, node);
}

const sl_rule sl_rule_gelu = {
    .name = "gelu",
    .roots = {&sl_op_mul},
    .pattern = pattern,
    .guard = guard,
    .rewrite = rewrite,
};
