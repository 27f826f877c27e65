/* ONNX's Attention, spelt in the basic operators that the planner's rule recognises. */
#include "nodes/layers/attention.h"

#include <inttypes.h>
#include <math.h>

#include "nodes/layers/ops.h"
#include "nodes/math/ops.h"
#include "nodes/nn/ops.h"
#include "nodes/tensor/ops.h"

enum { Y, PRESENT_KEY, PRESENT_VALUE, SCORES };
enum { RAW, CAPPED, MASKED, WEIGHTS, STAGES }; /* of the scores */

static const int64_t swap_heads_and_tokens[] = {0, 2, 1, 3}, swap_last_two[] = {0, 1, 3, 2};

static const char *port_name(const sl_formula *f, int input) {
    return f->node->op->inputs[input].name;
}

static void check_rank(sl_formula *f, int input, int least, int most, const char *expected) {
    const sl_value *x = f->node->in[input];
    if (!x || x->tensor.rank == SL_UNKNOWN_RANK) return;
    if (x->tensor.rank < least || x->tensor.rank > most)
        sl_formula_refuse(f, SL_INVALID_INPUT, "'%s' has shape %s; expected %s",
                          port_name(f, input), sl_shape_text(f->graph->symbols, &x->tensor).text,
                          expected);
}

/* Of Q, K and V. Only 3 axes come with a number of heads. */
static int common_rank(const sl_node *node) {
    for (int i = SL_Q; i <= SL_V; i++)
        if (node->in[i]->tensor.rank != SL_UNKNOWN_RANK)
            return node->in[i]->tensor.rank == 3 ? 3 : 4;
    return node->attr[SL_Q_HEADS].given ? 3 : 4;
}

static void check_operands(sl_formula *f, int rank) {
    sl_value *const *in = f->node->in;
    for (int i = SL_Q; i <= SL_V; i++)
        check_rank(f, i, rank, rank, "3 or 4 axes, as all of q, k and v");
    check_rank(f, SL_MASK, 0, 4, "at most 4 axes");
    check_rank(f, SL_PAST_KEY, 4, 4, "[batch, heads, tokens, width]");
    check_rank(f, SL_PAST_VALUE, 4, 4, "[batch, heads, tokens, width]");
    check_rank(f, SL_KEY_LENGTHS, 1, 1, "one number for each of the batch");
    if (!in[SL_PAST_KEY] != !in[SL_PAST_VALUE])
        sl_formula_refuse(f, SL_INVALID_INPUT, "give both past_key and past_value, or neither");
    if (in[SL_PAST_KEY] && in[SL_KEY_LENGTHS])
        sl_formula_refuse(f, SL_INVALID_INPUT, "give past_key or nonpad_kv_seqlen, not both");
}

static void check_range(sl_formula *f, int attribute, int64_t least, int64_t most) {
    const int64_t given = f->node->attr[attribute].integer;
    if (given < least || given > most)
        sl_formula_refuse(f, SL_INVALID_INPUT, "%s is %" PRId64 "; expected at %s %" PRId64,
                          f->node->op->attributes[attribute].name, given,
                          given < least ? "least" : "most", given < least ? least : most);
}

static void check_attributes(sl_formula *f, int rank) {
    const sl_attr *attr = f->node->attr;
    if (rank == 3 && (attr[SL_Q_HEADS].integer < 1 || attr[SL_KV_HEADS].integer < 1))
        sl_formula_refuse(f, SL_INVALID_INPUT, "3 axes need q_num_heads and kv_num_heads");
    check_range(f, SL_LEFT_WINDOW, -1, INT64_MAX);
    check_range(f, SL_RIGHT_WINDOW, -1, INT64_MAX);
    check_range(f, SL_SCORES_MODE, RAW, WEIGHTS);
}

static sl_value *in_heads(sl_formula *f, int input, int rank) {
    sl_value *x = f->node->in[input];
    if (rank == 4 || sl_formula_failed(f)) return x;
    const int64_t heads = f->node->attr[input == SL_Q ? SL_Q_HEADS : SL_KV_HEADS].integer;
    const sl_dim hidden = sl_term_dim(f, x, 2);
    if (sl_dim_known(f->graph->symbols, hidden) && hidden % heads != 0)
        sl_formula_refuse(f, SL_INVALID_INPUT,
                          "'%s' has %" PRId64 " columns, which %" PRId64 " heads cannot share",
                          port_name(f, input), hidden, heads);
    sl_value *count = sl_term_number(f, heads);
    sl_value *width = sl_term_pair(f, "width", &sl_op_div, sl_term_size(f, x, 2), count);
    x = sl_term_reshape(f, port_name(f, input), x, SL_OF(sl_term_sizes(f, x, 0, 2), count, width));
    return sl_term_transpose(f, port_name(f, input), x, swap_heads_and_tokens, 4);
}

static sl_value *joined_heads(sl_formula *f, sl_value *y) {
    y = sl_term_transpose(f, "tokens", y, swap_heads_and_tokens, 4);
    sl_value *heads = sl_term_size(f, y, 2);
    sl_value *hidden = sl_term_pair(f, "hidden", &sl_op_mul, heads, sl_term_size(f, y, 3));
    return sl_term_reshape(f, "join", y, SL_OF(sl_term_sizes(f, y, 0, 2), hidden));
}

static sl_value *after_past(sl_formula *f, int input, sl_value *x) {
    if (!f->node->in[input]) return x;
    return sl_formula_add(f, port_name(f, input), &sl_op_concat, SL_OF(f->node->in[input], x),
                          SL_SET({"axis", {.integer = SL_TOKENS_AXIS}}));
}

static sl_value *times(sl_formula *f, const char *part, sl_value *x, double factor) {
    return sl_formula_add(f, part, &sl_op_scale, SL_OF(x), SL_SET({"factor", {.real = factor}}));
}

static sl_value *scaled(sl_formula *f, sl_value *q, sl_dtype dtype) {
    const sl_attr *scale = &f->node->attr[SL_SCORE_SCALE];
    const sl_dim width = sl_term_dim(f, q, SL_WIDTH_AXIS);
    if (scale->given) return times(f, "scale", q, scale->real);
    if (sl_dim_known(f->graph->symbols, width))
        return times(f, "scale", q, 1 / sqrt((double)SL_MAX(width, 1)));
    sl_value *size = sl_term_cast(f, "width", sl_term_size(f, q, SL_WIDTH_AXIS), dtype);
    sl_value *root = sl_formula_add(f, "root", &sl_op_sqrt, SL_OF(size), NULL);
    return sl_term_pair(f, "scale", &sl_op_div, q, root);
}

/* Each head of `shared` serves a run of x's. Those get an axis of their own, so that the product
 * broadcasts and nothing is copied. */
static sl_value *product_by_heads(sl_formula *f, const char *part, sl_value *x, sl_value *shared) {
    const sl_dim many = sl_term_dim(f, x, SL_HEADS_AXIS),
                 few = sl_term_dim(f, shared, SL_HEADS_AXIS);
    if (few == many || few == 1) return sl_term_pair(f, part, &sl_op_matmul, x, shared);
    if (sl_dim_differ(f->graph->symbols, many, few) && (few == 0 || many % few != 0))
        sl_formula_refuse(
            f, SL_INVALID_INPUT,
            "%" PRId64 " heads of queries cannot share %" PRId64 " of keys and values", many, few);
    sl_value *heads = sl_term_size(f, x, SL_HEADS_AXIS),
             *groups = sl_term_size(f, shared, SL_HEADS_AXIS);
    sl_value *each = sl_term_pair(f, "group", &sl_op_div, heads, groups);
    sl_value *batch = sl_term_size(f, x, SL_BATCH_AXIS), *matrix = sl_term_sizes(f, x, 2, 4);
    x = sl_term_reshape(f, "grouped", x, SL_OF(batch, groups, each, matrix));
    x = sl_term_pair(f, part, &sl_op_matmul, x, sl_term_unsqueeze(f, shared, (int64_t[]){2}, 1));
    batch = sl_term_size(f, x, SL_BATCH_AXIS);
    return sl_term_reshape(f, "ungrouped", x, SL_OF(batch, heads, sl_term_sizes(f, x, 3, 5)));
}

static sl_value *capped(sl_formula *f, sl_value *scores) {
    const double cap = f->node->attr[SL_SOFTCAP].real;
    if (!(cap > 0)) return scores;
    scores = times(f, "softcap", scores, 1 / cap);
    return times(f, "softcap", sl_formula_add(f, "softcap", &sl_op_tanh, SL_OF(scores), NULL), cap);
}

static sl_value *masked(sl_formula *f, sl_value *scores, sl_value *bias) {
    if (!bias) return scores;
    sl_value *sum = sl_term_pair(f, "masked", &sl_op_add, scores, bias);
    for (int axis = 0; sum && axis < sum->tensor.rank; axis++)
        if (sl_dim_differ(f->graph->symbols, sum->tensor.shape[axis], scores->tensor.shape[axis]))
            sl_formula_refuse(f, SL_INVALID_INPUT,
                              "the mask has shape %s, which does not fit scores of shape %s",
                              sl_shape_text(f->graph->symbols, &bias->tensor).text,
                              sl_shape_text(f->graph->symbols, &scores->tensor).text);
    return sum;
}

/* A query that may attend to no key gets zeros, where softmax alone would give NaN. Causality by
 * itself leaves each the first key. */
static sl_value *weights_of(sl_formula *f, sl_value *scores, sl_value *bias) {
    const sl_node *node = f->node;
    sl_value *weights = sl_formula_add(f, "softmax", &sl_op_softmax, SL_OF(scores), NULL);
    if (!weights || !bias ||
        !(node->in[SL_MASK] || node->in[SL_KEY_LENGTHS] || node->attr[SL_LEFT_WINDOW].integer >= 0))
        return weights;
    sl_value *zero = sl_formula_scalar(f, weights->tensor.dtype, 0);
    sl_value *never = sl_formula_scalar(f, weights->tensor.dtype, -INFINITY);
    sl_value *keys = bias->tensor.rank == 0 ? NULL : sl_term_number(f, -1);
    sl_value *best = sl_term_pair(f, "best", &sl_op_reduce_max, bias, keys);
    sl_value *blind = sl_term_pair(f, "blind", &sl_op_equal, best, never);
    return sl_formula_add(f, "odds", &sl_op_where, SL_OF(blind, zero, weights), NULL);
}

static sl_code lower(sl_graph *graph, sl_node *node, sl_status *st) {
    sl_formula formula = sl_formula_begin(graph, node, st), *f = &formula;
    const sl_dtype given = node->in[SL_Q]->tensor.dtype, working = sl_working_type(given);
    const int rank = common_rank(node);
    check_operands(f, rank);
    check_attributes(f, rank);
    if (sl_formula_failed(f)) return st->code;
    sl_value *q = sl_term_cast(f, "q", in_heads(f, SL_Q, rank), working);
    node->out[PRESENT_KEY] = after_past(f, SL_PAST_KEY, in_heads(f, SL_K, rank));
    node->out[PRESENT_VALUE] = after_past(f, SL_PAST_VALUE, in_heads(f, SL_V, rank));
    sl_value *k = sl_term_cast(f, "k", node->out[PRESENT_KEY], working);
    sl_value *v = sl_term_cast(f, "v", node->out[PRESENT_VALUE], working);
    sl_value *bias = sl_attention_bias(f, q, k), *scores[STAGES];

    q = scaled(f, q, working);
    scores[RAW] =
        product_by_heads(f, "scores", q, sl_term_transpose(f, "keys", k, swap_last_two, 4));
    scores[CAPPED] = capped(f, scores[RAW]);
    scores[MASKED] = masked(f, scores[CAPPED], bias);
    scores[WEIGHTS] = weights_of(f, scores[MASKED], bias);
    sl_value *y = product_by_heads(f, NULL, scores[WEIGHTS], v);
    node->out[Y] = sl_term_cast(f, "y", rank == 3 ? joined_heads(f, y) : y, given);
    node->out[SCORES] = sl_term_cast(f, "shown", scores[node->attr[SL_SCORES_MODE].integer], given);
    return st->code;
}

static const sl_port inputs[] = {
    [SL_Q] = {"q", SL_FLOATS, SL_PORT_T},
    [SL_K] = {"k", SL_FLOATS, SL_PORT_T},
    [SL_V] = {"v", SL_FLOATS},
    [SL_MASK] = {"attn_mask", SL_NUMBERS | SL_TYPE(SL_BOOL), SL_PORT_OPTIONAL},
    [SL_PAST_KEY] = {"past_key", SL_FLOATS, SL_PORT_T | SL_PORT_OPTIONAL},
    [SL_PAST_VALUE] = {"past_value", SL_FLOATS, SL_PORT_OPTIONAL},
    [SL_KEY_LENGTHS] = {"nonpad_kv_seqlen", SL_INDICES, SL_PORT_OPTIONAL},
    {0},
};

static const sl_port outputs[] = {
    [Y] = {"y", 0, SL_PORT_T},
    [PRESENT_KEY] = {"present_key", 0, SL_PORT_T},
    [PRESENT_VALUE] = {"present_value"},
    [SCORES] = {"qk_matmul_output", 0, SL_PORT_T},
    {0},
};

static const sl_attribute attributes[] = {
    [SL_IS_CAUSAL] = {"is_causal", SL_ATTR_BOOL, "A query sees no key after its own place."},
    [SL_Q_HEADS] = {"q_num_heads", SL_ATTR_INTEGER, "How many heads a q of 3 axes holds."},
    [SL_KV_HEADS] = {"kv_num_heads", SL_ATTR_INTEGER, "The same for k and v."},
    [SL_SCORE_SCALE] = {"scale", SL_ATTR_REAL,
                        "Multiplies the scores; 1 / sqrt(width) if left out."},
    [SL_SOFTCAP] = {"softcap", SL_ATTR_REAL,
                    "If above 0, scores become softcap * tanh(score / softcap)."},
    [SL_LEFT_WINDOW] = {"left_window_size",
                        SL_ATTR_INTEGER,
                        "How many earlier keys a query sees; -1 for all.",
                        {.integer = -1}},
    [SL_RIGHT_WINDOW] = {"right_window_size",
                         SL_ATTR_INTEGER,
                         "The same for later keys.",
                         {.integer = -1}},
    [SL_SCORES_MODE] =
        {"qk_matmul_output_mode", SL_ATTR_INTEGER,
         "That output is the scores: 0 scaled, 1 capped, 2 masked, 3 after softmax."},
    [SL_PAD_MASK] =
        {"pad_mask",
         SL_ATTR_BOOL,
         "A mask's last axis may be short, which hides the other keys; else it broadcasts.",
         {.integer = true}},
    {0},
};

const sl_op sl_op_attention_layer = {
    .name = "attention",
    .summary = "softmax(scale * q k^T + mask) v, for each head.",
    .onnx = "Attention",
    .inputs = inputs,
    .outputs = outputs,
    .attributes = attributes,
    .lower = lower,
};
