/* What the rules on convolutions share. */
#pragma once

#include "fusion/match.h"
#include "nodes/spatial/batch_norm.h"
#include "nodes/spatial/conv.h"

/* Puts a convolution in m->node[0], and its operands in m->value[]. */
void sl_note_conv(sl_match *m, sl_node *conv);
/* Takes and notes the value's producer, if that is a convolution with a known rank. */
bool sl_take_conv(sl_match *m, const sl_value *value);
/* The planner's form of it, on m->value[] and with the attributes that it had. */
sl_node *sl_create_conv(sl_match *m);

/* Whether all of a batch norm's operands but x are constants; and if so, a channel's terms. */
bool sl_norm_is_constant(const sl_node *norm);
sl_batch_norm_terms sl_norm_terms(const sl_node *norm, int64_t channel);

/* The side of the tiles in which Winograd's method would repay itself there, or 0. */
int sl_winograd_side(const sl_graph *graph, const sl_node *conv);
