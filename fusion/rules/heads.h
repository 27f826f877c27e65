/* Recognising how an exporter moves attention heads about, by what the moves do to elements. */
#pragma once

#include "fusion/match.h"

/* Whether the node only reshapes or transposes its first operand. */
bool sl_is_move(const sl_node *node);
/* If the node multiplies by a constant number: takes it, folds that into *scale and gives its other
 * operand. Otherwise NULL. */
sl_value *sl_take_scaling(sl_match *m, const sl_value *value, double *scale);

/* Takes the moves and scalings by which `split` comes from a value of [rows, tokens, heads *
 * depth], and gives that value, or NULL. `split` is [rows, heads, tokens, depth], with the last two
 * the other way round if `transposed`. */
sl_value *sl_take_split_heads(sl_match *m, sl_value *split, bool transposed, double *scale);
/* The reverse: gives the [rows, heads, tokens, depth] that the root's output comes from, or NULL.
 */
sl_value *sl_take_joined_heads(sl_match *m);
