/* shape and size: a tensor's dimensions as data. */
#include "nodes/tensor/common.h"

enum { START, END };

static const sl_port inputs[] = {{"x", SL_ANY_TYPE, SL_PORT_STRIDED}, {0}};
static const sl_port outputs[] = {{"y", SL_TYPE(SL_I64)}, {0}};
static const sl_attribute attributes[] = {
    {"start", SL_ATTR_INTEGER, "The first axis to give; a negative one counts from the end."},
    {"end", SL_ATTR_INTEGER, "The axis to stop before.", {.integer = SL_MAX_RANK}},
    {0},
};

static int64_t bound(const sl_call *call, int attribute) {
    int64_t axis = call->attr[attribute].integer, rank = call->in[0]->rank;
    return axis < 0 ? SL_MAX(axis + rank, 0) : SL_MIN(axis, rank);
}

static sl_code shape_reshape(sl_call *call) {
    call->out[0]->rank = 1;
    call->out[0]->shape[0] = SL_MAX(bound(call, END) - bound(call, START), 0);
    return SL_OK;
}

static sl_code shape_run(sl_call *call) {
    sl_dim *dims = call->out[0]->data;
    for (int64_t a = bound(call, START); a < bound(call, END); a++) *dims++ = call->in[0]->shape[a];
    return SL_OK;
}

const sl_op sl_op_shape = {
    .name = "shape",
    .summary = "Lists the sizes of a tensor's axes.",
    .onnx = "Shape",
    .inputs = inputs,
    .outputs = outputs,
    .attributes = attributes,
    .flags = SL_OP_READS_SHAPE,
    .reshape = shape_reshape,
    .run = shape_run,
};

static sl_code size_reshape(sl_call *call) {
    call->out[0]->rank = 0;
    return SL_OK;
}

static sl_code size_run(sl_call *call) {
    const sl_tensor *x = call->in[0];
    *(sl_dim *)call->out[0]->data = sl_dim_product(call->symbols, x->shape, x->rank);
    return SL_OK;
}

const sl_op sl_op_size = {
    .name = "size",
    .summary = "Counts a tensor's elements.",
    .onnx = "Size",
    .inputs = inputs,
    .outputs = outputs,
    .flags = SL_OP_READS_SHAPE,
    .reshape = size_reshape,
    .run = size_run,
};
