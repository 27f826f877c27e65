/* What the rules that pack a batch's tokens share. */
#pragma once

#include "engine/graph.h"

/* How many of the operand's first axes stand for those of the output's [rows, tokens, ...]: both,
 * only the tokens, or 0 for one that is the same for all tokens, as weights are. -1 if it is none
 * of these. */
int sl_token_axes(const sl_graph *graph, const sl_node *node, int input);
/* Whether each token of the node's one output depends on that token of its operands alone. */
bool sl_is_token_wise(const sl_graph *graph, const sl_node *node);
