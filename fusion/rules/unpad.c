/* Takes the padding out of an encoder: everything around the attention layers of one mask is built
 * again on packed values, provided that no output can show a padded position. Cheap work on ids and
 * positions stays as it was, and its results are packed. */
#include "engine/device.h"
#include "fusion/match.h"
#include "fusion/rules/tokens.h"
#include "nodes/nn/encoder.h"
#include "nodes/nn/ops.h"
#include "nodes/tensor/ops.h"
#include "nodes/text/ops.h"

typedef enum { OUTSIDE, FEEDS, INSIDE } standing; /* FEEDS: before the first attention */

typedef struct {
    standing where;
    sl_value *packed[3]; /* by sl_token_axes */
} note;

typedef struct {
    sl_match *m;
    sl_value *mask;
    note *notes; /* by value, then a blank one for those that the rewrite adds */
    int old_values;
    sl_node *kept;
} encoder;

static note *note_on(const encoder *e, const sl_value *value) {
    return &e->notes[SL_MIN(value->id, e->old_values)];
}

/* The mask of an attention that gives masked keys no weight at all, or NULL. */
static sl_value *mask_of(const sl_node *node) {
    if (node->op != &sl_op_attention || node->in[SL_ATTENTION_BIAS] ||
        !node->in[SL_ATTENTION_KEY_BIAS])
        return NULL;
    const sl_node *key_bias = node->in[SL_ATTENTION_KEY_BIAS]->producer;
    return key_bias->attr[SL_KEY_BIAS_FILL].real <= -1e4 ? key_bias->in[0] : NULL;
}

static bool is_layer(const encoder *e, const sl_node *node) { return mask_of(node) == e->mask; }

static bool has_mask_shape(const encoder *e, const sl_value *value) {
    const sl_tensor *x = &value->tensor, *mask = &e->mask->tensor;
    return x->rank >= 2 && x->shape[0] == mask->shape[0] && x->shape[1] == mask->shape[1];
}

static bool holds_only(const sl_value *value, int64_t number) {
    return value && sl_value_near(value, (double)number);
}

static bool reads_first_token(const encoder *e, const sl_node *node) {
    if (node->op == &sl_op_gather) return holds_only(node->in[1], 0) && node->attr[0].integer == 1;
    if (node->op == &sl_op_slice)
        return holds_only(node->in[1], 0) && holds_only(node->in[2], 1) &&
               holds_only(node->in[3], 1) && (!node->in[4] || holds_only(node->in[4], 1));
    /* A caller's own mask may begin with padding, which `pool` skips. */
    const sl_node *source = e->mask->producer;
    return node->op == &sl_op_pool && node->in[1] == e->mask &&
           node->attr[SL_POOL_MODE].integer == SL_POOL_CLS && source &&
           source->op == &sl_op_tokenize && source->out[SL_TOKENIZE_MASK] == e->mask;
}

static bool is_exit(const encoder *e, const sl_node *node) {
    return reads_first_token(e, node) || (node->op == &sl_op_pool && node->in[1] == e->mask);
}

static int token_axes(const encoder *e, const sl_node *node, int input) {
    if (!is_layer(e, node)) return sl_token_axes(e->m->graph, node, input);
    return node->in[input] ? 2 : 0;
}

static bool reads_inside(const encoder *e, const sl_node *node) {
    for (int i = 0; i < node->in_count; i++)
        if (node->in[i] && note_on(e, node->in[i])->where == INSIDE) return true;
    return false;
}

static bool stays_inside(const encoder *e, const sl_node *node) {
    if (!is_layer(e, node) && !sl_is_token_wise(e->m->graph, node)) return false;
    for (int i = 0; i < node->in_count; i++)
        if (node->in[i] && note_on(e, node->in[i])->where == INSIDE && token_axes(e, node, i) != 2)
            return false;
    return has_mask_shape(e, node->out[0]) && !node->out[0]->exported;
}

/* Packed values cannot be cut into requests again, so they must not leave their stage. */
static bool can_run(const sl_node *node) {
    sl_text reason;
    return !node->device || sl_device_supports(node->device, node, &reason);
}

static const char *mark_inside(const encoder *e) {
    for (const sl_node *node = e->m->root; node; node = node->next) {
        if (!is_layer(e, node) && !reads_inside(e, node)) continue;
        if (node->group != e->m->root->group) return "its nodes are in different groups";
        if (node->device != e->m->root->device || !can_run(node))
            return "its device cannot run all of its nodes";
        if (is_exit(e, node)) continue;
        if (!stays_inside(e, node)) return "an output may show a padded position";
        note_on(e, node->out[0])->where = INSIDE;
    }
    return NULL;
}

/* Backwards, as far as tokens are vectors. */
static void mark_feeds(const encoder *e) {
    for (const sl_node *node = e->m->graph->last; node; node = node->previous) {
        for (int i = 0; note_on(e, node->out[0])->where != OUTSIDE && i < node->in_count; i++) {
            const sl_value *x = node->in[i];
            if (x && x->producer && x->tensor.rank >= 3 && note_on(e, x)->where == OUTSIDE &&
                token_axes(e, node, i) == 2 && sl_nodes_are_together(x->producer, node) &&
                can_run(x->producer) && sl_is_token_wise(e->m->graph, x->producer))
                note_on(e, x)->where = FEEDS;
        }
    }
}

/* At the first layer of a mask. */
static bool pattern(sl_match *m) {
    const sl_value *mask = m->value[0] = mask_of(m->root);
    for (const sl_node *before = m->root->previous; mask && before; before = before->previous)
        if (mask_of(before) == mask) return false;
    return mask != NULL;
}

static encoder encoder_of(sl_match *m) {
    return (encoder){m, m->value[0], m->notes, (int)m->graph->values.count};
}

static const char *guard(sl_match *m) {
    if (m->root->device && !sl_device_bridge(m->root->device, &sl_op_packed_attention))
        return "its device takes only padded batches";
    m->notes = sl_match_alloc(m, m->graph->values.count + 1, sizeof(note));
    encoder e = encoder_of(m);
    return m->notes ? mark_inside(&e) : "out of memory";
}

static sl_code add_node(const encoder *e, sl_node *node, sl_node *before) {
    return node ? sl_graph_insert(e->m->graph, node, before, 0, e->m->st) : sl_no_memory(e->m->st);
}

static sl_node *new_node(const encoder *e, const sl_op *op, const sl_value *of,
                         sl_value *const inputs[], int count) {
    const char *name = sl_region_format(&e->m->graph->region, "%s.%s", of->name, op->name);
    return sl_node_create_like(e->m->graph, e->m->root, op, name, inputs, count);
}

static sl_code get_packed(const encoder *e, sl_value *value, int axes, sl_node *before,
                          sl_value **out_value) {
    sl_value **packed = &note_on(e, value)->packed[axes];
    if (!*packed) {
        sl_node *node = new_node(e, &sl_op_pack_tokens, value,
                                 (sl_value *[]){value, e->mask, e->kept->out[SL_KEPT_PLACES]}, 3);
        if (node) node->attr[0].integer = axes;
        SL_TRY(add_node(e, node, before));
        *packed = node->out[0];
    }
    *out_value = *packed;
    return SL_OK;
}

static sl_code rebuild(const encoder *e, const sl_node *old, sl_node *before) {
    bool layer = is_layer(e, old);
    sl_node *node = sl_node_create_twin(e->m->graph, old, layer ? &sl_op_packed_attention : old->op,
                                        old->in, old->in_count);
    if (!node) return sl_no_memory(e->m->st);
    for (int i = 0; i < old->in_count; i++) {
        int axes = token_axes(e, old, i);
        if (axes < 0) return sl_no_memory(e->m->st); /* nothing else changes the guard's answer */
        if (axes) SL_TRY(get_packed(e, old->in[i], axes, before, &node->in[i]));
    }
    if (layer) node->in[SL_ATTENTION_OFFSETS] = e->kept->out[SL_KEPT_OFFSETS];
    SL_TRY(sl_graph_insert_twin(e->m->graph, node, old, before, e->m->st));
    note_on(e, old->out[0])->packed[2] = node->out[0];
    return SL_OK;
}

/* Whoever reads the first token gets a batch that has no others. */
static sl_code rebuild_exit(const encoder *e, sl_node *old) {
    sl_value *operands[] = {NULL, NULL, e->kept->out[SL_KEPT_OFFSETS]};
    bool first = reads_first_token(e, old);
    for (int i = 0; i < (old->op == &sl_op_pool ? 2 : 1); i++) {
        SL_TRY(get_packed(e, old->in[i], 2, old, &operands[i]));
        if (!first) continue;
        sl_node *node = new_node(e, &sl_op_first_tokens, old->in[i],
                                 (sl_value *[]){operands[i], operands[2]}, 2);
        SL_TRY(add_node(e, node, old));
        if (!sl_node_connect(old, i, node->out[0])) return sl_no_memory(e->m->st);
    }
    if (first) return SL_OK;
    sl_node *pool = sl_node_create_twin(e->m->graph, old, &sl_op_packed_pool, operands, 3);
    SL_TRY(sl_graph_insert_twin(e->m->graph, pool, old, old, e->m->st));
    for (int i = 0; i < old->out_count; i++)
        if (!sl_graph_replace(e->m->graph, old->out[i], pool->out[i]))
            return sl_no_memory(e->m->st);
    return SL_OK;
}

/* New nodes stand before their old selves, but not before the mask is there. The old ones are
 * pruned. */
static sl_code rewrite(sl_match *m) {
    encoder e = encoder_of(m);
    mark_feeds(&e);
    m->made = e.kept = new_node(&e, &sl_op_kept_tokens, e.mask, &e.mask, 1);
    SL_TRY(add_node(&e, e.kept, m->root));
    bool begun = false;
    SL_EACH_NODE (node, m->graph) {
        begun |= node == m->root;
        if (node->out[0]->id >= e.old_values) continue;
        if (note_on(&e, node->out[0])->where != OUTSIDE)
            SL_TRY(rebuild(&e, node, begun ? node : m->root));
        else if (reads_inside(&e, node))
            SL_TRY(rebuild_exit(&e, node));
    }
    return SL_OK;
}

const sl_rule sl_rule_unpad = {
    .name = "unpad",
    .roots = {&sl_op_attention},
    .pattern = pattern,
    .guard = guard,
    .rewrite = rewrite,
};
