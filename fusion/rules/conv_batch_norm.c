/* A batch norm after a convolution, or the same spelt as arithmetic with a constant for each
 * filter. It joins the scale and the bias, so the weights stay as they are. */
#include <math.h>

#include "fusion/rules/conv.h"
#include "nodes/math/ops.h"

static bool is_norm(const sl_match *m) { return m->root->op == &sl_op_batch_normalization; }

static bool pattern(sl_match *m) {
    if (is_norm(m) && !sl_norm_is_constant(m->root)) return false;
    return sl_value_constant(m->second) && sl_take_conv(m, m->first) &&
           !sl_conv_attr(m->node[0], SL_CONV_CHANNELS_LAST).integer &&
           !sl_conv_attr(m->node[0], SL_CONV_TAIL).count &&
           sl_value_constant(m->value[SL_CONV_WEIGHTS]) &&
           sl_tensor_count(&m->value[SL_CONV_WEIGHTS]->tensor) > 0;
}

static int64_t filter_count(const sl_match *m) { return m->first->tensor.shape[1]; }

static sl_batch_norm_terms terms_of(const sl_match *m, int64_t filter) {
    const sl_node *root = m->root;
    if (is_norm(m)) return sl_norm_terms(root, filter);
    const sl_tensor *constant = &m->second->tensor;
    const double number = sl_tensor_real(constant, sl_tensor_count(constant) > 1 ? filter : 0);
    if (root->op == &sl_op_add) return (sl_batch_norm_terms){0, 1, number};
    if (root->op == &sl_op_sub) return (sl_batch_norm_terms){number, 1, 0};
    return (sl_batch_norm_terms){0, root->op == &sl_op_mul ? number : 1 / number, 0};
}

/* What SL_CONV_SCALE or SL_CONV_BIAS becomes. */
static float folded(const sl_match *m, int input, int64_t filter) {
    const sl_batch_norm_terms terms = terms_of(m, filter);
    const bool scale = input == SL_CONV_SCALE;
    const double old = m->value[input] ? sl_tensor_real(&m->value[input]->tensor, filter) : scale;
    return (float)(scale ? old * terms.factor : (old - terms.mean) * terms.factor + terms.bias);
}

static bool is_per_filter(const sl_match *m) {
    const sl_tensor *constant = &m->second->tensor;
    const int axis = constant->rank - m->first->tensor.rank + 1;
    const int64_t count = sl_tensor_count(constant);
    return sl_match_keeps_shape(m, m->first) &&
           (count == 1 ||
            (count == filter_count(m) && axis >= 0 && constant->shape[axis] == count));
}

static const char *guard(sl_match *m) {
    if (m->node[0]->attr[SL_CONV_ACTIVATION].integer) return "an activation comes in between";
    if (m->value[SL_CONV_BIAS] && !sl_value_constant(m->value[SL_CONV_BIAS]))
        return "the bias is not a constant";
    if (!is_norm(m) && !is_per_filter(m)) return "the constant does not have one number per filter";
    for (int64_t f = 0; f < filter_count(m); f++)
        if (!isfinite(folded(m, SL_CONV_SCALE, f)) || !isfinite(folded(m, SL_CONV_BIAS, f)))
            return "a number is beyond float32's range";
    return NULL;
}

static sl_code fold(sl_match *m, int input) {
    sl_tensor row = sl_tensor_shaped(SL_F32, 1, (sl_dim[]){filter_count(m)});
    SL_TRY(sl_tensor_allocate(&row, m->st));
    for (int64_t f = 0; f < row.shape[0]; f++) ((float *)row.data)[f] = folded(m, input, f);
    m->value[input] = sl_graph_constant(m->graph, m->root->name, &row);
    sl_tensor_release(&row);
    return m->value[input] ? SL_OK : sl_no_memory(m->st);
}

static sl_code rewrite(sl_match *m) {
    SL_TRY(fold(m, SL_CONV_SCALE));
    SL_TRY(fold(m, SL_CONV_BIAS));
    return sl_match_replace(m, sl_create_conv(m));
}

const sl_rule sl_rule_conv_batch_norm = {
    .name = "conv+batch_norm",
    .roots = {&sl_op_batch_normalization, &sl_op_add, &sl_op_sub, &sl_op_mul, &sl_op_div},
    .pattern = pattern,
    .guard = guard,
    .rewrite = rewrite,
};
