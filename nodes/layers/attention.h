/* What the two files of ONNX's Attention share. */
#pragma once

#include "nodes/layers/terms.h"

enum { SL_Q, SL_K, SL_V, SL_MASK, SL_PAST_KEY, SL_PAST_VALUE, SL_KEY_LENGTHS };
enum {
    SL_IS_CAUSAL,
    SL_Q_HEADS,
    SL_KV_HEADS,
    SL_SCORE_SCALE,
    SL_SOFTCAP,
    SL_LEFT_WINDOW,
    SL_RIGHT_WINDOW,
    SL_SCORES_MODE,
    SL_PAD_MASK,
};
/* Of Q, K and V in heads. Scores have their keys in the place of the width. */
enum { SL_BATCH_AXIS, SL_HEADS_AXIS, SL_TOKENS_AXIS, SL_WIDTH_AXIS };

/* What the node adds to the scores of q and k, which are in heads and include the past: its mask,
 * with -inf for the keys that a query may not see. NULL if there is nothing to add. */
sl_value *sl_attention_bias(sl_formula *f, sl_value *q, sl_value *k);
