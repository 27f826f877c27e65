/* Heads split off Q, K and V; softmax(scale * Q K^T, masked) V; heads joined again. The scale may
 * stand anywhere before the mask, the mask may be added or selected, and NaN weights may be zeroed.
 */
#include <math.h>

#include "fusion/rules/heads.h"
#include "nodes/math/ops.h"
#include "nodes/nn/encoder.h"
#include "nodes/nn/ops.h"
#include "nodes/tensor/ops.h"

enum { MOST_MASKS = 3 };

/* A step that masks the scores, which are its operand `scores_at`. */
typedef struct {
    const sl_node *node;
    int scores_at;
} mask_step;

typedef struct {
    mask_step masks[MOST_MASKS]; /* last first */
    int mask_count;
    double scale;
    sl_zeroing zeroing;
    const sl_value *blinding; /* the bias that SL_ZERO_BLIND looks at */
    const sl_tensor *scores;
} found;

/* The bias, where the value tells whether its largest along the keys is -inf; or NULL. */
static const sl_value *take_blindness(sl_match *m, const sl_value *value) {
    const sl_node *equal = sl_match_through(m, value, &sl_op_equal);
    const sl_node *max = equal ? sl_match_through(m, equal->in[0], &sl_op_reduce_max) : NULL;
    double least;
    bool fits = max && sl_value_scalar(equal->in[1], &least) && least == -INFINITY &&
                sl_value_near(max->in[1], -1) && max->attr[SL_REDUCE_KEEPDIMS].integer;
    return fits ? max->in[0] : NULL;
}

static sl_value *take_nan_guard(sl_match *m, sl_value *weights, found *f) {
    const sl_node *where = sl_match_take(m, weights, &sl_op_where);
    if (!where) return weights;
    const sl_node *test = sl_match_take(m, where->in[0], &sl_op_is_nan);
    if (test && test->in[0] == where->in[2]) f->zeroing = SL_ZERO_NAN;
    f->blinding = take_blindness(m, where->in[0]);
    if (f->blinding) f->zeroing = SL_ZERO_BLIND;
    return f->zeroing && sl_value_near(where->in[1], 0) ? where->in[2] : NULL;
}

/* The product that the scores come from, or NULL with nothing taken. */
static const sl_node *take_scores(sl_match *m, const sl_value *scores, found *f) {
    const found before = *f;
    const int taken = m->count;
    if (!sl_tensor_same_shape(&scores->tensor, f->scores)) return NULL;
    const sl_node *step = sl_match_take(m, scores, &sl_op_add);
    if (!step) step = sl_match_take(m, scores, &sl_op_where);
    for (int at = step && step->op == &sl_op_where;
         step && at < step->in_count && before.mask_count < MOST_MASKS; at++) {
        f->masks[before.mask_count] = (mask_step){step, at};
        f->mask_count = before.mask_count + 1;
        const sl_node *product = take_scores(m, step->in[at], f);
        if (product) return product;
    }
    for (const sl_value *scaled; !step && (scaled = sl_take_scaling(m, scores, &f->scale));)
        scores = scaled;
    const sl_node *product = step ? NULL : sl_match_take(m, scores, &sl_op_matmul);
    if (product) return product;
    *f = before;
    m->count = taken;
    return NULL;
}

static bool pattern(sl_match *m) {
    const sl_node *mix = sl_match_take(m, sl_take_joined_heads(m), &sl_op_matmul);
    found *f = mix ? m->notes = sl_match_alloc(m, 1, sizeof *f) : NULL;
    const sl_node *softmax =
        f ? sl_match_take(m, take_nan_guard(m, mix->in[0], f), &sl_op_softmax) : NULL;
    if (!softmax || softmax->attr[SL_SOFTMAX_LOG].integer || softmax->out[0]->tensor.rank != 4 ||
        (softmax->attr[SL_SOFTMAX_AXIS].integer + 4) % 4 != 3)
        return false;
    f->scale = 1;
    f->scores = &softmax->out[0]->tensor;
    const sl_node *product = take_scores(m, softmax->in[0], f);
    if (!product || product->attr[SL_MATMUL_FLATTEN].integer ||
        mix->attr[SL_MATMUL_FLATTEN].integer)
        return false;
    m->node[0] = (sl_node *)product;
    m->node[1] = (sl_node *)mix;
    m->value[SL_ATTENTION_Q] = sl_take_split_heads(m, product->in[0], false, &f->scale);
    m->value[SL_ATTENTION_K] = sl_take_split_heads(m, product->in[1], true, &f->scale);
    m->value[SL_ATTENTION_V] = sl_take_split_heads(m, mix->in[1], false, NULL);
    return m->value[SL_ATTENTION_Q] && m->value[SL_ATTENTION_K] && m->value[SL_ATTENTION_V];
}

static const char *check_mask(const found *f, mask_step step) {
    const sl_tensor *mask =
        &step.node->in[step.node->op == &sl_op_add ? !step.scores_at : 0]->tensor;
    double fill;
    if (mask->rank < 1 || mask->shape[mask->rank - 1] != f->scores->shape[3])
        return "the mask may not have an entry for each key";
    /* Adding is as good as selecting only where the sum rounds to the constant. */
    if (step.node->op == &sl_op_where &&
        !(sl_value_scalar(step.node->in[3 - step.scores_at], &fill) && fill <= -1e30))
        return "masked scores are replaced by something other than a huge negative number";
    return NULL;
}

static const char *guard(sl_match *m) {
    const found *f = m->notes;
    const sl_tensor *q = &m->value[SL_ATTENTION_Q]->tensor, *k = &m->value[SL_ATTENTION_K]->tensor;
    const sl_dim heads = f->scores->shape[1];
    if (q->dtype != SL_F32) return "it does not work on float32";
    if (!sl_tensor_same_shape(k, &m->value[SL_ATTENTION_V]->tensor) || q->shape[0] != k->shape[0] ||
        q->shape[2] != k->shape[2] || m->node[0]->in[0]->tensor.shape[1] != heads ||
        m->node[0]->in[1]->tensor.shape[1] != heads || m->node[1]->in[1]->tensor.shape[1] != heads)
        return "Q, K and V may differ in their rows, heads or depth";
    if (f->blinding && (f->mask_count != 1 || f->masks[0].node->op != &sl_op_add ||
                        f->masks[0].node->in[!f->masks[0].scores_at] != f->blinding))
        return "weights are zeroed by another mask than the one added";
    for (int i = 0; i < f->mask_count; i++)
        if (check_mask(f, f->masks[i])) return check_mask(f, f->masks[i]);
    return NULL;
}

static sl_code emit(sl_match *m, const sl_node *like, const sl_op *op, sl_value *const inputs[],
                    int count, sl_value **out_value) {
    sl_node *node = sl_node_create_like(m->graph, like, op, like->name, inputs, count);
    if (!node) return sl_no_memory(m->st);
    SL_TRY(sl_graph_insert(m->graph, node, m->root, 0, m->st));
    *out_value = node->out[0];
    return SL_OK;
}

/* Does to *bias, which is NULL for zeros, what the step does to the scores. */
static sl_code apply_mask(sl_match *m, mask_step step, sl_value **bias) {
    sl_value *operands[3] = {0};
    if (!*bias && step.node->op == &sl_op_add) {
        *bias = step.node->in[!step.scores_at];
        return SL_OK;
    }
    if (!*bias)
        *bias = sl_graph_constant(m->graph, "zero", &(sl_tensor){SL_F32, .data = &(float){0}});
    if (!*bias) return sl_no_memory(m->st);
    for (int i = 0; i < step.node->in_count; i++)
        operands[i] = i == step.scores_at ? *bias : step.node->in[i];
    return emit(m, step.node, step.node->op, operands, step.node->in_count, bias);
}

static sl_code rewrite(sl_match *m) {
    const found *f = m->notes;
    for (int i = f->mask_count - 1; i >= 0; i--)
        SL_TRY(apply_mask(m, f->masks[i], &m->value[SL_ATTENTION_BIAS]));
    sl_node *node = sl_match_create(m, &sl_op_attention, NULL, m->value, SL_ATTENTION_PORTS);
    if (node) {
        node->attr[SL_ATTENTION_HEADS].integer = f->scores->shape[1];
        node->attr[SL_ATTENTION_SCALE].real = f->scale;
        node->attr[SL_ATTENTION_ZEROING].integer = f->zeroing;
    }
    return sl_match_replace(m, node);
}

const sl_rule sl_rule_attention = {
    .name = "attention",
    .roots = {&sl_op_reshape, &sl_op_flatten, &sl_op_squeeze},
    .noted_early = true,
    .pattern = pattern,
    .guard = guard,
    .rewrite = rewrite,
};
