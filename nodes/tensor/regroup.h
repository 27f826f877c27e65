/* What the planner needs in order to turn cutting and joining into one `regroup` node. */
#pragma once

#include "engine/graph.h"
#include "nodes/tensor/shapes.h"

enum {
    SL_REGROUP_CUT_AXIS,
    SL_REGROUP_JOINED_AXIS,
    SL_REGROUP_DROP,
    SL_REGROUP_STACK,
    SL_REGROUP_PARTS,
    SL_REGROUP_ROUND_UP,
    SL_REGROUP_CUTS,  /* an sl_cut for each piece. With parts, `first` is the part's number */
    SL_REGROUP_STEPS, /* nothing, or an sl_piece_step for each piece */
};

enum { SL_PIECE_OPERANDS = 3, SL_PIECE_ATTRIBUTES = 3, SL_NO_OPERAND = -1 };

/* An element-wise node as integers. A zeroed one leaves the piece as it is. */
typedef struct {
    int64_t op, operand_count;
    /* 0 for the piece, SL_NO_OPERAND, or the input of regroup that holds one number or one row. */
    int64_t operands[SL_PIECE_OPERANDS];
    struct {
        int64_t given, integer, real_bits;
    } attributes[SL_PIECE_ATTRIBUTES];
} sl_piece_step;

/* What a call of regroup, which its reshape has accepted, takes for one piece. */
sl_cut sl_regroup_cut(const sl_call *call, int piece);

/* The operator of a step that is not zeroed, and its attributes. */
const sl_op *sl_piece_step_op(const sl_piece_step *step, sl_attr out_attr[SL_PIECE_ATTRIBUTES]);
/* Fills in all but the operands. False unless the node is element-wise and fits. */
bool sl_piece_step_init(sl_piece_step *step, const sl_node *node);
/* y = step(x) on the calling thread, for dense blocks of a piece, which may be the same. `column`
 * is where they start on the piece's last axis, and `call` is regroup's. */
sl_code sl_piece_step_run(const sl_piece_step *step, const sl_call *call, sl_tensor *y,
                          const sl_tensor *x, int64_t column, sl_status *st);

/* Views, of one shape, of a piece's place in the output and in the input. Pieces are asked for in
 * order, and *joined, which starts as 0, is how far they have come. It reads no data. */
sl_code sl_regroup_piece(const sl_call *call, int piece, int64_t *joined, sl_tensor *out_to,
                         sl_tensor *out_from);
