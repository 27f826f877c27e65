/* Operators that pick by index. The kernel that meets a wrong id gives zeros and notes it, and the
 * batch fails when it ends. */
#include "devices/opencl/bridge.h"
#include "nodes/nn/lookup_sum.h"
#include "nodes/nn/ops.h"
#include "nodes/tensor/gather.h"
#include "nodes/tensor/ops.h"

static sl_cl_range range_of(sl_cl_job *job, sl_cl_test test, bool padded, int64_t padding) {
    const int size = (int)test.size;
    return (sl_cl_range){padding, padded, test.kind == SL_CL_CHECKS_ID ? 0 : -size, size,
                         sl_cl_add_test(job->queue, test)};
}

static void find_wrong_id(sl_cl_job *job, sl_cl_range range, const sl_cl_view *ids, int first,
                          int step) {
    const sl_cl_find_id search = {range, (int)ids->tensor.dtype, first, step,
                                  (int)sl_tensor_count(&ids->tensor)};
    SL_CL_LAUNCH(job->queue, FIND_ID, 1, search, ids->memory, sl_cl_report_memory(job->queue));
}

/* Both operands, as the result's axes walk them. */
static void lay_out_take(const sl_take *take, const sl_tensor *y, sl_cl_view x, sl_cl_view ids,
                         sl_cl_take *args) {
    x.tensor.rank = ids.tensor.rank = take->rank;
    for (int a = 0; a < take->rank; a++) {
        x.tensor.shape[a] = ids.tensor.shape[a] = take->axes[a].size;
        x.tensor.strides[a] = take->axes[a].from;
        ids.tensor.strides[a] = take->axes[a].indices;
    }
    sl_cl_walk walks[2];
    sl_cl_lay_out(y, (const sl_cl_view[]){x, ids}, 2, &args->grid, walks);
    args->x = walks[0];
    args->ids = walks[1];
}

static void run_take(sl_cl_job *job) {
    const sl_cl_view x = sl_cl_in(job, 0), ids = sl_cl_dense(job, sl_cl_in(job, 1));
    sl_call call = *job->call;
    call.in = (const sl_tensor *const[]){&x.tensor, &ids.tensor};
    sl_take take;
    int axis;
    if (sl_gather_describe(&call, &take, &axis) != SL_OK) return;
    sl_cl_take args = {.depth = take.depth};
    lay_out_take(&take, call.out[0], x, ids, &args);
    for (int d = 0; d < take.depth; d++) {
        const sl_cl_test test = {call.node,
                                 .kind = call.node->op == &sl_op_lookup_table ? SL_CL_CHECKS_ID
                                                                              : SL_CL_CHECKS_INDEX,
                                 axis + d, take.choices[d].size};
        args.ranges[d] = range_of(job, test, take.blank, take.padding);
        args.strides[d] = (int)take.choices[d].from;
    }
    SL_CL_LAUNCH(job->queue, TAKE, sl_cl_groups(job->queue, args.grid.count), args,
                 sl_cl_out(job, 0).memory, x.memory, ids.memory, sl_cl_report_memory(job->queue));
    for (int d = 0; d < take.depth; d++) find_wrong_id(job, args.ranges[d], &ids, d, take.depth);
}

_Static_assert((int)SL_CL_TERMS == SL_LOOKUP_SUM_MOST_TERMS, "the kernel takes every term");

static sl_cl_range term_range(sl_cl_job *job, const sl_term *term, int64_t size) {
    const sl_cl_test test = {
        job->call->node, job->call->attr[SL_LOOKUP_SUM_NAMES].text + term->name_at,
        (int)term->name_bytes, term->kind == SL_TERM_GATHER ? SL_CL_CHECKS_INDEX : SL_CL_CHECKS_ID,
        .size = size};
    return range_of(job, test, term->kind == SL_TERM_PADDED_IDS, term->padding);
}

static void add_terms(sl_cl_job *job, const sl_cl_view *y) {
    sl_cl_lookup_sum args = {.width = (int)y->tensor.shape[y->tensor.rank - 1]};
    const sl_term *terms = sl_lookup_sum_terms(job->call->attr, &args.terms);
    sl_cl_view walked[SL_CL_TERMS];
    cl_mem buffers[2 + 2 * SL_CL_TERMS] = {y->memory};
    for (int t = 0, input = SL_LOOKUP_SUM_FIRST; t < args.terms; t++) {
        walked[t] = sl_cl_in(job, input++);
        buffers[2 + 2 * t] = walked[t].memory;
        if (terms[t].kind == SL_TERM_DENSE) continue;
        buffers[2 + 2 * t] = sl_cl_dense(job, walked[t]).memory;
        args.ranges[t] = term_range(job, &terms[t], walked[t].tensor.shape[0]);
        walked[t] = sl_cl_dense(job, sl_cl_in(job, input++));
        walked[t].tensor.shape[walked[t].tensor.rank++] = 1; /* one id serves a whole row */
        buffers[3 + 2 * t] = walked[t].memory;
    }
    buffers[1] = sl_cl_report_memory(job->queue);
    sl_cl_lay_out(&y->tensor, walked, args.terms, &args.grid, args.walks);
    sl_cl_launch(job->queue, SL_CL_LOOKUP_SUM, sl_cl_groups(job->queue, args.grid.count), &args,
                 sizeof args, buffers, SL_COUNT_OF(buffers));
    for (int t = 0; t < args.terms; t++)
        if (terms[t].kind != SL_TERM_DENSE) find_wrong_id(job, args.ranges[t], &walked[t], 0, 1);
}

static void run_lookup_sum(sl_cl_job *job) {
    const sl_cl_view y = sl_cl_out(job, 0);
    add_terms(job, &y);
    if (!job->call->in[SL_LOOKUP_SUM_GAIN]) return;
    sl_cl_norm_operands operands = {y.memory, y.memory};
    operands.gain = sl_cl_dense_in(job, SL_LOOKUP_SUM_GAIN);
    operands.bias = sl_cl_dense_in(job, SL_LOOKUP_SUM_BIAS);
    sl_cl_normalise(job, &y.tensor, y.tensor.rank - 1, job->call->attr[SL_LOOKUP_SUM_EPSILON].real,
                    operands);
}

#define TAKE SL_CL_HOW(run_take, SL_CL_USES(TAKE) | SL_CL_USES(FIND_ID))

const sl_bridge sl_cl_pick_bridges[] = {
    {&sl_op_lookup_table, SL_CL_TYPES, SL_INDICES, TAKE},
    {&sl_op_gather, SL_CL_TYPES, SL_INDICES, TAKE},
    {&sl_op_gather_elements, SL_CL_TYPES, SL_INDICES, TAKE},
    {&sl_op_gather_nd, SL_CL_TYPES, SL_INDICES, TAKE},
    {&sl_op_lookup_sum, SL_TYPE(SL_F32), SL_INDICES,
     SL_CL_HOW(run_lookup_sum,
               SL_CL_USES(LOOKUP_SUM) | SL_CL_USES(FIND_ID) | SL_CL_USES(LAYER_NORM))},
    {0},
};
