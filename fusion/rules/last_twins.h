/* The operators that can work on [images, ..., channels] in place of [images, channels, ...]. */
#pragma once

#include "engine/graph.h"

typedef struct {
    sl_graph *graph;
    const sl_node *old;
    sl_node *node;
    int rank;
} sl_twinning;

typedef struct {
    const sl_op *op, *twin; /* NULL for `twin` is the same operator */
    /* Optional. Whether this node of it can. */
    bool (*accepts)(const sl_node *node);
    /* Optional. Changes what names axes in a twin that is not inserted yet; false without memory.
     */
    bool (*move_axes)(const sl_twinning *t);
    bool all_operands; /* are images, not the first alone */
    bool gains;        /* it is faster so, and worth the transposes */
} sl_last_twin;

/* NULL if the node, whose first operand has a known rank, cannot. */
const sl_last_twin *sl_last_twin_of(const sl_node *node);
