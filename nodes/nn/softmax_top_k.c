/* top_k of a float32 softmax along the last axis, bit for bit. Softmax never decreases within a
 * row, so a block's best probability is that of its best logit. Only the bests and the winning
 * blocks become probabilities, and those are what is ranked: logits that round to one probability
 * tie. */
#include "nodes/nn/ops.h"
#include "nodes/nn/selection.h"
#include "nodes/nn/softmax_rows.h"

/* Narrower rows are quicker side by side, as probabilities in the first cache. */
enum { NARROWEST_RESCALED = 2048 };

typedef struct {
    const sl_softmax_kernels *kernels;
    const float *x;
    sl_lines lines;
    bool log, largest;
    sl_softmax_piece *rows;
} job;

static void load_rows(void *context, void *to, int64_t first, int64_t count) {
    const job *work = context;
    const int64_t n = work->lines.length;
    work->kernels->rows(to, work->x + first * n, count, n, work->log);
}

static void measure_row(void *context, int64_t row, const float *bests, int64_t count) {
    const job *work = context;
    const sl_softmax_kernels *kernels = work->kernels;
    const int64_t n = work->lines.length;
    const float *x = work->x + row * n, *next = row + 1 < work->lines.outer ? x + n : x;
    if (n > SL_SOFTMAX_LONGEST) {
        work->rows[row] = sl_softmax_measure_long(kernels, x, n, work->log);
        return;
    }
    /* A NaN can hide the largest number of its block, but then the sum is NaN in any case. */
    float largest = work->largest ? kernels->largest(bests, count) : kernels->largest(x, n);
    work->rows[row] = (sl_softmax_piece){largest, kernels->sum(x, n, largest, next, work->log)};
}

static void apply(void *context, int64_t row, float *y, const float *x, int64_t n) {
    const job *work = context;
    work->kernels->apply(y, x, n, work->rows[row], work->log);
}

static sl_selection selection_of(const sl_call *call, job *out_work) {
    const sl_lines lines = sl_lines_along(call->in[SL_SELECTION_X], -1);
    *out_work = (job){sl_variant_best(sl_softmax_variants), call->in[SL_SELECTION_X]->data, lines,
                      call->attr[SL_SOFTMAX_TOP_K_LOG].integer,
                      call->attr[SL_SOFTMAX_TOP_K_LARGEST].integer};
    const bool cut = sl_softmax_cuts_rows(call, lines);
    sl_selection selection = sl_selection_of(call, -1, out_work->largest, cut);
    selection.more_ns = cut ? 0 : SL_SOFTMAX_ELEMENT_NS;
    /* Without blocks, rescaling would take every exponential twice. */
    if (lines.length > SL_SOFTMAX_LONGEST ||
        (selection.plan.block && lines.length >= NARROWEST_RESCALED))
        selection.plan.rescale = (sl_rescale){cut ? NULL : measure_row, apply, out_work};
    else
        sl_selection_load_with(&selection, call, load_rows, out_work);
    return selection;
}

static sl_code reshape(sl_call *call) {
    SL_TRY(sl_selection_shape(call, -1));
    if (call->symbols || !sl_tensor_count(call->out[0])) return SL_OK;
    job work;
    sl_selection selection = selection_of(call, &work);
    call->scratch_bytes = selection.scratch_bytes;
    if (!selection.load) call->scratch_bytes += sl_softmax_measure_bytes(work.lines);
    return SL_OK;
}

static int map_axis(const sl_call *call, int input, int axis) {
    return input == SL_SELECTION_X ? sl_lines_map_axis(call->in[input], -1, axis) : SL_AXIS_MIXED;
}

static sl_code run(sl_call *call) {
    job work;
    sl_selection selection = selection_of(call, &work);
    work.rows = (void *)((char *)call->scratch + selection.scratch_bytes);
    if (sl_softmax_cuts_rows(call, work.lines))
        sl_softmax_measure_rows(call, work.lines, work.log, work.rows);
    sl_selection_run(&selection, call);
    return SL_OK;
}

static const sl_port inputs[] = {
    {"x", SL_TYPE(SL_F32), SL_PORT_T},
    {"k", SL_INDICES, SL_PORT_PARAMETER},
    {0},
};

static const sl_attribute attributes[] = {
    {"log", SL_ATTR_BOOL, "Give the logarithms instead."},
    {"largest", SL_ATTR_BOOL, "Choose the most probable, not the least.", {.integer = 1}},
    {0},
};

const sl_op sl_op_softmax_top_k = {
    .name = "softmax_top_k",
    .summary = "top_k of the softmax along the last axis, without a tensor of probabilities.",
    .inputs = inputs,
    .outputs = sl_selection_outputs,
    .attributes = attributes,
    .flags = SL_OP_INTERNAL,
    .reshape = reshape,
    .map_axis = map_axis,
    .run = run,
};
