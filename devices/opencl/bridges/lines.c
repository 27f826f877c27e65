/* Operators that work along an axis. */
#include "nodes/math/lines.h"

#include "devices/opencl/bridge.h"
#include "nodes/math/fold.h"
#include "nodes/math/ops.h"
#include "nodes/nn/ops.h"

/* A team's fold takes about as long as this many elements of a work-item. */
enum { LEAST_SHARE = 8 };

/* Up to here, comparing all pairs is less work than the passes of a selection. */
enum { LONGEST_SHORT_LINE = 128 };

/* Where lines lie side by side and fill a group, one work-item for each reads coalesced. */
static sl_cl_lines teams_for(const sl_cl_job *job, sl_dtype dtype, sl_lines along) {
    const int group = job->queue->stage->context->group;
    sl_cl_lines lines = {(int)dtype, (int)(along.outer * along.inner), (int)along.length,
                         (int)along.inner, 1};
    while (along.inner < group && lines.lanes < group &&
           lines.lanes * 2 * LEAST_SHARE <= lines.length)
        lines.lanes *= 2;
    return lines;
}

static int64_t groups_for(const sl_cl_job *job, const sl_cl_lines *lines) {
    return sl_cl_groups(job->queue, (int64_t)lines->count * lines->lanes);
}

static void softmax(sl_cl_job *job, const sl_cl_view *y, int64_t axis, bool log) {
    const sl_cl_softmax args = {teams_for(job, y->tensor.dtype, sl_lines_along(&y->tensor, axis)),
                                log};
    cl_mem x = sl_cl_dense_in(job, 0);
    SL_CL_LAUNCH(job->queue, SOFTMAX, groups_for(job, &args.lines), args, y->memory, x);
}

static void run_softmax(sl_cl_job *job) {
    const sl_cl_view y = sl_cl_out(job, 0);
    softmax(job, &y, job->call->attr[SL_SOFTMAX_AXIS].integer,
            job->call->attr[SL_SOFTMAX_LOG].integer);
}

static void top_k(sl_cl_job *job, const sl_cl_view *x, int64_t axis, bool largest) {
    const sl_dtype dtype = x->tensor.dtype;
    const sl_cl_top_k args = {teams_for(job, dtype, sl_lines_along(&x->tensor, axis)),
                              (int)sl_lines_along(job->call->out[0], axis).length, largest,
                              8 * (int)sl_dtype_size(dtype)};
    cl_mem values = sl_cl_out(job, 0).memory, indices = sl_cl_out(job, 1).memory;
    if (args.lines.length <= LONGEST_SHORT_LINE)
        SL_CL_LAUNCH(job->queue, TOP_K_SHORT, sl_cl_groups(job->queue, sl_tensor_count(&x->tensor)),
                     args, values, indices, x->memory);
    else
        SL_CL_LAUNCH(job->queue, TOP_K_LONG, args.lines.count, args, values, indices, x->memory);
}

static void run_top_k(sl_cl_job *job) {
    const sl_cl_view x = sl_cl_dense(job, sl_cl_in(job, 0));
    top_k(job, &x, job->call->attr[SL_TOP_K_AXIS].integer,
          job->call->attr[SL_TOP_K_LARGEST].integer);
}

/* Probabilities are what is ranked, so logits that round to one of them tie. */
static void run_softmax_top_k(sl_cl_job *job) {
    const sl_cl_view probabilities = sl_cl_temporary(job, job->call->in[0]);
    softmax(job, &probabilities, -1, job->call->attr[SL_SOFTMAX_TOP_K_LOG].integer);
    top_k(job, &probabilities, -1, job->call->attr[SL_SOFTMAX_TOP_K_LARGEST].integer);
}

void sl_cl_normalise(sl_cl_job *job, const sl_tensor *like, int axis, double epsilon,
                     sl_cl_norm_operands operands) {
    const sl_lines along = sl_lines_along(like, axis);
    const sl_cl_layer_norm args = {
        teams_for(job, like->dtype, (sl_lines){along.outer, along.length * along.inner, 1}),
        (float)epsilon, operands.residual != NULL, operands.gain != NULL, operands.bias != NULL};
    SL_CL_LAUNCH(job->queue, LAYER_NORM, groups_for(job, &args.lines), args, operands.y, operands.x,
                 operands.residual, operands.gain, operands.bias);
}

/* Whether an operand is float32 and holds exactly one row of y, which starts at `axis`. */
static bool is_row(const sl_tensor *operand, const sl_tensor *y, int axis) {
    if (!operand || operand->dtype != SL_F32) return false;
    const int outer = SL_MAX(operand->rank - (y->rank - axis), 0);
    return sl_dim_product(NULL, operand->shape, outer) == 1 &&
           sl_tensor_count(operand) == sl_dim_product(NULL, y->shape + axis, y->rank - axis);
}

/* Any other gain or bias follows in a pass of its own, and so rounds as on the CPU. */
static void run_layer_norm(sl_cl_job *job) {
    enum { X, GAIN, BIAS };
    const sl_call *call = job->call;
    const sl_cl_view y = sl_cl_out(job, 0);
    const int64_t given = call->attr[SL_LAYER_NORM_AXIS].integer;
    const int axis = (int)(given < 0 ? given + y.tensor.rank : given);
    sl_cl_norm_operands fused = {y.memory, sl_cl_dense_in(job, X)};
    if (is_row(call->in[GAIN], &y.tensor, axis)) fused.gain = sl_cl_dense_in(job, GAIN);
    if (fused.gain && is_row(call->in[BIAS], &y.tensor, axis))
        fused.bias = sl_cl_dense_in(job, BIAS);
    sl_cl_normalise(job, &y.tensor, axis, call->attr[SL_LAYER_NORM_EPSILON].real, fused);
    if (!fused.gain)
        sl_cl_apply(job, &sl_op_mul, NULL, &y, (const sl_cl_view[3]){y, sl_cl_in(job, GAIN)});
    if (!fused.bias && call->in[BIAS])
        sl_cl_apply(job, &sl_op_add, NULL, &y, (const sl_cl_view[3]){y, sl_cl_in(job, BIAS)});
}

static void run_add_layer_norm(sl_cl_job *job) {
    const sl_cl_view y = sl_cl_out(job, 0);
    cl_mem in[4];
    for (int i = 0; i < 4; i++) in[i] = sl_cl_dense_in(job, i);
    sl_cl_normalise(job, &y.tensor, y.tensor.rank - 1, job->call->attr[0].real,
                    (sl_cl_norm_operands){y.memory, in[0], in[1], in[2], in[3]});
}

static void run_cum_sum(sl_cl_job *job) {
    const sl_call *call = job->call;
    const sl_lines along = sl_lines_along(call->in[0], sl_tensor_integer(call->in[1], 0));
    sl_cl_cum_sum args = {teams_for(job, call->in[0]->dtype, along), (int)call->attr[0].integer,
                          (int)call->attr[1].integer};
    args.lines.lanes = 1;
    cl_mem x = sl_cl_dense_in(job, 0);
    SL_CL_LAUNCH(job->queue, CUM_SUM, groups_for(job, &args.lines), args, sl_cl_out(job, 0).memory,
                 x);
}

/* Moves the reduced axes together, to where the last of them is, so that they make lines. */
static sl_lines gather_axes(sl_tensor *x, unsigned axes) {
    const sl_tensor given = *x;
    const int end = axes ? 32 - __builtin_clz(axes) : 0;
    sl_lines lines = {1, 1, sl_dim_product(NULL, given.shape + end, given.rank - end)};
    for (unsigned reduced = 0, to = 0; reduced < 2; reduced++) {
        int64_t *size = reduced ? &lines.length : &lines.outer;
        for (int axis = 0; axis < end; axis++) {
            if ((axes >> axis & 1) != reduced) continue;
            *size = sl_dim_mul(NULL, *size, given.shape[axis]);
            x->shape[to] = given.shape[axis];
            x->strides[to++] = given.strides[axis];
        }
    }
    return lines;
}

static void run_reduce(sl_cl_job *job) {
    const sl_reduction *how = job->call->node->op->detail;
    unsigned axes;
    if (sl_reduced_axes(job->call, &axes) != SL_OK) return;
    sl_cl_view x = sl_cl_in(job, 0);
    const sl_dtype dtype = x.tensor.dtype;
    const sl_cl_reduce args = {
        sl_dtype_in(dtype, SL_FLOATS) ? 0 : sl_fold_integer_start(dtype, how->fold),
        teams_for(job, dtype, gather_axes(&x.tensor, axes)), (int)how->fold, how->mean};
    x = sl_cl_dense(job, x);
    SL_CL_LAUNCH(job->queue, REDUCE, groups_for(job, &args.lines), args, sl_cl_out(job, 0).memory,
                 x.memory);
}

enum { F32 = SL_TYPE(SL_F32), RANKING = SL_CL_USES(TOP_K_SHORT) | SL_CL_USES(TOP_K_LONG) };

#define REDUCE SL_CL_HOW(run_reduce, SL_CL_USES(REDUCE))

const sl_bridge sl_cl_line_bridges[] = {
    {&sl_op_softmax, SL_CL_FLOATS, SL_CL_HOW(run_softmax, SL_CL_USES(SOFTMAX))},
    {&sl_op_top_k, SL_CL_NUMBERS, SL_CL_HOW(run_top_k, RANKING)},
    {&sl_op_softmax_top_k, F32, SL_CL_HOW(run_softmax_top_k, SL_CL_USES(SOFTMAX) | RANKING)},
    {&sl_op_layer_norm, SL_CL_FLOATS,
     SL_CL_HOW(run_layer_norm, SL_CL_USES(LAYER_NORM) | SL_CL_USES(MAP))},
    {&sl_op_add_layer_norm, F32, SL_CL_HOW(run_add_layer_norm, SL_CL_USES(LAYER_NORM))},
    {&sl_op_cum_sum, SL_CL_FLOATS | SL_INDICES, SL_CL_HOW(run_cum_sum, SL_CL_USES(CUM_SUM))},
    {&sl_op_reduce_sum, SL_CL_NUMBERS, REDUCE},
    {&sl_op_reduce_mean, SL_CL_NUMBERS, REDUCE},
    {&sl_op_reduce_prod, SL_CL_NUMBERS, REDUCE},
    {&sl_op_reduce_min, SL_CL_TYPES, REDUCE},
    {&sl_op_reduce_max, SL_CL_TYPES, REDUCE},
    {&sl_op_reduce_l2, SL_CL_FLOATS, REDUCE},
    {0},
};
