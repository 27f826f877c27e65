/* The operators that can work on blocks of channels in place of [images, height, width, channels].
 */
#pragma once

#include "fusion/rules/last_twins.h"

typedef struct {
    const sl_op *op;
    /* Optional. Whether this node of it can, with blocks of that size. */
    bool (*accepts)(const sl_node *node, int64_t block);
    /* Optional. Changes what names axes in a twin that is not inserted yet; false without memory.
     */
    bool (*move_axes)(const sl_twinning *t);
    bool all_operands; /* are images, not the first alone */
} sl_blocked_twin;

/* NULL if the node, whose result has four axes, cannot. Convolutions are not among them. */
const sl_blocked_twin *sl_blocked_twin_of(const sl_node *node, int64_t block);
