/* Operators that move elements. Most are views, which cost nothing until something needs them
 * dense. */
#include "devices/opencl/bridge.h"
#include "nodes/tensor/common.h"
#include "nodes/tensor/regroup.h"

/* Where a reshape's input has strides that no view can follow. */
static void run_reshape(sl_cl_job *job) {
    const sl_cl_view x = sl_cl_in(job, 0),
                     y = sl_cl_dense_view(&x.tensor, sl_cl_out(job, 0).memory);
    sl_cl_copy_view(job, &y, &x);
}

/* For operators whose view never fails. It is passed over only for a result that is too large for
 * memory as well, so this is a safeguard. */
static void refuse_copy(sl_cl_job *job) {
    sl_status_set(&job->queue->status, SL_INTERNAL, "it gave no view of its input");
}

static void run_join(sl_cl_job *job) {
    const sl_call *call = job->call;
    const sl_cl_view y = sl_cl_out(job, 0);
    const int64_t given = call->attr[0].integer;
    const int axis = (int)(given < 0 ? given + y.tensor.rank : given);
    int64_t first = 0;
    for (int i = 0; i < call->in_count; i++) {
        sl_cl_view piece = sl_cl_in(job, i);
        if (call->node->op == &sl_op_stack) sl_insert_axis(&piece.tensor, axis);
        const sl_cl_view place = {sl_narrow(&y.tensor, axis, first, piece.tensor.shape[axis]),
                                  y.memory};
        sl_cl_copy_view(job, &place, &piece);
        first += piece.tensor.shape[axis];
    }
}

/* One axis after another, from the last: what is filled so far is copied to its repeats. */
static void run_tile(sl_cl_job *job) {
    const sl_cl_view x = sl_cl_in(job, 0), y = sl_cl_out(job, 0);
    sl_cl_view filled = y;
    for (int a = 0; a < y.tensor.rank; a++) filled.tensor.shape[a] = x.tensor.shape[a];
    sl_cl_copy_view(job, &filled, &x);
    for (int a = y.tensor.rank - 1; a >= 0; a--) {
        for (int64_t *done = &filled.tensor.shape[a]; *done < y.tensor.shape[a];) {
            const int64_t more = SL_MIN(*done, y.tensor.shape[a] - *done);
            sl_cl_copy_view(job, &(sl_cl_view){sl_narrow(&filled.tensor, a, *done, more), y.memory},
                            &(sl_cl_view){sl_narrow(&filled.tensor, a, 0, more), y.memory});
            *done += more;
        }
    }
}

static int piece_count(const sl_attr attr[]) {
    return attr[SL_REGROUP_CUTS].count / (int)(sizeof(sl_cut) / sizeof(sl_dim));
}

/* NULL where the piece is only copied. */
static const sl_piece_step *step_of(const sl_attr attr[], int piece) {
    const sl_piece_step *steps = (const sl_piece_step *)attr[SL_REGROUP_STEPS].integers;
    return attr[SL_REGROUP_STEPS].count && steps[piece].op ? &steps[piece] : NULL;
}

static const char *regroup_declines(const sl_device *device, const sl_node *node) {
    (void)device;
    const char *reason = NULL;
    for (int piece = 0; piece < piece_count(node->attr) && !reason; piece++) {
        const sl_piece_step *step = step_of(node->attr, piece);
        if (!step) continue;
        sl_attr attr[SL_PIECE_ATTRIBUTES];
        const sl_op *op = sl_piece_step_op(step, attr);
        const int64_t last = SL_MAX(step->operands[step->operand_count - 1], 0);
        reason = sl_cl_cannot_apply(op, attr, node->in[step->operands[0]]->tensor.dtype,
                                    node->in[last]->tensor.dtype);
    }
    return reason;
}

static sl_code prepare_regroup(sl_cl_stage *stage, sl_cl_step *step, sl_status *st) {
    (void)st;
    if (step->node->attr[SL_REGROUP_STEPS].count) stage->kernels |= SL_CL_USES(MAP);
    return SL_OK;
}

static void apply_step(sl_cl_job *job, const sl_piece_step *step, const sl_cl_view *to,
                       const sl_cl_view *from) {
    sl_cl_view x[3] = {0};
    for (int i = 0; i < step->operand_count; i++) {
        if (step->operands[i] == 0) x[i] = *from;
        if (step->operands[i] <= 0) continue;
        const sl_cl_view whole = sl_cl_dense(job, sl_cl_in(job, (int)step->operands[i]));
        const sl_dim count = sl_tensor_count(&whole.tensor);
        const sl_tensor row = sl_tensor_shaped(whole.tensor.dtype, count > 1, &count);
        x[i] = sl_cl_dense_view(&row, whole.memory);
    }
    sl_attr attr[SL_PIECE_ATTRIBUTES];
    const sl_op *op = sl_piece_step_op(step, attr);
    /* An operator on any number of operands folds them in pairs. */
    const bool many = op->inputs[0].flags & SL_PORT_MANY;
    if (many && step->operand_count == 1) {
        sl_cl_copy_view(job, to, from);
        return;
    }
    sl_cl_apply(job, op, attr, to, x);
    if (many && step->operand_count == 3)
        sl_cl_apply(job, op, attr, to, (const sl_cl_view[3]){*to, x[2]});
}

static void run_regroup(sl_cl_job *job) {
    const sl_cl_view x = sl_cl_in(job, 0);
    sl_call call = *job->call;
    call.in = (const sl_tensor *const[]){&x.tensor};
    sl_cl_view to = sl_cl_out(job, 0), from = x;
    int64_t joined = 0;
    for (int piece = 0; piece < piece_count(call.attr); piece++) {
        if (sl_regroup_piece(&call, piece, &joined, &to.tensor, &from.tensor) != SL_OK) return;
        const sl_piece_step *step = step_of(call.attr, piece);
        if (step)
            apply_step(job, step, &to, &from);
        else
            sl_cl_copy_view(job, &to, &from);
    }
}

const sl_bridge sl_cl_move_bridges[] = {
    {&sl_op_identity, SL_CL_TYPES, SL_CL_HOW(run_reshape)},
    {&sl_op_reshape, SL_CL_TYPES, SL_CL_HOW(run_reshape)},
    {&sl_op_flatten, SL_CL_TYPES, SL_CL_HOW(run_reshape)},
    {&sl_op_squeeze, SL_CL_TYPES, SL_CL_HOW(run_reshape)},
    {&sl_op_unsqueeze, SL_CL_TYPES, SL_CL_HOW(run_reshape)},
    {&sl_op_transpose, SL_CL_TYPES, SL_CL_HOW(refuse_copy)},
    {&sl_op_slice, SL_CL_TYPES, SL_CL_HOW(refuse_copy)},
    {&sl_op_split, SL_CL_TYPES, SL_CL_HOW(refuse_copy)},
    {&sl_op_expand, SL_CL_TYPES, SL_CL_HOW(refuse_copy)},
    {&sl_op_concat, SL_CL_TYPES, SL_CL_HOW(run_join)},
    {&sl_op_stack, SL_CL_TYPES, SL_CL_HOW(run_join)},
    {&sl_op_tile, SL_CL_TYPES, SL_CL_HOW(run_tile)},
    {&sl_op_regroup, SL_CL_TYPES, 0, "as its pieces' operators", regroup_declines,
     SL_CL_HOW(run_regroup, .prepare = prepare_regroup)},
    /* Without a `how`, the host runs the operator. These read no data, so they follow any node. */
    {&sl_op_shape, SL_CL_TYPES},
    {&sl_op_size, SL_CL_TYPES},
    {0},
};
