/* A tensor of the same shape added to a convolution that has its channels last. */
#include "fusion/rules/conv.h"
#include "nodes/math/ops.h"

static bool pattern(sl_match *m) {
    return m->first != m->second && !sl_value_constant(m->second) && sl_take_conv(m, m->first) &&
           sl_conv_attr(m->node[0], SL_CONV_CHANNELS_LAST).integer && !m->value[SL_CONV_RESIDUAL] &&
           !sl_conv_attr(m->node[0], SL_CONV_TAIL).count;
}

static const char *guard(sl_match *m) {
    const bool same =
        sl_value_is_plain(m->second) && sl_tensor_same_shape(&m->first->tensor, &m->second->tensor);
    return same ? NULL : "the sum may broadcast";
}

static sl_code rewrite(sl_match *m) {
    m->value[SL_CONV_RESIDUAL] = m->second;
    return sl_match_replace(m, sl_create_conv(m));
}

const sl_rule sl_rule_conv_residual = {
    .name = "conv+residual",
    .roots = {&sl_op_add},
    .pattern = pattern,
    .guard = guard,
    .rewrite = rewrite,
};
