#include <math.h>

#include "nodes/tensor/common.h"

enum { START, LIMIT, DELTA, PORTS };

static const sl_port inputs[] = {
    {"start", SL_NUMBERS, SL_PORT_T | SL_PORT_PARAMETER},
    {"limit", SL_NUMBERS, SL_PORT_T | SL_PORT_PARAMETER},
    {"delta", SL_NUMBERS, SL_PORT_T | SL_PORT_PARAMETER},
    {0},
};

/* Both counts saturate, and sl_give_shape refuses what is too large. */
static sl_dim count_integers(sl_symbols *symbols, sl_dim start, sl_dim limit, sl_dim delta) {
    if (!sl_dim_known(symbols, delta)) return sl_dim_fresh(symbols, "range");
    sl_dim low = delta > 0 ? start : limit, high = delta > 0 ? limit : start;
    uint64_t step = delta > 0 ? (uint64_t)delta : -(uint64_t)delta;
    if (!sl_dim_known(symbols, low) || !sl_dim_known(symbols, high))
        return sl_step_count(symbols, sl_dim_sub(symbols, high, low),
                             (int64_t)SL_MIN(step, INT64_MAX));
    if (high <= low) return 0;
    uint64_t count = ((uint64_t)high - (uint64_t)low - 1) / step + 1; /* the span needs 64 bits */
    return (int64_t)SL_MIN(count, INT64_MAX);
}

static sl_dim count_reals(sl_dtype dtype, double start, double limit, double delta) {
    double span = limit - start;
    /* ONNX subtracts in float32, and the rounding can decide whether there is a last element. */
    if (dtype != SL_F64 && isfinite((float)span)) span = (float)span;
    double count = ceil(span / delta);
    return count <= 0 ? 0 : count < 0x1p63 ? (int64_t)count : INT64_MAX;
}

static sl_code reshape(sl_call *call) {
    const sl_tensor *const *in = call->in;
    double reals[PORTS];
    for (int port = 0; port < PORTS; port++) {
        if (sl_tensor_count(in[port]) != 1)
            return sl_fail(call->st, SL_INVALID_INPUT, "'%s' has shape %s; expected one number",
                           inputs[port].name, sl_shape_text(call->symbols, in[port]).text);
        reals[port] = sl_tensor_real(in[port], 0);
        if (!isfinite(reals[port]))
            return sl_fail(call->st, SL_INVALID_INPUT, "'%s' is %g; expected a finite number",
                           inputs[port].name, reals[port]);
    }
    if (reals[DELTA] == 0)
        return sl_fail(call->st, SL_INVALID_INPUT, "'delta' is 0; a step must move");
    sl_tensor y = {.rank = 1};
    if (sl_dtype_in(in[START]->dtype, SL_FLOATS))
        y.shape[0] = count_reals(in[START]->dtype, reals[START], reals[LIMIT], reals[DELTA]);
    else
        y.shape[0] =
            count_integers(call->symbols, sl_tensor_integer(in[START], 0),
                           sl_tensor_integer(in[LIMIT], 0), sl_tensor_integer(in[DELTA], 0));
    return sl_give_shape(call, &y);
}

static sl_code run(sl_call *call) {
    const sl_tensor *y = call->out[0];
    int64_t count = y->shape[0];
    if (sl_dtype_in(y->dtype, SL_FLOATS)) {
        double start = sl_tensor_real(call->in[START], 0),
               delta = sl_tensor_real(call->in[DELTA], 0);
        for (int64_t i = 0; i < count; i++)
            sl_store_real(y->dtype, y->data, i, start + (double)i * delta);
        return SL_OK;
    }
    /* Unsigned, because the step past the last element may leave the type. */
    uint64_t value = (uint64_t)sl_tensor_integer(call->in[START], 0);
    uint64_t delta = (uint64_t)sl_tensor_integer(call->in[DELTA], 0);
    for (int64_t i = 0; i < count; i++, value += delta)
        sl_store_integer(y->dtype, y->data, i, (int64_t)value);
    return SL_OK;
}

const sl_op sl_op_range = {
    .name = "range",
    .summary = "Counts from start, in steps of delta, and stops before limit.",
    .onnx = "Range",
    .inputs = inputs,
    .outputs = sl_data_output,
    .reshape = reshape,
    .run = run,
};
