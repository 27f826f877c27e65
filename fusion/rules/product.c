#include "fusion/rules/product.h"

#include <math.h>
#include <string.h>

/* A longer row of biases is not made out of one number, unless a constant is as long anyway. */
enum { MOST_COLUMNS = 1 << 16 };

void sl_note_product(sl_match *m, sl_node *node) {
    m->node[0] = node;
    for (int i = 0; i < node->in_count; i++) m->value[i] = node->in[i];
}

bool sl_take_any_product(sl_match *m, const sl_value *value) {
    sl_node *node = value ? value->producer : NULL;
    if (!node || !sl_op_multiplies(node->op) || value->tensor.dtype != SL_F32 ||
        value->tensor.rank == SL_UNKNOWN_RANK)
        return false;
    sl_note_product(m, node);
    return sl_match_take(m, value, node->op) != NULL;
}

bool sl_take_product(sl_match *m, const sl_value *value) {
    if (!sl_take_any_product(m, value)) return false;
    const sl_node *node = m->node[0];
    bool plain = node->op == &sl_op_matmul ||
                 (node->op == &sl_op_linear && !node->attr[SL_LINEAR_PERM_A].given &&
                  !node->in[SL_LINEAR_SCALE]);
    return plain && !node->attr[SL_MATMUL_FLATTEN].integer &&
           sl_value_is_weight(node->in[SL_LINEAR_WEIGHT]);
}

bool sl_product_has_activation(const sl_match *m) {
    return m->node[0]->op != &sl_op_matmul &&
           m->node[0]->attr[SL_LINEAR_ACTIVATION].integer != SL_ACTIVATION_NONE;
}

sl_node *sl_create_product(sl_match *m) {
    const sl_op *op =
        sl_value_is_weight(m->value[SL_LINEAR_WEIGHT]) ? &sl_op_linear : &sl_op_product;
    sl_node *node = sl_match_create(m, op, NULL, m->value, SL_LINEAR_SCALE + 1);
    size_t attributes = (size_t)sl_attribute_count(m->node[0]->op->attributes);
    if (node) memcpy(node->attr, m->node[0]->attr, attributes * sizeof(sl_attr));
    return node;
}

/* How many columns the product has, or -1 if there is no such axis or its size is open. */
static int64_t columns(const sl_match *m) {
    const sl_tensor *y = &m->node[0]->out[0]->tensor;
    if (m->value[SL_LINEAR_WEIGHT]->tensor.rank < 2) return -1;
    return sl_dim_known(m->graph->symbols, y->shape[y->rank - 1]) ? y->shape[y->rank - 1] : -1;
}

const char *sl_read_per_column(const sl_match *m, const sl_value *constant, sl_per_column *out) {
    *out = (sl_per_column){.number = 1};
    if (!sl_value_scalar(constant, &out->number)) out->row = constant->tensor.data;
    bool fits = sl_match_keeps_shape(m, m->node[0]->out[0]) &&
                (!out->row || sl_value_is_row(constant, columns(m)));
    return fits ? NULL : "the constant does not have one number per column";
}

static double at(sl_per_column given, int64_t column) {
    if (!given.row) return given.number;
    return given.divides ? given.number / given.row[column] : given.number * given.row[column];
}

static double entry(const sl_value *row, int64_t column, double otherwise) {
    return row ? sl_tensor_real(&row->tensor, column) : otherwise;
}

static double old_alpha(const sl_match *m) {
    return m->node[0]->op == &sl_op_matmul ? 1 : m->node[0]->attr[SL_LINEAR_ALPHA].real;
}

/* A row of factors goes into the scale, and a single one into alpha. */
static double new_alpha(const sl_match *m, sl_affine_step step) {
    return old_alpha(m) * (step.factor.row ? 1 : step.factor.number);
}

static double new_scale(const sl_match *m, sl_affine_step step, int64_t column) {
    return entry(m->value[SL_LINEAR_SCALE], column, 1) *
           (step.factor.row ? at(step.factor, column) : 1);
}

static double new_bias(const sl_match *m, sl_affine_step step, int64_t column) {
    return entry(m->value[SL_LINEAR_BIAS], column, 0) * at(step.factor, column) +
           at(step.addend, column);
}

static bool has_bias(const sl_match *m, sl_affine_step step) {
    return m->value[SL_LINEAR_BIAS] || step.addend.row || step.addend.number != 0;
}

const char *sl_product_refuses(const sl_match *m, sl_affine_step step) {
    const int64_t count = columns(m);
    if (has_bias(m, step) && count < 0) return "the product has no fixed number of columns";
    bool stored = sl_value_is_weight(m->value[SL_LINEAR_WEIGHT]) || step.addend.row ||
                  m->value[SL_LINEAR_BIAS];
    if (has_bias(m, step) && !stored && count > MOST_COLUMNS)
        return "the product has too many columns";
    bool has_rows = has_bias(m, step) || step.factor.row || m->value[SL_LINEAR_SCALE];
    /* Multiplying out (y + bias) * factor must not meet 0 * inf or inf - inf where it did not. */
    const float alpha = (float)new_alpha(m, step);
    bool safe = isnormal(alpha);
    for (int64_t i = 0; safe && has_rows && i < count; i++) {
        const float scale = (float)new_scale(m, step, i);
        const double bias = new_bias(m, step, i);
        safe =
            isnormal(scale) && isnormal(alpha * scale) && !isfinite(bias) == !isfinite((float)bias);
    }
    return safe ? NULL : "a factor is zero, or a number is beyond float32's normal range";
}

typedef double row_entry(const sl_match *m, sl_affine_step step, int64_t column);

static sl_code make_row(sl_match *m, sl_affine_step step, row_entry *compute, sl_value **out_row) {
    sl_tensor row = sl_tensor_shaped(SL_F32, 1, (sl_dim[]){columns(m)});
    SL_TRY(sl_tensor_allocate(&row, m->st));
    for (int64_t i = 0; i < row.shape[0]; i++) ((float *)row.data)[i] = (float)compute(m, step, i);
    *out_row = sl_graph_constant(m->graph, m->root->name, &row);
    sl_tensor_release(&row);
    return *out_row ? SL_OK : sl_no_memory(m->st);
}

sl_code sl_product_absorb(sl_match *m, sl_affine_step step) {
    sl_value *const old[] = {m->value[SL_LINEAR_BIAS], m->value[SL_LINEAR_SCALE]};
    if (has_bias(m, step)) SL_TRY(make_row(m, step, new_bias, &m->value[SL_LINEAR_BIAS]));
    if (step.factor.row) SL_TRY(make_row(m, step, new_scale, &m->value[SL_LINEAR_SCALE]));
    sl_node *node = sl_create_product(m);
    if (node) sl_node_attr(node, "alpha")->real = new_alpha(m, step);
    SL_TRY(sl_match_replace(m, node));
    /* At once, or a long chain of steps would hold a row for each. */
    for (size_t i = 0; i < SL_COUNT_OF(old); i++)
        if (old[i] && !old[i]->readers.count && !old[i]->exported)
            sl_tensor_release(&old[i]->tensor);
    return SL_OK;
}
