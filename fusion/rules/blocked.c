/* Takes a network that has its channels last on to oneDNN's blocked layout. As in channels_last, a
 * convolution gets a reorder before it and one after it, and each node that can then moves ahead of
 * that one. */
#include "fusion/passes.h"
#include "fusion/rules/blocked_twins.h"
#include "fusion/rules/conv.h"
#include "nodes/spatial/blocks.h"
#include "nodes/tensor/ops.h"

enum {
    RANK = SL_BLOCKED_RANK - 1,
    CHANNELS = RANK - 1,
    /* oneDNN takes one image at a time. Smaller ones are better off sharing our products. */
    FEWEST_PIXELS = 64 * 64,
};

static const char name[] = "blocked";

static bool is_image(const sl_graph *graph, const sl_value *value) {
    const sl_tensor *x = &value->tensor;
    return sl_value_is_plain(value) && x->dtype == SL_F32 && x->rank == RANK &&
           sl_dim_known(graph->symbols, x->shape[CHANNELS]) && x->shape[CHANNELS] > 0;
}

/* The value in blocks, if it has just been taken out of them. */
static sl_value *blocks_of(const sl_value *value, const sl_node *reader) {
    const sl_node *node = value ? value->producer : NULL;
    const bool left = node && node->op == &sl_op_from_blocks && sl_nodes_are_together(node, reader);
    return left ? node->in[0] : NULL;
}

/* The notes of a match. */
typedef struct {
    int64_t block;
    const sl_blocked_twin *twin; /* NULL for a convolution */
} choice;

static bool takes_blocks(const sl_match *m, const choice *c, int input) {
    double number;
    if (!c->twin)
        return input == SL_CONV_X ? !sl_conv_reads_planes(m->root) : input >= SL_CONV_RESIDUAL;
    if (c->twin->op) return input == 0 || c->twin->all_operands;
    return !sl_value_scalar(m->root->in[input], &number);
}

/* Each size of image costs oneDNN some milliseconds of compiling, so there must be just one. */
static bool gains_by_blocks(const sl_match *m) {
    const sl_value *x = m->root->in[SL_CONV_X];
    const sl_symbols *symbols = m->graph->symbols;
    const sl_dim height = x->tensor.shape[1], width = x->tensor.shape[2];
    if (!sl_dim_known(symbols, height) || !sl_dim_known(symbols, width)) return false;
    return blocks_of(x, m->root) || sl_dim_mul(NULL, height, width) >= FEWEST_PIXELS;
}

static bool choose_conv(const sl_match *m, choice *c) {
    const sl_node *conv = m->root;
    if (!sl_value_constant(conv->in[SL_CONV_WEIGHTS])) return false;
    for (int i = SL_CONV_BIAS; i <= SL_CONV_SCALE; i++)
        if (conv->in[i] && !sl_value_constant(conv->in[i])) return false;
    if (!conv->attr[SL_CONV_CHANNELS_LAST].integer || !gains_by_blocks(m) ||
        sl_precision_of(conv, m->settings) == SL_PRECISION_BF16)
        return false;
    c->block = sl_conv_block(conv);
    return c->block != 0;
}

static bool choose_follower(const sl_match *m, choice *c) {
    for (int i = 0; !c->block && i < m->root->in_count; i++) {
        const sl_value *blocks = blocks_of(m->root->in[i], m->root);
        if (blocks) c->block = blocks->tensor.shape[SL_BLOCKED_RANK - 1];
    }
    if (c->block) c->twin = sl_blocked_twin_of(m->root, c->block);
    return c->twin != NULL;
}

static bool pattern(sl_match *m) {
    const sl_node *node = m->root;
    choice c = {0};
    if (node->device || node->out_count != 1 || sl_node_is_folded(node) ||
        !is_image(m->graph, node->out[0]) ||
        !(node->op == &sl_op_fused_conv ? choose_conv : choose_follower)(m, &c))
        return false;
    for (int i = 0; i < node->in_count; i++)
        if (node->in[i] && takes_blocks(m, &c, i) && !is_image(m->graph, node->in[i])) return false;
    choice *notes = m->notes = sl_match_alloc(m, 1, sizeof c);
    if (notes) *notes = c;
    return notes != NULL;
}

static sl_code reorder(sl_match *m, const sl_op *op, int64_t channels, sl_value **value) {
    sl_node *node = sl_match_create_helper(m, op, op->name, value, 1);
    if (!node) return sl_no_memory(m->st);
    sl_node_attr(node, "block")->integer = ((const choice *)m->notes)->block;
    sl_node_attr(node, "channels")->integer = channels;
    return sl_match_insert(m, node, value);
}

static sl_code put_in_blocks(sl_match *m, sl_value **value) {
    sl_value *blocks = blocks_of(*value, m->root);
    if (!blocks) return reorder(m, &sl_op_to_blocks, (*value)->tensor.shape[CHANNELS], value);
    *value = blocks;
    return SL_OK;
}

static sl_code put_in_planes(sl_match *m, sl_value **value) {
    sl_node *node = sl_match_create_helper(m, &sl_op_transpose, "transpose", value, 1);
    if (!node || !sl_node_set_integers(m->graph, node, "perm", (int64_t[]){0, 3, 1, 2}, RANK))
        return sl_no_memory(m->st);
    return sl_match_insert(m, node, value);
}

static sl_code rewrite(sl_match *m) {
    const choice *c = m->notes;
    const sl_node *old = m->root;
    const sl_tensor *last = &old->out[0]->tensor;
    sl_node *twin = sl_node_create_twin(m->graph, old, c->twin ? old->op : &sl_op_blocked_conv,
                                        old->in, old->in_count);
    if (!twin) return sl_no_memory(m->st);
    if (!c->twin) sl_node_attr(twin, "block")->integer = c->block;
    for (int i = 0; i < old->in_count; i++)
        if (twin->in[i] && takes_blocks(m, c, i)) SL_TRY(put_in_blocks(m, &twin->in[i]));
    if (!c->twin && sl_conv_reads_planes(old)) SL_TRY(put_in_planes(m, &twin->in[SL_CONV_X]));
    if (c->twin && c->twin->move_axes && !c->twin->move_axes(&(sl_twinning){m->graph, old, twin}))
        return sl_no_memory(m->st);
    SL_TRY(sl_graph_insert_twin(m->graph, twin, old, m->root, m->st));
    /* The readers were planned with this spelling of the shape. */
    sl_value *result = twin->out[0];
    if (!result->tensor.data)
        result->tensor = sl_shape_in_blocks(last, last->shape[CHANNELS], c->block);
    SL_TRY(reorder(m, &sl_op_from_blocks, last->shape[CHANNELS], &result));
    SL_TRY(sl_match_bypass(m, result));
    m->made = twin; /* only now, since it has its originals' names already */
    return SL_OK;
}

const sl_rule sl_rule_blocked = {
    .name = name, .lowers = true, .pattern = pattern, .rewrite = rewrite};
