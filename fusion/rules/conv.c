#include "fusion/rules/conv.h"

_Static_assert(SL_CONV_OPERANDS <= SL_COUNT_OF((sl_match){0}.value), "a match notes them all");

void sl_note_conv(sl_match *m, sl_node *conv) {
    m->node[0] = conv;
    for (int i = 0; i < SL_CONV_OPERANDS; i++) m->value[i] = sl_conv_operand(conv, i);
}

bool sl_take_conv(sl_match *m, const sl_value *value) {
    sl_node *node = value ? value->producer : NULL;
    if (!node || !sl_op_convolves(node->op) || value->tensor.rank == SL_UNKNOWN_RANK) return false;
    sl_note_conv(m, node);
    return sl_match_take(m, value, node->op) != NULL;
}

sl_node *sl_create_conv(sl_match *m) {
    sl_node *node = sl_match_create(m, &sl_op_fused_conv, NULL, m->value, SL_CONV_OPERANDS);
    for (int i = 0; node && i < sl_attribute_count(m->node[0]->op->attributes); i++)
        node->attr[i] = m->node[0]->attr[i];
    return node;
}

bool sl_norm_is_constant(const sl_node *norm) {
    for (int i = 1; i < SL_BATCH_NORM_OPERANDS; i++)
        if (!sl_value_constant(norm->in[i])) return false;
    return true;
}

sl_batch_norm_terms sl_norm_terms(const sl_node *norm, int64_t channel) {
    const sl_tensor *in[SL_BATCH_NORM_OPERANDS];
    for (int i = 0; i < SL_BATCH_NORM_OPERANDS; i++) in[i] = &norm->in[i]->tensor;
    return sl_batch_norm_channel(in, norm->attr, channel);
}
