/* Dropout as inference knows it: nothing is dropped. */
#include <string.h>

#include "nodes/math/ops.h"

enum { X, RATIO, TRAINING_MODE };
enum { Y, MASK };

/* An operand that only a request gives passes until it does. */
static sl_code check_mode(sl_call *call) {
    const sl_tensor *ratio = call->in[RATIO], *training = call->in[TRAINING_MODE];
    if (!training || !training->data || (ratio && !ratio->data)) return SL_OK;
    if (sl_tensor_count(training) != 1 || (ratio && sl_tensor_count(ratio) != 1))
        return sl_fail(call->st, SL_INVALID_INPUT,
                       "ratio and training_mode must be one value each");
    if (!sl_tensor_integer(training, 0) || (ratio && sl_tensor_real(ratio, 0) == 0)) return SL_OK;
    return sl_fail(call->st, SL_INVALID_INPUT,
                   "training is not supported: training_mode must be false, or the ratio 0");
}

static sl_code reshape(sl_call *call) {
    const sl_tensor *x = call->in[X];
    *call->out[MASK] = sl_tensor_shaped(SL_BOOL, x->rank, x->shape);
    SL_TRY(check_mode(call));
    return sl_same_shape(call);
}

static int map_axis(const sl_call *call, int input, int axis) {
    (void)call;
    return input == X ? axis : SL_AXIS_MIXED;
}

static sl_code run(sl_call *call) {
    sl_tensor_copy(call->out[Y], call->in[X]);
    memset(call->out[MASK]->data, 1, (size_t)sl_tensor_count(call->out[MASK]));
    return SL_OK;
}

const sl_op sl_op_dropout = {
    .name = "dropout",
    .summary = "x itself, and a mask that is true throughout. Training is refused.",
    .onnx = "Dropout",
    .inputs = (const sl_port[]){{"x", SL_FLOATS, SL_PORT_T},
                                {"ratio", SL_FLOATS, SL_PORT_OPTIONAL},
                                {"training_mode", SL_TYPE(SL_BOOL), SL_PORT_OPTIONAL},
                                {0}},
    .outputs = (const sl_port[]){{"y", 0, SL_PORT_T}, {"mask", SL_TYPE(SL_BOOL)}, {0}},
    .retype = check_mode,
    .reshape = reshape,
    .map_axis = map_axis,
    .run = run,
};
