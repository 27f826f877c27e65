/* Exporters build attention's bias from the mask in many ways, often at the square of its size, and
 * through row numbers, which would keep requests from sharing a batch. Running that subgraph on
 * probe masks tells whether all it does is give each key a number that its own mask entry decides.
 */
#include <math.h>

#include "engine/executor.h"
#include "fusion/match.h"
#include "nodes/nn/encoder.h"
#include "nodes/tensor/ops.h"

enum { MOST_NODES = 128, MOST_LEAVES = 8, PROBE_BYTES = 64 << 20 };

/* The nodes that compute the bias, in order, and what they start from. */
typedef struct {
    const sl_node *attention;
    sl_node *nodes[MOST_NODES];
    sl_value *leaves[MOST_LEAVES];
    size_t node_count, leaf_count;
    int depth;
    sl_value *mask; /* the one leaf whose data is read */
} cone;

static bool add_leaf(cone *c, sl_value *value, bool read) {
    if (read && c->mask && c->mask != value) return false;
    if (read) c->mask = value;
    for (size_t i = 0; i < c->leaf_count; i++)
        if (c->leaves[i] == value) return true;
    if (c->leaf_count == MOST_LEAVES) return false;
    c->leaves[c->leaf_count++] = value;
    return true;
}

static bool collect(cone *c, sl_value *value) {
    sl_node *node = value ? value->producer : NULL;
    if (!value || sl_value_constant(value)) return true;
    if (!node || value->tensor.layout == SL_RAGGED || !sl_nodes_are_together(node, c->attention))
        return add_leaf(c, value, true);
    for (size_t i = 0; i < c->node_count; i++)
        if (c->nodes[i] == node) return true;
    if (++c->depth > MOST_NODES) return false;
    for (int i = 0; i < node->in_count; i++)
        if (!(node->op == &sl_op_sizes ? add_leaf(c, node->in[i], false) : collect(c, node->in[i])))
            return false;
    c->nodes[c->node_count++] = node;
    return true;
}

typedef struct {
    int64_t rows, tokens;
    bool odd; /* with numbers other than 0 and 1 */
} probe;

/* The long ones show up a window of attention. One that the model is too short for is left out. */
static const probe probes[] = {{3, 7},        {4, 6, true}, {2, 1},  {1, 9},
                               {2, 12, true}, {1, 130},     {1, 512}};

typedef struct {
    const sl_graph *graph;
    const cone *c;
    sl_frame *frame;
    probe now;
    uint64_t random;
    unsigned forms; /* a bit for each that has fitted so far */
    float fill;     /* NaN until a 0 has shown it */
    int runs;
} trial;

static int64_t probe_size(void *context, sl_dim symbol) {
    const trial *t = context;
    return symbol == t->c->mask->tensor.shape[0] ? t->now.rows : t->now.tokens;
}

static void fill_mask(trial *t, const sl_tensor *mask) {
    static const double numbers[] = {0, 1, 2, 0.5, -1, 1, 3, 0};
    for (int64_t i = 0; i < sl_tensor_count(mask); i++) {
        t->random = t->random * UINT64_C(6364136223846793005) + 1;
        bool first = i == 0 && t->runs < 2; /* so that even a mask of one entry shows both */
        uint64_t pick = first ? (uint64_t)t->runs : t->random >> (t->now.odd ? 61 : 63);
        sl_store_real(mask->dtype, mask->data, i, numbers[pick]);
    }
}

static void compare(trial *t, const sl_tensor *mask, const sl_tensor *bias) {
    const int64_t keys = mask->shape[1], count = sl_tensor_count(bias);
    if (bias->shape[bias->rank - 1] != keys ||
        (bias->rank == 4 ? bias->shape[0] : 1) != mask->shape[0] || count == 0)
        t->forms = 0;
    for (int64_t at = 0; t->forms && at < count; at++) {
        float got = ((const float *)bias->data)[at];
        int64_t row = at / (count / mask->shape[0]), above = at - keys;
        if (above >= row * (count / mask->shape[0]) && got == ((const float *)bias->data)[above])
            continue;
        double entry = sl_tensor_real(mask, row * keys + at % keys);
        if (entry == 0 && isnan(t->fill)) t->fill = got;
        for (sl_mask_form form = 0; form < SL_MASK_FORMS; form++)
            if (got != sl_key_bias(form, t->fill, entry)) t->forms &= ~(1u << form);
    }
}

/* A leaf that only gives sizes needs no data. */
static sl_code run_probe(trial *t, sl_status *st) {
    sl_tensor in[MOST_LEAVES], bias, *mask = in;
    for (size_t i = 0; i < t->c->leaf_count; i++) {
        const sl_tensor *type = &t->c->leaves[i]->tensor;
        in[i] = sl_tensor_shaped(type->dtype, type->rank, type->shape);
        for (int axis = 0; axis < type->rank; axis++)
            sl_dim_evaluate(t->graph->symbols, type->shape[axis], probe_size, t,
                            &in[i].shape[axis]);
        if (t->c->leaves[i] == t->c->mask) mask = &in[i];
    }
    if (sl_tensor_bytes(mask) > PROBE_BYTES) return SL_TOO_LARGE;
    SL_TRY(sl_tensor_allocate(mask, st));
    fill_mask(t, mask);
    sl_code code = sl_frame_run(t->frame, in, &bias, 1, NULL, st);
    if (code == SL_OK) compare(t, mask, &bias);
    t->runs += code == SL_OK;
    sl_tensor_release(&bias);
    sl_tensor_release(mask);
    return code;
}

static void run_probes(trial *t, cone *c, sl_value *bias) {
    sl_status st;
    sl_span span = {{c->nodes, c->node_count}, {c->leaves, c->leaf_count}, {&bias, 1}};
    sl_program *program = NULL;
    if (sl_program_create(t->graph, &span, &program, &st) == SL_OK)
        t->frame = sl_frame_create(program, PROBE_BYTES);
    for (size_t i = 0; t->frame && t->forms && i < SL_COUNT_OF(probes); i++) {
        t->now = probes[i];
        if (run_probe(t, &st) != SL_OK && t->now.tokens < 100) t->forms = 0;
    }
    sl_frame_destroy(t->frame);
    sl_program_destroy(program);
}

static bool pattern(sl_match *m) {
    const sl_value *bias = m->root->in[SL_ATTENTION_BIAS];
    return bias && !sl_value_constant(bias) && !m->root->in[SL_ATTENTION_KEY_BIAS];
}

static const char *guard(sl_match *m) {
    sl_value *bias = m->root->in[SL_ATTENTION_BIAS];
    const sl_tensor *keys =
        &m->root->in[m->root->in[SL_ATTENTION_K] ? SL_ATTENTION_K : SL_ATTENTION_Q]->tensor;
    cone c = {.attention = m->root};
    if (!collect(&c, bias) || !c.mask || c.mask->tensor.rank != 2 ||
        !sl_dtype_in(c.mask->tensor.dtype, SL_NUMBERS | SL_TYPE(SL_BOOL)) ||
        c.mask->tensor.shape[0] != keys->shape[0] || c.mask->tensor.shape[1] != keys->shape[1])
        return "the bias does not come from one mask of [rows, tokens] alone";
    trial t = {.graph = m->graph, .c = &c, .forms = (1u << SL_MASK_FORMS) - 1, .fill = NAN};
    run_probes(&t, &c, bias);
    if (!t.forms || t.runs == 0) return "the bias is more than a number for each key";
    m->value[0] = c.mask;
    m->real[0] = __builtin_ctz(t.forms);
    m->real[1] = t.fill;
    return NULL;
}

static sl_code rewrite(sl_match *m) {
    sl_value *bias = m->root->in[SL_ATTENTION_BIAS];
    sl_node *node =
        sl_node_create_like(m->graph, m->root, &sl_op_key_bias, bias->name, m->value, 1);
    if (!node) return sl_no_memory(m->st);
    node->attr[SL_KEY_BIAS_FORM].integer = (int64_t)m->real[0];
    node->attr[SL_KEY_BIAS_FILL].real = m->real[1];
    SL_TRY(sl_graph_insert(m->graph, m->made = node, m->root, 0, m->st));
    /* Later layers that share the bias need no probes of their own. */
    for (sl_node *layer = m->root; layer && bias->readers.count; layer = layer->next) {
        if (layer->op != &sl_op_attention || layer->in[SL_ATTENTION_BIAS] != bias ||
            !sl_nodes_are_together(layer, node))
            continue;
        if (!sl_node_connect(layer, SL_ATTENTION_KEY_BIAS, node->out[0]) ||
            !sl_node_connect(layer, SL_ATTENTION_BIAS, NULL))
            return sl_no_memory(m->st);
    }
    return SL_OK;
}

const sl_rule sl_rule_attention_mask = {
    .name = "attention+mask",
    .roots = {&sl_op_attention},
    .pattern = pattern,
    .guard = guard,
    .rewrite = rewrite,
};
