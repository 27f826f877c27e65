/* Nodes on float16 and bfloat16 compute in float32.
 *
 * Every value keeps the type that ONNX gives it: a node's operands are widened, and its results are
 * narrowed again. Once a model has shown 16-bit weights, widening goes back to the value that was
 * narrowed. The casts in between are then read by nobody, which leaves the float32 model. */
#include <string.h>

#include "io/onnx/step.h"
#include "nodes/math/ops.h"

enum { HALVES = SL_TYPE(SL_F16) | SL_TYPE(SL_BF16) };

static sl_value *cast(sl_onnx_step *step, sl_value *value, sl_dtype to) {
    return sl_onnx_emit(step, sl_dtype_name(to), &sl_op_cast, SL_ONNX_OF(value),
                        SL_ONNX_SET({"to", {.integer = to}}));
}

static bool widens(const sl_onnx_step *step, const sl_node *node) {
    return node->op == &sl_op_cast && node->out[0]->tensor.dtype == SL_F32 &&
           node->group == step->builder->site->group;
}

static sl_value *widened(sl_onnx_step *step, sl_value *value) {
    const sl_node *producer = value->producer;
    if (!producer && sl_value_constant(value) && value->tensor.rank >= 2)
        step->builder->stored_in_halves = true;
    if (step->builder->stored_in_halves && producer && producer->op == &sl_op_cast &&
        producer->in[0]->tensor.dtype == SL_F32)
        return producer->in[0];
    if (value->readers.count && widens(step, value->readers.items[0]))
        return value->readers.items[0]->out[0];
    return cast(step, value, SL_F32);
}

static bool is(const sl_onnx_step *step, const char *type) { return strcmp(step->type, type) == 0; }

/* These need to see their operands' own types, and take every one. */
static bool keeps_types(const sl_onnx_step *step) {
    return is(step, "DequantizeLinear") || is(step, "Identity") ||
           ((is(step, "Cast") || is(step, "CastLike")) && !step->builder->stored_in_halves);
}

sl_dtype sl_onnx_widen(sl_onnx_step *step) {
    if (keeps_types(step)) return SL_NONE;
    sl_dtype first = SL_NONE;
    const int count = is(step, "CastLike") ? SL_MIN(step->in_count, 1) : step->in_count;
    for (int i = 0; i < count; i++) {
        const sl_dtype dtype = step->in[i] ? step->in[i]->tensor.dtype : SL_NONE;
        const bool decides = !is(step, "OneHot") || i == 2;
        if (!first && decides && sl_dtype_in(dtype, SL_FLOATS)) first = dtype;
        if (sl_dtype_in(dtype, HALVES)) step->in[i] = widened(step, step->in[i]);
    }
    const bool casts = is(step, "Cast") || is(step, "CastLike");
    return sl_dtype_in(first, HALVES) && !casts ? first : SL_NONE;
}

void sl_onnx_narrow(sl_onnx_step *step, sl_dtype dtype) {
    /* Its further outputs are statistics in float32. */
    const int count = is(step, "LayerNormalization") ? 1 : step->out_count;
    for (int i = 0; dtype && i < count; i++)
        if (step->out[i] && step->out[i]->tensor.dtype == SL_F32)
            step->out[i] = cast(step, step->out[i], dtype);
}
