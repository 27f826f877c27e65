/* What the rules that add an epilogue to a matrix product share. */
#pragma once

#include "fusion/match.h"
#include "nodes/nn/ops.h"

/* Takes the value's producer if it is a `linear`, or a `matmul` that could be one. It goes to
 * m->node[0], and its operands as a `linear` go to m->value[]. */
bool sl_take_product(sl_match *m, const sl_value *value);
bool sl_product_has_activation(const sl_match *m);
/* A `linear` of m->value[], with the attributes that the product had. */
sl_node *sl_create_product(sl_match *m);
