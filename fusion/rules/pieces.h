/* A concat or stack whose operands are all cut from one axis of one value, by splits or slices. */
#pragma once

#include "fusion/match.h"
#include "nodes/tensor/shapes.h"

typedef struct {
    const sl_node *cutter; /* a split or a slice */
    int port;              /* of its outputs */
    sl_cut cut;
    const sl_node *step; /* an element-wise node between it and the root, or NULL */
} sl_piece;

typedef struct {
    sl_value *source;
    int cut_axis, joined_axis;
    bool drop, stack; /* the pieces lose the cut axis; the joined axis is a new one */
    int count;
    sl_piece at[];
} sl_pieces;

/* Looks through the nodes before the root, and leaves what it returns in m->notes too. NULL if they
 * are not of that form. */
sl_pieces *sl_match_pieces(sl_match *m, bool with_steps);
/* Whether the node that cuts this piece accepts every size that the source can have. */
bool sl_piece_always_fits(const sl_match *m, const sl_piece *piece);
