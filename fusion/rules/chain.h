/* What the rules that make an `elementwise` node share. */
#pragma once

#include "fusion/match.h"

/* Why this producer must stay out of the match; or NULL if it may join. */
typedef const char *sl_chain_objection(const sl_match *m, const sl_node *node);

/* Whether the node works element by element, in any type. */
bool sl_is_elementwise(const sl_node *node);

/* The pattern. Takes every producer that is a `candidate`, meets no objection and fits into one
 * program. Where none does, it takes one that does not, so that the near miss gets its reason. */
bool sl_chain_take(sl_match *m, bool (*candidate)(const sl_node *), sl_chain_objection *objection);
const char *sl_chain_guard(sl_match *m, sl_chain_objection *objection);
sl_code sl_chain_rewrite(sl_match *m);
