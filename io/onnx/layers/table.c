/* The adaptors of whole layers. */
#include "io/onnx/step.h"
#include "nodes/layers/ops.h"
#include "nodes/math/ops.h"
#include "nodes/nn/ops.h"
#include "nodes/registry.h"

/* Before opset 24 a mask can only broadcast. */
static void attention(sl_onnx_step *step) {
    sl_onnx_emit_as(step, &sl_op_attention_layer,
                    SL_SET({"pad_mask", {.integer = step->opset >= 24}}));
}

/* Its lists of names and of numbers are tensors here. */
static void recurrent(sl_onnx_step *step) {
    static const char *const lists[] = {"activations", "activation_alpha", "activation_beta"};
    sl_setting settings[SL_COUNT_OF(lists) + 1] = {0}, *next = settings;
    for (size_t i = 0; i < SL_COUNT_OF(lists); i++) {
        const Onnx__AttributeProto *given = sl_onnx_take(step, lists[i]);
        const sl_value *list = given ? sl_onnx_constant(step, given) : NULL;
        if (list) *next++ = (sl_setting){lists[i], {.tensor = &list->tensor}};
    }
    sl_onnx_emit_as(step, sl_op_for_onnx(step->type), settings);
}

/* Mean and InvStdDev. They have nodes of their own, which go unless something reads them. */
static void add_statistics(sl_onnx_step *step, const sl_node *norm, sl_dtype stash) {
    sl_value *x = norm->in[0];
    const int64_t axis = norm->attr[SL_LAYER_NORM_AXIS].integer;
    const int64_t first = axis < 0 ? axis : axis - x->tensor.rank;
    if (first >= 0 || first < -SL_MAX_RANK) return; /* of an unknown rank */
    int64_t list[SL_MAX_RANK];
    for (int64_t i = 0; i < -first; i++) list[i] = first + i;
    sl_value *axes = sl_onnx_integers(step, list, (int)-first);
    sl_value *mean = sl_onnx_emit(step, "mean", &sl_op_reduce_mean, SL_OF(x, axes), NULL);
    x = sl_onnx_emit(step, "centred", &sl_op_sub, SL_OF(x, mean), NULL);
    x = sl_onnx_emit(step, "squares", &sl_op_mul, SL_OF(x, x), NULL);
    x = sl_onnx_emit(step, "variance", &sl_op_reduce_mean, SL_OF(x, axes), NULL);
    x = sl_onnx_emit(step, "epsilon", &sl_op_scale, SL_OF(x),
                     SL_SET({"factor", {.real = 1}}, {"bias", norm->attr[SL_LAYER_NORM_EPSILON]}));
    x = sl_onnx_emit(step, "spread", &sl_op_sqrt, SL_OF(x), NULL);
    x = sl_onnx_emit(step, "inverse", &sl_op_reciprocal, SL_OF(x), NULL);
    for (int i = 1; i < SL_MIN(step->out_count, 3); i++)
        step->out[i] = sl_onnx_emit(step, "stash", &sl_op_cast, SL_OF(i == 1 ? mean : x),
                                    SL_SET({"to", {.integer = stash}}));
}

static void layer_norm(sl_onnx_step *step) {
    const int64_t type =
        sl_onnx_take_integer(step, "stash_type", ONNX__TENSOR_PROTO__DATA_TYPE__FLOAT);
    sl_onnx_emit_as(step, &sl_op_layer_norm, NULL);
    sl_dtype stash;
    if (step->out[0] && step->out_count > 1 && sl_onnx_dtype(type, &stash, &step->st) == SL_OK)
        add_statistics(step, step->out[0]->producer, stash);
}

const sl_onnx_adaptor sl_onnx_layers[] = {
    {"Attention", attention, {"softmax_precision"}},
    {"GRU", recurrent, {"output_sequence"}},
    {"GroupNormalization", NULL, {"stash_type"}},
    {"LSTM", recurrent, {"output_sequence"}},
    {"LayerNormalization", layer_norm},
    {"RMSNormalization", NULL, {"stash_type"}},
    {"RNN", recurrent, {"output_sequence"}},
    {0},
};
