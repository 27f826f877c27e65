/* The three products that make Q, K and V of one value become one, three times as wide. */
#include "fusion/rules/product.h"
#include "nodes/nn/encoder.h"

enum { PARTS = 3 };

static bool pattern(sl_match *m) {
    for (int part = PARTS - 1; part >= 0; part--) { /* each lands in m->node[0] */
        if (!m->root->in[part] || !sl_take_product(m, m->root->in[part])) return false;
        m->node[part] = m->node[0];
    }
    return m->node[0]->in[0] == m->node[1]->in[0] && m->node[0]->in[0] == m->node[2]->in[0];
}

static sl_value *operand(const sl_node *product, int port) {
    return port < product->in_count ? product->in[port] : NULL;
}

static const sl_attr *setting(const sl_node *product, int attribute) {
    bool has = attribute < sl_attribute_count(product->op->attributes);
    return has ? &product->attr[attribute] : &sl_op_linear.attributes[attribute].preset;
}

/* The axis of the weights that is summed over. */
static int depth_axis(const sl_node *product) {
    const sl_attr *perm = setting(product, SL_LINEAR_PERM_B);
    return perm->count == 2 && perm->integers[0] % 2 != 0;
}

static const char *guard(sl_match *m) {
    for (int part = 0; part < PARTS; part++) {
        const sl_node *product = m->node[part];
        const sl_value *bias = operand(product, SL_LINEAR_BIAS);
        if (!sl_value_is_weight(product->in[SL_LINEAR_WEIGHT]) ||
            (bias && !sl_value_constant(bias)) || operand(product, SL_LINEAR_RESIDUAL) ||
            operand(product, SL_LINEAR_SCALE) || setting(product, SL_LINEAR_ACTIVATION)->integer ||
            setting(product, SL_LINEAR_FLATTEN)->integer ||
            setting(product, SL_LINEAR_PERM_A)->count)
            return "one of the products does more than apply constant weights and a bias";
    }
    return NULL;
}

static void copy_part(const sl_node *product, const sl_tensor *weights, const sl_tensor *bias,
                      int part) {
    const sl_tensor *from = &product->in[SL_LINEAR_WEIGHT]->tensor;
    const sl_value *own_bias = operand(product, SL_LINEAR_BIAS);
    const int down = depth_axis(product);
    const float alpha = (float)setting(product, SL_LINEAR_ALPHA)->real, *source = from->data;
    const int64_t width = weights->shape[1] / PARTS, row_step = from->strides[down],
                  step = from->strides[!down];
    for (int64_t k = 0; k < weights->shape[0]; k++) {
        float *to = (float *)weights->data + k * weights->shape[1] + part * width;
        for (int64_t n = 0; n < width; n++) to[n] = alpha * source[k * row_step + n * step];
    }
    for (int64_t n = 0; n < width; n++)
        ((float *)bias->data)[part * width + n] =
            own_bias ? ((const float *)own_bias->tensor.data)[n] : 0;
}

static sl_code join_weights(sl_match *m, sl_value *out_operands[]) {
    const sl_node *first = m->node[0];
    sl_dim shape[] = {first->in[SL_LINEAR_WEIGHT]->tensor.shape[depth_axis(first)],
                      PARTS * first->out[0]->tensor.shape[2]};
    sl_tensor weights = sl_tensor_shaped(SL_F32, 2, shape),
              bias = sl_tensor_shaped(SL_F32, 1, shape + 1);
    if (sl_tensor_allocate(&weights, m->st) == SL_OK && sl_tensor_allocate(&bias, m->st) == SL_OK) {
        for (int part = 0; part < PARTS; part++) copy_part(m->node[part], &weights, &bias, part);
        out_operands[SL_LINEAR_WEIGHT] = sl_graph_constant(m->graph, "qkv.weight", &weights);
        out_operands[SL_LINEAR_BIAS] = sl_graph_constant(m->graph, "qkv.bias", &bias);
    }
    sl_tensor_release(&weights);
    sl_tensor_release(&bias);
    return out_operands[SL_LINEAR_WEIGHT] && out_operands[SL_LINEAR_BIAS] ? SL_OK
                                                                          : sl_no_memory(m->st);
}

static bool inherit_originals(sl_node *node, const sl_node *old) {
    SL_EACH (name, old->fused) {
        if (!sl_array_push(&node->fused, *name)) return false;
    }
    return old->fused.count || sl_array_push(&node->fused, old->name);
}

static sl_code rewrite(sl_match *m) {
    sl_value *operands[] = {[SL_LINEAR_X] = m->node[0]->in[0], [SL_LINEAR_BIAS] = NULL};
    SL_TRY(join_weights(m, operands));
    sl_node *node =
        sl_node_create_like(m->graph, m->root, &sl_op_linear, m->node[0]->name, operands, 3);
    if (!node) return sl_no_memory(m->st);
    node->rule = m->rule->name;
    SL_TRY(sl_graph_insert(m->graph, m->made = node, m->root, 0, m->st));
    for (int part = 0; part < PARTS; part++)
        if (!inherit_originals(node, m->node[part]) ||
            !sl_node_connect(m->root, part, part ? NULL : node->out[0]))
            return sl_no_memory(m->st);
    return SL_OK;
}

const sl_rule sl_rule_attention_qkv = {
    .name = "qkv",
    .roots = {&sl_op_attention, &sl_op_packed_attention},
    .pattern = pattern,
    .guard = guard,
    .rewrite = rewrite,
};
