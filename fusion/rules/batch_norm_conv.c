/* A batch norm inside a network that no convolution could take, as before DenseNet's layers. As a
 * convolution of one tap for each channel, it takes what follows it and works in any layout. */
#include <math.h>

#include "fusion/rules/conv.h"

/* A convolution refuses an empty image, which a batch norm accepts. */
static bool has_pixels(const sl_match *m) {
    const sl_tensor *x = &m->first->tensor;
    const sl_dim pixels = sl_dim_product(m->graph->symbols, x->shape + 1, x->rank - 2);
    return sl_dim_known(m->graph->symbols, pixels) && pixels > 0;
}

static bool pattern(sl_match *m) {
    if (!sl_norm_is_constant(m->root)) return false;
    const sl_tensor *x = &m->first->tensor;
    return x->dtype == SL_F32 && x->rank <= 2 + SL_SLIDING_AXES &&
           sl_tensor_count(&m->second->tensor) > 0 && has_pixels(m);
}

/* What SL_CONV_WEIGHTS or SL_CONV_BIAS holds. */
static float number_of(const sl_match *m, int input, int64_t channel) {
    const sl_batch_norm_terms t = sl_norm_terms(m->root, channel);
    return (float)(input == SL_CONV_WEIGHTS ? t.factor : t.bias - t.mean * t.factor);
}

static const char *guard(sl_match *m) {
    for (int64_t c = 0; c < m->second->tensor.shape[0]; c++)
        if (!isfinite(number_of(m, SL_CONV_WEIGHTS, c)) || !isfinite(number_of(m, SL_CONV_BIAS, c)))
            return "a number is beyond float32's range";
    return NULL;
}

static sl_code make_operand(sl_match *m, int input, int rank) {
    const sl_dim shape[] = {m->second->tensor.shape[0], 1, 1, 1, 1};
    sl_tensor numbers = sl_tensor_shaped(SL_F32, rank, shape);
    SL_TRY(sl_tensor_allocate(&numbers, m->st));
    for (int64_t c = 0; c < shape[0]; c++) ((float *)numbers.data)[c] = number_of(m, input, c);
    m->value[input] = sl_graph_constant(m->graph, m->root->name, &numbers);
    sl_tensor_release(&numbers);
    return m->value[input] ? SL_OK : sl_no_memory(m->st);
}

static sl_code rewrite(sl_match *m) {
    m->value[SL_CONV_X] = m->first;
    SL_TRY(make_operand(m, SL_CONV_WEIGHTS, m->first->tensor.rank));
    SL_TRY(make_operand(m, SL_CONV_BIAS, 1));
    sl_node *node = sl_match_create(m, &sl_op_fused_conv, NULL, m->value, SL_CONV_OPERANDS);
    if (node) {
        sl_node_attr(node, "groups")->integer = m->second->tensor.shape[0];
        sl_node_attr(node, "channels_last")->integer = true;
    }
    return sl_match_replace(m, node);
}

const sl_rule sl_rule_batch_norm_conv = {
    .name = "batch_norm_as_conv",
    .roots = {&sl_op_batch_normalization_last},
    .pattern = pattern,
    .guard = guard,
    .rewrite = rewrite,
};
