/* Runs a program of element-wise steps on one block after another, so that no value in between
 * leaves the first-level cache. */
#include "nodes/math/chain.h"

#include "engine/parallel.h"
#include "nodes/math/elementwise.h"
#include "nodes/math/ops.h"

enum { BLOCK = 512 }; /* in floats */

typedef struct {
    const sl_instruction *program;
    int length;
    const sl_elementwise_kernels *kernels;
    sl_tiling tiling;
    bool single[SL_CHAIN_VALUES]; /* the value is one number for a whole run */
    float *y, *scratch;
    int64_t thread_floats;
} job;

typedef struct {
    const job *work;
    float *slots;
} worker;

bool sl_chain_keeps_to(const sl_attr attr[], sl_step_kind kind, sl_unary unary, sl_binary binary) {
    int length;
    const sl_instruction *program = sl_chain_program(attr, &length);
    for (int i = 0; i < length; i++) {
        const sl_step *step = &program[i].step;
        const int last = step->kind == SL_STEP_UNARY ? (int)unary : (int)binary;
        if (step->kind > (int)kind || step->function > last) return false;
    }
    return true;
}

static void view_operands(const sl_call *call, sl_tensor views[]) {
    const sl_permutation *perms = sl_chain_perms(call->attr);
    for (int k = 0; k < call->in_count; k++) {
        const sl_tensor *stored = call->in[k];
        views[k] = *stored;
        for (int a = 0; a < stored->rank; a++) {
            views[k].shape[a] = stored->shape[perms[k].axes[a]];
            views[k].strides[a] = stored->strides[perms[k].axes[a]];
        }
    }
}

static void plan(job *work, const sl_call *call, const sl_tensor views[]) {
    work->program = sl_chain_program(call->attr, &work->length);
    sl_tiling_init(&work->tiling, call->out[0], views, call->in_count, call->threads);
    int64_t slots = 0;
    for (int i = 0; i + 1 < work->length; i++) slots = SL_MAX(slots, work->program[i].slot + 1);
    work->thread_floats = work->tiling.buffer_floats + slots * BLOCK;
}

static sl_code chain_reshape(sl_call *call) {
    sl_tensor views[SL_CHAIN_OPERANDS];
    view_operands(call, views);
    bool runs = true;
    call->out[0]->rank = 0;
    for (int k = 0; k < call->in_count; k++) {
        SL_TRY(sl_broadcast_shape(call, call->out[0], &views[k]));
        runs &= views[k].data != NULL;
    }
    /* The executor refuses an output whose size overflows. */
    if (!runs || sl_tensor_count(call->out[0]) == 0 || sl_tensor_bytes(call->out[0]) == INT64_MAX)
        return SL_OK;
    job work;
    plan(&work, call, views);
    call->scratch_bytes = (size_t)(work.thread_floats * call->threads) * sizeof(float);
    return SL_OK;
}

static int chain_map_axis(const sl_call *call, int input, int axis) {
    const sl_permutation *perm = &sl_chain_perms(call->attr)[input];
    for (int a = 0; a < call->in[input]->rank; a++)
        if (perm->axes[a] == axis) return sl_broadcast_axis(call, input, a);
    return SL_AXIS_MIXED;
}

static void run_block(const worker *self, float *y, const float *values[], int64_t n) {
    const job *work = self->work;
    for (int i = 0; i < work->length; i++) {
        const sl_instruction *now = &work->program[i];
        float *to = i + 1 == work->length ? y : self->slots + now->slot * BLOCK;
        int64_t count = work->single[SL_CHAIN_OPERANDS + i] ? 1 : n;
        values[SL_CHAIN_OPERANDS + i] = to;
        if (now->b == SL_CHAIN_NONE) {
            sl_step_apply(&now->step, work->kernels, to, values[now->a], count);
            continue;
        }
        /* A single number may lie in the very slot that is about to be written. */
        float number = *values[work->single[now->b] ? now->b : now->a];
        sl_binary_kernel *binary = work->kernels->binary[now->step.function];
        if (work->single[now->b])
            binary(to, values[now->a], &number, count, SL_SCALAR_B);
        else if (work->single[now->a])
            binary(to, &number, values[now->b], count, SL_SCALAR_A);
        else
            binary(to, values[now->a], values[now->b], count, SL_NO_SCALAR);
    }
}

static void run_blocks(void *context, float *y, const float *const in[], int64_t n) {
    const worker *self = context;
    const job *work = self->work;
    const float *values[SL_CHAIN_VALUES];
    for (int64_t at = 0; at < n; at += BLOCK) {
        for (int k = 0; k < work->tiling.count; k++) values[k] = in[k] + (work->single[k] ? 0 : at);
        run_block(self, y + at, values, SL_MIN(BLOCK, n - at));
    }
}

static void run_boxes(void *context, int64_t first, int64_t end, int thread) {
    const job *work = context;
    float *buffer = work->thread_floats ? work->scratch + thread * work->thread_floats : NULL;
    worker self = {work, buffer ? buffer + work->tiling.buffer_floats : NULL};
    sl_tiling_run(&work->tiling, work->y, first, end, buffer, run_blocks, &self);
}

/* Returns a rough time for one element of the output. */
static double mark_singles(job *work) {
    double element_ns = SL_STREAM_NS;
    for (int k = 0; k < work->tiling.count; k++) {
        work->single[k] = work->tiling.reading[k] == SL_READ_ONE;
        if (work->tiling.reading[k] == SL_READ_BUFFERED) element_ns += 2 * SL_STREAM_NS;
    }
    for (int i = 0; i < work->length; i++) {
        const sl_instruction *now = &work->program[i];
        bool single = work->single[now->a] && (now->b == SL_CHAIN_NONE || work->single[now->b]);
        work->single[SL_CHAIN_OPERANDS + i] = single;
        if (!single) element_ns += sl_step_ns(&now->step);
    }
    return element_ns;
}

static sl_code chain_run(sl_call *call) {
    sl_tensor views[SL_CHAIN_OPERANDS];
    view_operands(call, views);
    job work;
    plan(&work, call, views);
    work.kernels = sl_variant_best(sl_elementwise_variants);
    work.y = call->out[0]->data;
    work.scratch = call->scratch;
    double box_ns = mark_singles(&work) * (double)work.tiling.box_floats;
    sl_parallel(call->threads, work.tiling.boxes, box_ns, run_boxes, &work);
    return SL_OK;
}

static const sl_attribute attributes[] = {
    {"program", SL_ATTR_INTEGERS, "The steps, in order.", .required = true},
    {"perms", SL_ATTR_INTEGERS, "How each operand is transposed.", .required = true},
    {0},
};

const sl_op sl_op_elementwise = {
    .name = "elementwise",
    .summary = "Several element-wise operators, and transposes before them, in one pass.",
    .inputs =
        (const sl_port[]){{"x", SL_TYPE(SL_F32), SL_PORT_T | SL_PORT_MANY | SL_PORT_STRIDED}, {0}},
    .outputs = sl_same_output,
    .attributes = attributes,
    .flags = SL_OP_INTERNAL,
    .reshape = chain_reshape,
    .map_axis = chain_map_axis,
    .run = chain_run,
};
