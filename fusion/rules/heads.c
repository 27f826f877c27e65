#include "fusion/rules/heads.h"

#include <math.h>

#include "nodes/math/ops.h"
#include "nodes/tensor/ops.h"

enum { MOST_MOVES = 8, SAMPLES = 64 };

bool sl_is_move(const sl_node *node) {
    const sl_op *moves[] = {&sl_op_reshape, &sl_op_transpose, &sl_op_flatten,
                            &sl_op_squeeze, &sl_op_unsqueeze, &sl_op_identity};
    for (size_t i = 0; node && i < SL_COUNT_OF(moves); i++)
        if (node->op == moves[i]) return node->in[0]->tensor.rank != SL_UNKNOWN_RANK;
    return false;
}

sl_value *sl_take_scaling(sl_match *m, const sl_value *value, double *scale) {
    const sl_node *node = value->producer;
    double factor = 0;
    int side = 0;
    if (node && node->op == &sl_op_scale && node->attr[SL_SCALE_BIAS].real == 0)
        factor = node->attr[SL_SCALE_FACTOR].real;
    else if (node && node->op == &sl_op_div && sl_value_scalar(node->in[1], &factor))
        factor = 1 / factor;
    else if (node && node->op == &sl_op_mul && !sl_value_scalar(node->in[1], &factor))
        side = sl_value_scalar(node->in[0], &factor);
    if (!node || !isnormal((float)factor) ||
        !sl_tensor_same_shape(&node->in[side]->tensor, &value->tensor) ||
        !sl_match_take(m, value, node->op))
        return NULL;
    *scale *= factor;
    return node->in[side];
}

/* Moves, last first, and small sizes for their symbols that differ from each other. */
typedef struct {
    const sl_graph *graph;
    const sl_node *moves[MOST_MOVES];
    int count;
    sl_dim symbols[SL_MAX_RANK];
    int symbol_count;
} route;

static int64_t trial_size(void *context, sl_dim symbol) {
    static const int64_t sizes[SL_MAX_RANK] = {3, 5, 7, 11, 13, 17, 19, 23};
    route *r = context;
    int at = 0;
    while (at < r->symbol_count && r->symbols[at] != symbol) at++;
    if (at == SL_MAX_RANK) return -1;
    if (at == r->symbol_count) r->symbols[r->symbol_count++] = symbol;
    return sizes[at];
}

/* A dense tensor of the value's shape at the trial sizes; without axes if it has no elements. */
static sl_tensor trial_shape(route *r, const sl_value *value) {
    sl_tensor t = value->tensor;
    for (int axis = 0; axis < t.rank; axis++)
        if (!sl_dim_evaluate(r->graph->symbols, t.shape[axis], trial_size, r, &t.shape[axis]) ||
            t.shape[axis] < 1)
            return (sl_tensor){0};
    sl_tensor_attach(&t, NULL);
    return sl_tensor_count(&t) < INT64_C(1) << 40 ? t : (sl_tensor){0};
}

/* Where, in row-major order, an element of the route's end lay at its start. */
static int64_t origin(route *r, int64_t index) {
    for (int i = 0; i < r->count; i++) {
        const sl_node *move = r->moves[i];
        if (move->op != &sl_op_transpose) continue;
        sl_tensor from = trial_shape(r, move->in[0]);
        int64_t moved = 0;
        for (int axis = from.rank - 1; axis >= 0; axis--) {
            int64_t source =
                move->attr[0].count ? move->attr[0].integers[axis] : from.rank - 1 - axis;
            if (source < 0) source += from.rank;
            moved += index % from.shape[source] * from.strides[source];
            index /= from.shape[source];
        }
        index = moved;
    }
    return index;
}

/* Whether the route, in its direction, takes element (row, token, head * depth + i) of `joined` to
 * (row, head, token, i) of `split`. */
static bool moves_heads(route *r, const sl_value *joined, const sl_value *split, bool transposed,
                        bool splits) {
    const sl_tensor *a = &joined->tensor, *b = &split->tensor;
    const int token_axis = transposed ? 3 : 2, depth_axis = transposed ? 2 : 3;
    sl_symbols *symbols = r->graph->symbols;
    if (a->rank != 3 || b->rank != 4 || a->shape[0] != b->shape[0] ||
        a->shape[1] != b->shape[token_axis] || !sl_dim_known(symbols, a->shape[2]) ||
        !sl_dim_known(symbols, b->shape[1]) ||
        a->shape[2] != sl_dim_mul(symbols, b->shape[1], b->shape[depth_axis]))
        return false;
    sl_tensor x = trial_shape(r, joined), y = trial_shape(r, split);
    if (!x.rank || !y.rank) return false;
    for (uint64_t sample = 0; sample < SAMPLES; sample++) {
        int64_t at = (int64_t)((sample * UINT64_C(0x9e3779b97f4a7c15) >> 16) %
                               (uint64_t)sl_tensor_count(&x));
        int64_t column = at % x.shape[2], depth = y.shape[depth_axis];
        int64_t to = at / x.strides[0] * y.strides[0] + column / depth * y.strides[1] +
                     at / x.shape[2] % x.shape[1] * y.strides[token_axis] +
                     column % depth * y.strides[depth_axis];
        if (origin(r, splits ? to : at) != (splits ? at : to)) return false;
    }
    return true;
}

static sl_value *take_move(sl_match *m, route *r, const sl_value *value) {
    const sl_node *node = value->producer;
    if (!sl_is_move(node) || r->count == MOST_MOVES || !sl_match_take(m, value, node->op))
        return NULL;
    r->moves[r->count++] = node;
    return node->in[0];
}

sl_value *sl_take_split_heads(sl_match *m, sl_value *split, bool transposed, double *scale) {
    route r = {.graph = m->graph};
    sl_value *value = split;
    while (value && !moves_heads(&r, value, split, transposed, true)) {
        sl_value *scaled = scale ? sl_take_scaling(m, value, scale) : NULL;
        value = scaled ? scaled : take_move(m, &r, value);
    }
    for (sl_value *scaled; value && scale && value->readers.count == 1 && !value->exported &&
                           (scaled = sl_take_scaling(m, value, scale));)
        value = scaled;
    return value;
}

sl_value *sl_take_joined_heads(sl_match *m) {
    route r = {.graph = m->graph};
    sl_value *value = m->root->out[0];
    if (value->tensor.rank != 3) return NULL;
    while (value &&
           (sl_is_move(value->producer) || !moves_heads(&r, m->root->out[0], value, false, false)))
        value = take_move(m, &r, value);
    return value;
}
