/* The operators that the planner makes of a transformer's encoder.
 *
 * Packed values hold a batch's tokens end to end, as [1, total, ...] in place of [rows, tokens,
 * ...]. Their axes keep their numbers, so an operator that treats each token alone runs on them as
 * it is. Row r is tokens offsets[r] up to offsets[r + 1]. */
#pragma once

#include "engine/op.h"
#include "kernels/nn/attention.h"

/* Q, K and V are [rows, tokens, heads * depth], or Q alone is given and holds all three side by
 * side. key_bias is [rows, keys], and bias broadcasts to [rows, heads, queries, keys]. */
extern const sl_op sl_op_attention;
/* The same on packed values. With `first_only`, Q and the output are [rows, 1, heads * depth]. */
extern const sl_op sl_op_packed_attention;
enum {
    SL_ATTENTION_Q,
    SL_ATTENTION_K,
    SL_ATTENTION_V,
    SL_ATTENTION_KEY_BIAS,
    SL_ATTENTION_BIAS,
    SL_ATTENTION_OFFSETS,
    SL_ATTENTION_PORTS
};
enum { SL_ATTENTION_HEADS, SL_ATTENTION_SCALE, SL_ATTENTION_ZEROING, SL_ATTENTION_FIRST_ONLY };

/* (mask; form, fill): what a model adds to the scores of each key. */
extern const sl_op sl_op_key_bias;
enum { SL_KEY_BIAS_FORM, SL_KEY_BIAS_FILL };
typedef enum { SL_MASK_UNLESS_ZERO, SL_MASK_ONLY_ONE, SL_MASK_LINEAR, SL_MASK_FORMS } sl_mask_form;
/* All forms give 0 for 1 and `fill` for 0; they differ on other numbers. */
float sl_key_bias(sl_mask_form form, float fill, double mask);

/* (mask): offsets [rows + 1], and places [1, total] in the padded batch. It keeps the tokens whose
 * mask is not 0, each row's first, and all of a row without a 1, where masked keys have weight. */
extern const sl_op sl_op_kept_tokens;
enum { SL_KEPT_OFFSETS, SL_KEPT_PLACES };
/* (x, mask, places; leading): packs x, whose first `leading` axes broadcast to the mask's last. */
extern const sl_op sl_op_pack_tokens;
/* (packed, offsets): each row's first token, as [rows, 1, ...]. */
extern const sl_op sl_op_first_tokens;
/* (hidden, mask, offsets): `pool` on packed values. */
extern const sl_op sl_op_packed_pool;
