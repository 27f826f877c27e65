/* Nodes on float16 and bfloat16 compute in float32.
 *
 * Every value keeps the type that ONNX gives it: a node's operands are widened, and its results are
 * narrowed again. Widening such a result goes back to what was narrowed, so nobody reads the casts
 * in between. Arithmetic also passes over a Cast of the model's own, which leaves the float32
 * model. Casts and comparisons see such a value rounded. */
#include <string.h>

#include "io/onnx/step.h"
#include "nodes/math/ops.h"

enum { HALVES = SL_TYPE(SL_F16) | SL_TYPE(SL_BF16) };

static sl_value *cast(sl_onnx_step *step, sl_value *value, sl_dtype to) {
    return sl_onnx_emit(step, sl_dtype_name(to), &sl_op_cast, SL_OF(value),
                        SL_SET({"to", {.integer = to}}));
}

static bool widens(const sl_onnx_step *step, const sl_node *node) {
    return node->op == &sl_op_cast && node->out[0]->tensor.dtype == SL_F32 &&
           node->group == step->builder->site->group;
}

static bool is(const sl_onnx_step *step, const char *type) { return strcmp(step->type, type) == 0; }

/* Whether a last bit of an operand can change the result altogether. */
static bool sees_rounding(const sl_onnx_step *step) {
    static const char *const types[] = {"Cast",  "CastLike",    "Ceil",           "Equal",
                                        "Floor", "Greater",     "GreaterOrEqual", "IsInf",
                                        "Less",  "LessOrEqual", "Round"};
    for (size_t i = 0; i < SL_COUNT_OF(types); i++)
        if (is(step, types[i])) return true;
    return false;
}

static sl_value *widened(sl_onnx_step *step, sl_value *value) {
    const sl_node *producer = value->producer;
    const bool exact =
        !sees_rounding(step) || sl_map_get(&step->builder->constants, &value->id, sizeof value->id);
    if (exact && producer && producer->op == &sl_op_cast && producer->in[0]->tensor.dtype == SL_F32)
        return producer->in[0];
    if (value->readers.count && widens(step, value->readers.items[0]))
        return value->readers.items[0]->out[0];
    return cast(step, value, SL_F32);
}

sl_dtype sl_onnx_widen(sl_onnx_step *step) {
    /* These need to see their operands' own types. */
    if (is(step, "DequantizeLinear") || is(step, "Identity")) return SL_NONE;
    sl_dtype first = SL_NONE;
    const int count = is(step, "CastLike") ? SL_MIN(step->in_count, 1) : step->in_count;
    for (int i = 0; i < count; i++) {
        const sl_dtype dtype = step->in[i] ? step->in[i]->tensor.dtype : SL_NONE;
        const bool decides = is(step, "OneHot") ? i == 2 : !is(step, "RMSNormalization") || i == 1;
        if (!first && decides && sl_dtype_in(dtype, SL_FLOATS)) first = dtype;
        if (sl_dtype_in(dtype, HALVES)) step->in[i] = widened(step, step->in[i]);
    }
    const bool casts = is(step, "Cast") || is(step, "CastLike");
    return sl_dtype_in(first, HALVES) && !casts ? first : SL_NONE;
}

void sl_onnx_narrow(sl_onnx_step *step, sl_dtype dtype) {
    /* Its further outputs are statistics in float32. */
    const int count = is(step, "LayerNormalization") ? 1 : step->out_count;
    for (int i = 0; dtype && i < count; i++) {
        if (!step->out[i] || step->out[i]->tensor.dtype != SL_F32) continue;
        sl_value *half = step->out[i] = cast(step, step->out[i], dtype);
        if (half && !sl_map_put(&step->builder->constants, &half->id, sizeof half->id, half))
            sl_onnx_refuse(step, SL_NO_MEMORY, "out of memory");
    }
}
