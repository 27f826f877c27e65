/* The adaptors of models that were quantised before export. */
#include "io/onnx/step.h"
#include "nodes/math/ops.h"
#include "nodes/quantised/ops.h"
#include "nodes/registry.h"
#include "nodes/spatial/ops.h"
#include "nodes/tensor/ops.h"

/* Operand `index` less its zero point, which may have a number for each entry of axis 0. */
static sl_value *centred(sl_onnx_step *step, int index, const char *part) {
    sl_value *zero = sl_onnx_operand(step, index + 2), *one = sl_onnx_scalar(step, SL_F32, 1);
    if (zero && zero->tensor.rank > 0) {
        sl_value *shape = sl_onnx_emit(step, "shape", &sl_op_shape, SL_OF(zero), NULL);
        one = sl_onnx_emit(step, "ones", &sl_op_expand, SL_OF(one, shape), NULL);
    }
    return sl_onnx_emit(step, part, &sl_op_dequantize_linear, SL_OF(step->in[index], one, zero),
                        SL_SET({"axis", {.integer = 0}}));
}

/* It runs in float32, which holds sums below 2^24 exactly. */
static void conv_integer(sl_onnx_step *step) {
    if (!sl_onnx_expect(step, 2, 4)) return;
    step->in[0] = centred(step, 0, "x");
    step->in[1] = centred(step, 1, "w");
    step->in_count = 2;
    sl_onnx_emit_as(step, &sl_op_conv, NULL);
    /* A convolution need not add up plain products, so its sums may be a little off. */
    sl_value *sums = sl_onnx_emit(step, "round", &sl_op_round, SL_OF(step->out[0]), NULL);
    step->out[0] = sl_onnx_emit(step, "integers", &sl_op_cast, SL_OF(sums),
                                SL_SET({"to", {.integer = SL_I32}}));
}

/* An output_dtype of 0 stands for none. */
static void linear(sl_onnx_step *step) {
    const int64_t type = sl_onnx_take_integer(step, "output_dtype", 0);
    sl_dtype to = SL_NONE;
    if (type && sl_onnx_dtype(type, &to, &step->st) != SL_OK) return;
    sl_onnx_emit_as(step, sl_op_for_onnx(step->type),
                    to ? SL_SET({"output_dtype", {.integer = to}}) : NULL);
}

const sl_onnx_adaptor sl_onnx_quantised[] = {
    {"ConvInteger", conv_integer},
    {"DequantizeLinear", linear},
    {"QuantizeLinear", linear, {"saturate", "precision"}},
    {0},
};
