/* ONNX's Attention in the forms that encoders use, spelt in basic operators. */
#include <math.h>

#include "io/onnx/step.h"
#include "nodes/math/ops.h"
#include "nodes/nn/ops.h"
#include "nodes/tensor/ops.h"

enum { Q, K, V, MASK, FIRST_CACHE_INPUT, INPUT_COUNT = 7 };
enum { HEADS_AXIS = 1, WIDTH_AXIS = 3 }; /* of [batch, heads, tokens, width] */

static const int64_t swap_heads_and_tokens[] = {0, 2, 1, 3}, swap_last_two[] = {0, 1, 3, 2};

static void refuse_other_forms(sl_onnx_step *step) {
    static const char *const caches[] = {"past_key", "past_value", "nonpad_kv_seqlen"};
    static const struct {
        const char *name;
        int64_t off;
    } switches[] = {{"is_causal", 0}, {"left_window_size", -1}, {"right_window_size", -1}};
    for (int i = FIRST_CACHE_INPUT; i < INPUT_COUNT; i++)
        if (sl_onnx_operand(step, i))
            sl_onnx_refuse(step, SL_UNSUPPORTED, "input %s is not supported",
                           caches[i - FIRST_CACHE_INPUT]);
    for (size_t i = 0; i < SL_COUNT_OF(switches); i++)
        if (sl_onnx_take_integer(step, switches[i].name, switches[i].off) != switches[i].off)
            sl_onnx_refuse(step, SL_UNSUPPORTED, "%s is not supported", switches[i].name);
    if (sl_onnx_take_real(step, "softcap", 0) != 0)
        sl_onnx_refuse(step, SL_UNSUPPORTED, "softcap is not supported");
    int rank = step->in[Q]->tensor.rank;
    if ((rank != 3 && rank != 4) || step->in[K]->tensor.rank != rank ||
        step->in[V]->tensor.rank != rank)
        sl_onnx_refuse(step, SL_UNSUPPORTED, "Q, K and V must all be known to have 3 or 4 axes");
    if (!sl_dtype_in(step->in[Q]->tensor.dtype, SL_FLOATS))
        sl_onnx_refuse(step, SL_INVALID_INPUT, "Q is %s; expected floats",
                       sl_dtype_name(step->in[Q]->tensor.dtype));
}

static sl_value *permuted(sl_onnx_step *step, const char *part, sl_value *x, const int64_t perm[]) {
    return sl_onnx_emit(step, part, &sl_op_transpose, SL_ONNX_OF(x),
                        SL_ONNX_SET({"perm", {.integers = perm, .count = 4}}));
}

/* Keeps the batch and tokens axes and gives the rest these sizes. */
static sl_value *reshaped(sl_onnx_step *step, const char *part, sl_value *x, const int64_t shape[],
                          int rank) {
    sl_value *sizes = sl_onnx_integers(step, shape, rank);
    return sl_onnx_emit(step, part, &sl_op_reshape, SL_ONNX_OF(x, sizes), NULL);
}

/* A fixed size, or -1 for reshape to work out; that fails only on an empty batch. */
static int64_t fixed(const sl_onnx_step *step, sl_dim size) {
    return sl_dim_known(step->builder->graph->symbols, size) ? size : -1;
}

static sl_value *in_heads(sl_onnx_step *step, const char *part, sl_value *x, int64_t heads) {
    if (x->tensor.rank != 3) return x;
    if (heads < 1) {
        sl_onnx_refuse(step, SL_INVALID_INPUT, "3 axes need q_num_heads and kv_num_heads");
        return NULL;
    }
    int64_t hidden = fixed(step, x->tensor.shape[2]);
    x = reshaped(step, part, x, (int64_t[]){0, 0, heads, hidden < 0 ? -1 : hidden / heads}, 4);
    return permuted(step, part, x, swap_heads_and_tokens);
}

static sl_value *joined_heads(sl_onnx_step *step, sl_value *y) {
    if (!y) return NULL;
    sl_dim hidden = sl_dim_mul(step->builder->graph->symbols, y->tensor.shape[HEADS_AXIS],
                               y->tensor.shape[WIDTH_AXIS]);
    y = permuted(step, "tokens", y, swap_heads_and_tokens);
    return reshaped(step, "join", y, (int64_t[]){0, 0, fixed(step, hidden)}, 3);
}

static double scale_of(sl_onnx_step *step, const sl_value *q) {
    int64_t width = fixed(step, q->tensor.shape[WIDTH_AXIS]);
    double scale = sl_onnx_take_real(step, "scale", width > 0 ? 1 / sqrt((double)width) : NAN);
    if (isnan(scale))
        sl_onnx_refuse(step, SL_UNSUPPORTED, "heads without a fixed size need the attribute scale");
    return scale;
}

/* A query that may attend to no key gets zeros, where softmax alone would give NaN. */
static sl_value *masked_softmax(sl_onnx_step *step, sl_value *scores, sl_value *mask) {
    if (!mask || !scores)
        return sl_onnx_emit(step, "softmax", &sl_op_softmax, SL_ONNX_OF(scores), NULL);
    sl_value *zero = sl_onnx_scalar(step, scores->tensor.dtype, 0);
    sl_value *never = sl_onnx_scalar(step, scores->tensor.dtype, -INFINITY);
    sl_value *keys = mask->tensor.rank == 0 ? NULL : sl_onnx_integers(step, (int64_t[]){-1}, 1);
    if (mask->tensor.dtype == SL_BOOL)
        mask = sl_onnx_emit(step, "bias", &sl_op_where, SL_ONNX_OF(mask, zero, never), NULL);
    sl_value *best = sl_onnx_emit(step, "best", &sl_op_reduce_max, SL_ONNX_OF(mask, keys), NULL);
    sl_value *blind = sl_onnx_emit(step, "blind", &sl_op_equal, SL_ONNX_OF(best, never), NULL);
    scores = sl_onnx_emit(step, "masked", &sl_op_add, SL_ONNX_OF(scores, mask), NULL);
    sl_value *odds = sl_onnx_emit(step, "softmax", &sl_op_softmax, SL_ONNX_OF(scores), NULL);
    return sl_onnx_emit(step, "odds", &sl_op_where, SL_ONNX_OF(blind, zero, odds), NULL);
}

void sl_onnx_attention(sl_onnx_step *step) {
    if (!sl_onnx_expect(step, 3, INPUT_COUNT)) return;
    refuse_other_forms(step);
    int64_t q_heads = sl_onnx_take_integer(step, "q_num_heads", 0);
    int64_t kv_heads = sl_onnx_take_integer(step, "kv_num_heads", 0);
    sl_value *q = in_heads(step, "q", step->in[Q], q_heads);
    sl_value *k = in_heads(step, "k", step->in[K], kv_heads);
    sl_value *v = in_heads(step, "v", step->in[V], kv_heads);
    if (step->st.code != SL_OK || !q || !k) return;
    sl_dim shared = k->tensor.shape[HEADS_AXIS];
    if (shared != 1 &&
        sl_dim_differ(step->builder->graph->symbols, q->tensor.shape[HEADS_AXIS], shared))
        sl_onnx_refuse(step, SL_UNSUPPORTED, "grouped-query attention is not supported");

    q = sl_onnx_emit(step, "scale", &sl_op_scale, SL_ONNX_OF(q),
                     SL_ONNX_SET({"factor", {.real = scale_of(step, q)}}));
    k = permuted(step, "keys", k, swap_last_two);
    sl_value *scores = sl_onnx_emit(step, "scores", &sl_op_matmul, SL_ONNX_OF(q, k), NULL);
    sl_value *odds = masked_softmax(step, scores, sl_onnx_operand(step, MASK));
    sl_value *y = sl_onnx_emit(step, NULL, &sl_op_matmul, SL_ONNX_OF(odds, v), NULL);
    step->out[0] = step->in[Q]->tensor.rank == 3 ? joined_heads(step, y) : y;
}
