/* einsum as diagonals, sums, transposes and matrix products of two operands at a time. */
#include <math.h>
#include <string.h>

#include "engine/alloc.h"
#include "nodes/layers/equation.h"
#include "nodes/layers/ops.h"
#include "nodes/layers/terms.h"
#include "nodes/math/elementwise.h"
#include "nodes/math/ops.h"
#include "nodes/nn/ops.h"
#include "nodes/tensor/ops.h"

/* The next pair is the best of so many operands, where a size that varies counts as nominal. */
enum { OPERANDS_COMPARED = 8, NOMINAL_SIZE = 32 };

typedef struct {
    sl_value *value;
    sl_labels labels;
} operand;

typedef struct {
    sl_formula f;
    operand *left; /* still to be multiplied */
    int count;
    sl_labels output;
    int uses[SL_LABELS];     /* by those operands and the output */
    sl_dim sizes[SL_LABELS]; /* broadcast over the inputs */
} einsum;

static void count_uses(einsum *e, const sl_labels *labels, int step) {
    for (int i = 0; i < labels->count; i++) e->uses[labels->at[i]] += step;
}

static int axis_of(const sl_labels *labels, int label) {
    int axis = 0;
    while (axis < labels->count && labels->at[axis] != label) axis++;
    return axis;
}

static void append(einsum *e, sl_labels *to, const sl_labels *from, sl_label_set wanted) {
    for (int i = 0; i < from->count; i++) {
        if (!(wanted & sl_label_bit(from->at[i]))) continue;
        if (to->count < SL_MAX_RANK)
            to->at[to->count++] = from->at[i];
        else
            sl_formula_refuse(&e->f, SL_UNSUPPORTED, "a step would have more than %d axes",
                              SL_MAX_RANK);
    }
}

static sl_labels among(einsum *e, const sl_labels *from, sl_label_set wanted) {
    sl_labels chosen = {0};
    append(e, &chosen, from, wanted);
    return chosen;
}

static sl_labels in_a_row(einsum *e, sl_labels first, sl_labels second, sl_labels third) {
    append(e, &first, &second, UINT64_MAX);
    append(e, &first, &third, UINT64_MAX);
    return first;
}

static sl_value *arranged(einsum *e, const operand *x, sl_labels order) {
    int64_t perm[SL_MAX_RANK];
    for (int i = 0; i < order.count; i++) perm[i] = axis_of(&x->labels, order.at[i]);
    return sl_term_transpose(&e->f, "transpose", x->value, perm, order.count);
}

/* The axes of x that have one of these labels, which x then loses; NULL if there are none. */
static sl_value *drop_labels(einsum *e, operand *x, sl_label_set labels) {
    const sl_labels dropped = among(e, &x->labels, labels);
    int64_t axes[SL_MAX_RANK];
    for (int i = 0; i < dropped.count; i++) axes[i] = axis_of(&x->labels, dropped.at[i]);
    x->labels = among(e, &x->labels, ~labels);
    count_uses(e, &dropped, -1);
    return dropped.count ? sl_formula_integers(&e->f, axes, dropped.count) : NULL;
}

static void take_diagonals(einsum *e, operand *x) {
    for (int axis = x->labels.count - 1; axis > 0; axis--) {
        const int first = axis_of(&x->labels, x->labels.at[axis]);
        if (first == axis) continue;
        x->value =
            sl_formula_add(&e->f, "diagonal", &sl_op_diagonal, SL_OF(x->value),
                           SL_SET({"first", {.integer = first}}, {"second", {.integer = axis}}));
        memmove(x->labels.at + axis, x->labels.at + axis + 1,
                (size_t)(--x->labels.count - axis) * sizeof(int));
    }
}

static void note_sizes(einsum *e, const operand *x) {
    sl_symbols *symbols = e->f.graph->symbols;
    for (int axis = 0; axis < x->labels.count; axis++) {
        const sl_dim own = sl_term_dim(&e->f, x->value, axis);
        sl_dim *size = &e->sizes[x->labels.at[axis]];
        if (!sl_dim_broadcast(symbols, *size, own, size))
            sl_formula_refuse(&e->f, SL_INVALID_INPUT, "%s stands for both %s and %s",
                              sl_label_text(x->labels.at[axis]).text,
                              sl_dim_text(symbols, *size).text, sl_dim_text(symbols, own).text);
    }
}

/* An axis of size 1 that is broadcast is as good as none. */
static void squeeze_broadcasts(einsum *e, operand *x) {
    sl_label_set broadcast = 0;
    for (int axis = 0; axis < x->labels.count; axis++)
        if (sl_term_dim(&e->f, x->value, axis) == 1 && e->sizes[x->labels.at[axis]] != 1)
            broadcast |= sl_label_bit(x->labels.at[axis]);
    sl_value *axes = drop_labels(e, x, broadcast);
    if (axes) x->value = sl_term_pair(&e->f, "squeeze", &sl_op_squeeze, x->value, axes);
}

static sl_label_set used_this_often(const einsum *e, int uses) {
    sl_label_set set = 0;
    for (int label = 0; label < SL_LABELS; label++)
        if (e->uses[label] == uses) set |= sl_label_bit(label);
    return set;
}

static void sum_private_axes(einsum *e, operand *x) {
    sl_value *axes = drop_labels(e, x, used_this_often(e, 1));
    if (axes)
        x->value = sl_formula_add(&e->f, "sum", &sl_op_reduce_sum, SL_OF(x->value, axes),
                                  SL_SET({"keepdims", {.integer = false}}));
}

/* x with all these labels, in their order, and size 1 for those that it lacks. */
static sl_value *spread(einsum *e, const operand *x, const sl_labels *all) {
    const sl_label_set own = sl_labels_set(&x->labels);
    int64_t axes[SL_MAX_RANK];
    int count = 0;
    for (int i = 0; i < all->count; i++)
        if (!(own & sl_label_bit(all->at[i]))) axes[count++] = i;
    return sl_term_unsqueeze(&e->f, arranged(e, x, among(e, all, own)), axes, count);
}

static operand outer_product(einsum *e, const operand *a, const operand *b) {
    operand y = {.labels = a->labels};
    append(e, &y.labels, &b->labels, ~sl_labels_set(&a->labels));
    if (sl_labels_set(&y.labels) == sl_labels_set(&e->output)) y.labels = e->output;
    sl_value *left = spread(e, a, &y.labels), *right = spread(e, b, &y.labels);
    y.value = sl_term_pair(&e->f, "product", &sl_op_mul, left, right);
    return y;
}

/* Summed axes are merged, so those that only a request can compare are broadcast first, which also
 * checks them. */
static void broadcast_summed(einsum *e, operand *x, const operand *other, sl_label_set summed) {
    sl_value *sizes[SL_MAX_RANK];
    bool open = false;
    for (int axis = 0; axis < x->labels.count; axis++) {
        const int label = x->labels.at[axis], theirs = axis_of(&other->labels, label);
        const sl_dim own = sl_term_dim(&e->f, x->value, axis);
        const bool differs = summed & sl_label_bit(label) &&
                             !sl_dim_known(e->f.graph->symbols, own) &&
                             own != sl_term_dim(&e->f, other->value, theirs);
        sizes[axis] =
            differs ? sl_term_size(&e->f, other->value, theirs) : sl_term_number(&e->f, 1);
        open |= differs;
    }
    if (open)
        x->value = sl_term_pair(&e->f, "broadcast", &sl_op_expand, x->value,
                                sl_term_join(&e->f, sizes, x->labels.count));
}

/* Rows stay apart in a merged axis only as its outer factor. */
static sl_labels rows_first(einsum *e, sl_labels labels) {
    sl_label_set rows = 0;
    for (int i = 0; i < labels.count; i++)
        if (sl_graph_find_space(e->f.graph, e->sizes[labels.at[i]]) >= 0)
            rows |= sl_label_bit(labels.at[i]);
    return in_a_row(e, among(e, &labels, rows), among(e, &labels, ~rows), (sl_labels){0});
}

static sl_value *merged_size(einsum *e, sl_value *x, int first, int count) {
    if (count == 0) return sl_term_number(&e->f, 1);
    sl_value *sizes = sl_term_sizes(&e->f, x, first, first + count);
    return sl_formula_add(&e->f, "count", &sl_op_reduce_prod, SL_OF(sizes), NULL);
}

/* After the batch's axes, so many of x's become the rows of a matrix, and so many its columns. */
static sl_value *as_matrices(einsum *e, sl_value *x, int batch, int down, int across) {
    if (down == 1 && across == 1) return x;
    sl_value *rows = merged_size(e, x, batch, down),
             *columns = merged_size(e, x, batch + down, across);
    return sl_term_reshape(&e->f, "matrix", x,
                           SL_OF(sl_term_sizes(&e->f, x, 0, batch), rows, columns));
}

static operand matrix_product(einsum *e, operand *a, operand *b, sl_label_set summed) {
    sl_formula *f = &e->f;
    broadcast_summed(e, a, b, summed);
    broadcast_summed(e, b, a, summed);
    const sl_label_set shared = sl_labels_set(&a->labels) & sl_labels_set(&b->labels);
    const sl_labels batch = among(e, &a->labels, shared & ~summed),
                    k = among(e, &a->labels, summed);
    const sl_labels m = rows_first(e, among(e, &a->labels, ~shared));
    const sl_labels n = rows_first(e, among(e, &b->labels, ~shared));
    sl_value *left = arranged(e, a, in_a_row(e, batch, m, k));
    sl_value *right = arranged(e, b, in_a_row(e, batch, k, n));
    /* Against a single matrix, the product takes any number of axes for its rows. */
    const int kept = batch.count == 0 && m.count > 1 ? m.count - 1 : 0;
    sl_value *rows = as_matrices(e, left, batch.count + kept, m.count - kept, k.count);
    sl_value *columns = as_matrices(e, right, batch.count, k.count, n.count);
    operand y = {sl_term_pair(f, "product", &sl_op_matmul, rows, columns),
                 in_a_row(e, batch, m, n)};
    if (m.count - kept == 1 && n.count == 1) return y;
    sl_value *outer = sl_term_sizes(f, y.value, 0, batch.count);
    sl_value *down = sl_term_sizes(f, left, batch.count, batch.count + m.count);
    sl_value *across = sl_term_sizes(f, right, batch.count + k.count, SL_MAX_RANK);
    y.value = sl_term_reshape(f, "axes", y.value, SL_OF(outer, down, across));
    return y;
}

static sl_label_set summed_by(const einsum *e, const operand *a, const operand *b) {
    return sl_labels_set(&a->labels) & sl_labels_set(&b->labels) & used_this_often(e, 2);
}

static double result_size(const einsum *e, const operand *a, const operand *b) {
    sl_label_set kept =
        (sl_labels_set(&a->labels) | sl_labels_set(&b->labels)) & ~summed_by(e, a, b);
    double count = 1;
    if (__builtin_popcountll(kept) > SL_MAX_RANK) return INFINITY;
    for (; kept; kept &= kept - 1) {
        const sl_dim size = e->sizes[__builtin_ctzll(kept)];
        count *= sl_dim_known(e->f.graph->symbols, size) ? (double)size : NOMINAL_SIZE;
    }
    return count;
}

/* Replaces the pair with the smallest product by that product. */
static void multiply_best_pair(einsum *e) {
    operand *a = &e->left[0], *b = &e->left[1];
    for (int j = 2; j < SL_MIN(e->count, OPERANDS_COMPARED); j++)
        for (int i = 0; i < j; i++)
            if (result_size(e, &e->left[i], &e->left[j]) < result_size(e, a, b))
                a = &e->left[i], b = &e->left[j];
    const sl_label_set summed = summed_by(e, a, b);
    /* Weights are packed only on the right. */
    const bool swaps = sl_value_constant(a->value) && !sl_value_constant(b->value);
    const operand y = !summed ? outer_product(e, a, b)
                      : swaps ? matrix_product(e, b, a, summed)
                              : matrix_product(e, a, b, summed);
    count_uses(e, &a->labels, -1);
    count_uses(e, &b->labels, -1);
    count_uses(e, &y.labels, 1);
    *a = y;
    *b = *e->left++;
    e->count--;
}

static sl_value *evaluate(einsum *e, const sl_labels inputs[]) {
    static const int64_t in_order[SL_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    sl_value *const *in = e->f.node->in;
    const sl_dtype given = in[0]->tensor.dtype;
    for (int label = 0; label < SL_LABELS; label++) e->sizes[label] = 1;
    count_uses(e, &e->output, 1);
    for (int i = 0; i < e->count; i++) {
        operand *x = &e->left[i];
        *x = (operand){sl_term_cast(&e->f, "x", in[i], sl_working_type(given)), inputs[i]};
        /* Where a request decides the rank, this holds it to the term. */
        x->value = sl_term_transpose(&e->f, "x", x->value, in_order, x->labels.count);
        take_diagonals(e, x);
        note_sizes(e, x);
        count_uses(e, &x->labels, 1);
    }
    for (int i = 0; i < e->count; i++) squeeze_broadcasts(e, &e->left[i]);
    for (int i = 0; i < e->count; i++) sum_private_axes(e, &e->left[i]);
    while (e->count > 1 && !sl_formula_failed(&e->f)) multiply_best_pair(e);
    return sl_term_cast(&e->f, "y", arranged(e, e->left, e->output), given);
}

static sl_code lower(sl_graph *graph, sl_node *node, sl_status *st) {
    const char *equation = node->attr[0].text;
    operand *operands = sl_calloc((size_t)node->in_count, sizeof *operands);
    sl_labels *inputs = sl_calloc((size_t)node->in_count, sizeof *inputs);
    einsum e = {sl_formula_begin(graph, node, st), operands, node->in_count};
    if (!operands || !inputs)
        sl_no_memory(st);
    else if (sl_equation_read(equation, node->in, e.count, inputs, &e.output, st) == SL_OK)
        node->out[0] = evaluate(&e, inputs);
    sl_free(operands);
    sl_free(inputs);
    return st->code == SL_OK ? SL_OK : sl_context(st, "equation '%.80s'", equation);
}

const sl_op sl_op_einsum = {
    .name = "einsum",
    .summary = "Sums of products in Einstein's notation, as in NumPy.",
    .onnx = "Einsum",
    .inputs = (const sl_port[]){{"x", SL_NUMBERS, SL_PORT_T | SL_PORT_MANY}, {0}},
    .outputs = sl_same_output,
    .attributes =
        (const sl_attribute[]){
            {"equation", SL_ATTR_TEXT, "A letter for each axis, as in 'bij,bjk->bik'.",
             .required = true},
            {0},
        },
    .lower = lower,
};
