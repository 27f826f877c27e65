/* Masks, causality, windows and lengths, as one term to add to the scores. It has only the axes
 * that it varies along, and an entry for each key, as the fused kernel wants it. */
#include <math.h>

#include "nodes/layers/attention.h"
#include "nodes/math/ops.h"
#include "nodes/tensor/ops.h"

static sl_value *selected(sl_formula *f, sl_value *allowed, sl_value *bias, sl_dtype dtype) {
    if (!bias) bias = sl_formula_scalar(f, dtype, 0);
    sl_value *never = sl_formula_scalar(f, dtype, -INFINITY);
    return sl_formula_add(f, "bias", &sl_op_where, SL_OF(allowed, bias, never), NULL);
}

/* The keys past the end of a short mask are not seen. */
static sl_value *padded(sl_formula *f, sl_value *mask, sl_value *k, sl_dtype dtype) {
    if (!mask || mask->tensor.rank == 0) return mask;
    const sl_dim have = sl_term_dim(f, mask, -1), want = sl_term_dim(f, k, SL_TOKENS_AXIS);
    if (have == want) return mask;
    if (sl_dim_differ(f->graph->symbols, have, want) && have > want)
        sl_formula_refuse(f, SL_INVALID_INPUT, "the mask has shape %s, but there are %s keys",
                          sl_shape_text(f->graph->symbols, &mask->tensor).text,
                          sl_dim_text(NULL, want).text);
    sl_value *keys = sl_term_size(f, k, SL_TOKENS_AXIS);
    sl_value *missing = sl_term_pair(f, "missing", &sl_op_sub, keys, sl_term_size(f, mask, -1));
    sl_value *shape = sl_term_join(f, SL_OF(sl_term_sizes(f, mask, 0, -1), missing));
    sl_value *never = sl_formula_scalar(f, dtype, -INFINITY);
    sl_value *rest = sl_term_pair(f, "keys_beyond_mask", &sl_op_expand, never, shape);
    return sl_formula_add(f, "whole_mask", &sl_op_concat, SL_OF(mask, rest),
                          SL_SET({"axis", {.integer = -1}}));
}

static sl_value *given_mask(sl_formula *f, sl_value *k, sl_dtype dtype) {
    sl_value *mask = f->node->in[SL_MASK];
    if (!mask) return NULL;
    mask = mask->tensor.dtype == SL_BOOL ? selected(f, mask, NULL, dtype)
                                         : sl_term_cast(f, "mask", mask, dtype);
    return f->node->attr[SL_PAD_MASK].integer ? padded(f, mask, k, dtype) : mask;
}

/* 0, 1, 2 and so on, for each token. */
static sl_value *numbered(sl_formula *f, sl_value *x) {
    sl_value *zero = sl_term_number(f, 0), *one = sl_term_number(f, 1);
    sl_value *count = sl_term_size(f, x, SL_TOKENS_AXIS);
    return sl_formula_add(f, "numbers", &sl_op_range, SL_OF(zero, count, one), NULL);
}

/* Where each query stands among the keys: after the past, or at the end of its row's length. */
static sl_value *query_places(sl_formula *f, sl_value *q, sl_value *lengths) {
    sl_value *places = sl_term_unsqueeze(f, numbered(f, q), (int64_t[]){1}, 1);
    sl_value *past = f->node->in[SL_PAST_KEY], *offset = NULL;
    if (past) offset = sl_term_size(f, past, SL_TOKENS_AXIS);
    if (lengths)
        offset = sl_term_pair(f, "offset", &sl_op_sub, lengths, sl_term_size(f, q, SL_TOKENS_AXIS));
    return offset ? sl_term_pair(f, "places", &sl_op_add, places, offset) : places;
}

static sl_value *both(sl_formula *f, sl_value *allowed, sl_value *also) {
    return allowed ? sl_term_pair(f, "allowed", &sl_op_and, allowed, also) : also;
}

/* Whether a <= b + reach. No axis is as long as the reach's cap, which keeps the sum in range. */
static sl_value *within(sl_formula *f, sl_value *a, sl_value *b, int64_t reach) {
    if (reach > 0)
        b = sl_term_pair(f, "reach", &sl_op_add, b,
                         sl_term_number(f, SL_MIN(reach, INT64_MAX / 4)));
    return sl_term_pair(f, "within", &sl_op_less_or_equal, a, b);
}

sl_value *sl_attention_bias(sl_formula *f, sl_value *q, sl_value *k) {
    if (sl_formula_failed(f)) return NULL;
    const sl_attr *attr = f->node->attr;
    const int64_t left = attr[SL_LEFT_WINDOW].integer;
    const int64_t right = attr[SL_IS_CAUSAL].integer ? 0 : attr[SL_RIGHT_WINDOW].integer;
    sl_value *mask = given_mask(f, k, q->tensor.dtype), *lengths = f->node->in[SL_KEY_LENGTHS];
    if (!lengths && left < 0 && right < 0) return mask;

    sl_value *keys = numbered(f, k), *allowed = NULL;
    if (lengths) {
        lengths = sl_term_cast(f, "lengths", lengths, SL_I64);
        lengths = sl_term_unsqueeze(f, lengths, (int64_t[]){1, 2, 3}, 3);
        allowed = sl_term_pair(f, "unpadded", &sl_op_less, keys, lengths);
    }
    sl_value *queries = left >= 0 || right >= 0 ? query_places(f, q, lengths) : NULL;
    if (left >= 0) allowed = both(f, allowed, within(f, queries, keys, left));
    if (right >= 0) allowed = both(f, allowed, within(f, keys, queries, right));
    return selected(f, allowed, mask, q->tensor.dtype);
}
