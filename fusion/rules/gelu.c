/* x * 0.5 * (1 + erf(x / sqrt(2))), with its three factors in any order. */
#include <math.h>

#include "fusion/match.h"
#include "nodes/math/ops.h"
#include "nodes/nn/ops.h"

/* x, where the value is 1 + erf(x / sqrt(2)); or NULL. */
static sl_value *take_step(sl_match *m, const sl_value *value) {
    const sl_value *term = sl_operand_beside(sl_match_take(m, value, &sl_op_add), 1);
    const sl_node *erf = sl_match_take(m, term, &sl_op_erf);
    if (!erf) return NULL;
    const sl_node *div = sl_match_take(m, erf->in[0], &sl_op_div);
    if (div) return sl_value_near(div->in[1], M_SQRT2) ? div->in[0] : NULL;
    return sl_operand_beside(sl_match_take(m, erf->in[0], &sl_op_mul), M_SQRT1_2);
}

static bool pattern(sl_match *m) {
    const sl_node *inner = sl_match_take(m, m->first, &sl_op_mul);
    if (!inner) return false;
    sl_value *factors[] = {inner->in[0], inner->in[1], m->second};
    for (int step = 0, taken = m->count; step < 3; step++, m->count = taken) {
        sl_value *x = m->value[0] = take_step(m, factors[step]);
        const sl_value *a = factors[(step + 1) % 3], *b = factors[(step + 2) % 3];
        if (x && ((a == x && sl_value_near(b, 0.5)) || (b == x && sl_value_near(a, 0.5))))
            return true;
    }
    return false;
}

static const char *guard(sl_match *m) {
    return sl_match_keeps_shape(m, m->value[0]) ? NULL : "its constants may add axes";
}

static sl_code rewrite(sl_match *m) {
    return sl_match_replace(m, sl_match_create(m, &sl_op_gelu, NULL, m->value, 1));
}

const sl_rule sl_rule_gelu = {
    .name = "gelu",
    .roots = {&sl_op_mul},
    .pattern = pattern,
    .guard = guard,
    .rewrite = rewrite,
};
