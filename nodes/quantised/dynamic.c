/* One scale serves the whole tensor, so this ties rows together. */
#include "engine/parallel.h"
#include "kernels/nn/integer.h"
#include "nodes/quantised/ops.h"

enum { Y, SCALE, ZERO_POINT };

typedef struct {
    const sl_integer_kernels *kernels;
    const float *x;
    uint8_t *y;
    sl_quantum quantum;
} job;

static void quantise_some(void *context, int64_t first, int64_t end, int thread) {
    (void)thread;
    const job *j = context;
    j->kernels->quantise_bytes(j->y + first, j->x + first, end - first, j->quantum);
}

static sl_code reshape(sl_call *call) {
    call->out[SCALE]->rank = call->out[ZERO_POINT]->rank = 0;
    return sl_same_shape(call);
}

static sl_code run(sl_call *call) {
    const int64_t count = sl_tensor_count(call->in[0]);
    job j = {sl_variant_best(sl_integer_variants), call->in[0]->data, call->out[Y]->data};
    float range[2] = {0, 0};
    j.kernels->widen_range(range, j.x, count);
    j.quantum = (sl_quantum){range[0] < range[1] ? (range[1] - range[0]) / UINT8_MAX : 1,
                             .highest = UINT8_MAX};
    j.quantum.zero = sl_quantise(-range[0], j.quantum);
    *(float *)call->out[SCALE]->data = j.quantum.scale;
    *(uint8_t *)call->out[ZERO_POINT]->data = (uint8_t)j.quantum.zero;
    sl_parallel(call->threads, count, 0.3, quantise_some, &j);
    return SL_OK;
}

static const sl_port outputs[] = {
    [Y] = {"y", SL_TYPE(SL_U8)},
    [SCALE] = {"scale", SL_TYPE(SL_F32)},
    [ZERO_POINT] = {"zero_point", SL_TYPE(SL_U8)},
    {0},
};

const sl_op sl_op_dynamic_quantize_linear = {
    .name = "dynamic_quantize_linear",
    .summary = "x as uint8, with the scale and zero point that cover all its numbers and 0.",
    .onnx = "DynamicQuantizeLinear",
    .inputs = (const sl_port[]){{"x", SL_TYPE(SL_F32)}, {0}},
    .outputs = outputs,
    .flags = SL_OP_ROUNDS_TOGETHER,
    .reshape = reshape,
    .run = run,
};
