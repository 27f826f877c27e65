/* What is left of a model's shape arithmetic: one node for each use of a size that varies. */
#include "nodes/tensor/ops.h"

enum { DIMS, SHAPE, SYMBOLS, AXES };

static sl_code reshape(sl_call *call) {
    *call->out[0] = sl_tensor_shaped(SL_I64, call->attr[SHAPE].count, call->attr[SHAPE].integers);
    return SL_OK;
}

static sl_code prepare(sl_call *call) {
    call->state = call->symbols; /* the graph's, which outlives its programs */
    return SL_OK;
}

static int64_t witnessed(void *context, sl_dim symbol) {
    const sl_call *call = context;
    for (int i = 0; i < call->in_count; i++)
        if (call->attr[SYMBOLS].integers[i] == symbol)
            return call->in[i]->shape[call->attr[AXES].integers[i]];
    return -1;
}

static sl_code run(sl_call *call) {
    int64_t *out = call->out[0]->data;
    for (int i = 0; i < call->attr[DIMS].count; i++) {
        out[i] = call->attr[DIMS].integers[i];
        if (!call->symbols && !sl_dim_evaluate(call->state, out[i], witnessed, call, &out[i]))
            return sl_fail(call->st, SL_INTERNAL, "no operand gives one of its symbols");
    }
    return SL_OK;
}

const sl_op sl_op_sizes = {
    .name = "sizes",
    .summary = "Symbolic dimensions as numbers.",
    .inputs =
        (const sl_port[]){{"witness", SL_ANY_TYPE, SL_PORT_MANY | SL_PORT_RAGGED | SL_PORT_STRIDED},
                          {0}},
    .outputs = (const sl_port[]){{"y", SL_TYPE(SL_I64)}, {0}},
    .attributes =
        (const sl_attribute[]){
            [DIMS] = {"dims", SL_ATTR_INTEGERS, "The elements."},
            [SHAPE] = {"shape", SL_ATTR_INTEGERS, "The output's shape."},
            [SYMBOLS] = {"symbols", SL_ATTR_INTEGERS, "The symbol that each operand gives."},
            [AXES] = {"axes", SL_ATTR_INTEGERS, "The axis of each operand that gives it."},
            {0},
        },
    .flags = SL_OP_READS_SHAPE | SL_OP_INTERNAL,
    .reshape = reshape,
    .prepare = prepare,
    .run = run,
};
