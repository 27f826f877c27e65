/* The adaptors of operators over spatial axes. */
#include <string.h>

#include "io/onnx/step.h"
#include "nodes/math/ops.h"
#include "nodes/spatial/batch_norm.h"
#include "nodes/tensor/ops.h"

/* The indices have a node of their own, which goes if nothing reads them. */
static void max_pool(sl_onnx_step *step) {
    const int64_t order = sl_onnx_take_integer(step, "storage_order", 0);
    sl_onnx_emit_as(step, &sl_op_max_pool, NULL);
    if (step->out_count < 2 || !step->out[0]) return;
    const sl_attr *attr = step->out[0]->producer->attr;
    sl_setting settings[8] = {{"storage_order", {.integer = order != 0}}};
    for (int i = 0; i < sl_attribute_count(sl_op_max_pool.attributes); i++)
        settings[i + 1] = (sl_setting){sl_op_max_pool.attributes[i].name, attr[i]};
    step->out[1] =
        sl_onnx_emit(step, "indices", &sl_op_max_pool_indices, SL_OF(step->in[0]), settings);
}

static sl_value *pair(sl_onnx_step *step, const char *part, const sl_op *op, sl_value *a,
                      sl_value *b) {
    return sl_onnx_emit(step, part, op, SL_OF(a, b), NULL);
}

static sl_value *scaled(sl_onnx_step *step, const char *part, sl_value *x, double factor,
                        double bias) {
    return sl_onnx_emit(step, part, &sl_op_scale, SL_OF(x),
                        SL_SET({"factor", {.real = factor}}, {"bias", {.real = bias}}));
}

static sl_value *as_type(sl_onnx_step *step, const char *part, sl_value *x, sl_dtype dtype) {
    if (!x || x->tensor.dtype == dtype) return x;
    return sl_onnx_emit(step, part, &sl_op_cast, SL_OF(x), SL_SET({"to", {.integer = dtype}}));
}

/* The mean over all axes but the channels'. */
static sl_value *channel_mean(sl_onnx_step *step, const char *part, sl_value *x, bool keepdims) {
    static const int64_t others[SL_MAX_RANK] = {0, 2, 3, 4, 5, 6, 7};
    sl_value *axes = sl_onnx_integers(step, others, step->in[0]->tensor.rank - 1);
    return sl_onnx_emit(step, part, &sl_op_reduce_mean, SL_OF(x, axes),
                        SL_SET({"keepdims", {.integer = keepdims}}));
}

/* Puts the batch's own mean and variance in place of the stored ones, and gives those updated. */
static void use_batch_statistics(sl_onnx_step *step, double momentum) {
    sl_value *x = step->in[SL_BATCH_NORM_X];
    if (x->tensor.rank < 2) {
        sl_onnx_refuse(step, SL_UNSUPPORTED,
                       "training needs an input known to have 2 axes or more");
        return;
    }
    x = as_type(step, "wide", x, x->tensor.dtype == SL_F64 ? SL_F64 : SL_F32);
    sl_value *offset = pair(step, "offset", &sl_op_sub, x, channel_mean(step, "centre", x, true));
    sl_value *const found[] = {
        channel_mean(step, "mean", x, false),
        channel_mean(step, "variance", pair(step, "square", &sl_op_mul, offset, offset), false),
    };
    for (int i = 0; i < 2; i++) {
        sl_value *stored = step->in[SL_BATCH_NORM_MEAN + i];
        step->in[SL_BATCH_NORM_MEAN + i] = found[i];
        if (i + 1 >= step->out_count) continue;
        sl_value *fresh = as_type(step, "narrow", found[i], stored->tensor.dtype);
        step->out[i + 1] =
            pair(step, "running", &sl_op_add, scaled(step, "kept", stored, momentum, 0),
                 scaled(step, "learnt", fresh, 1 - momentum, 0));
    }
}

/* With `spatial` 0, until opset 8, each element of an image has statistics of its own. */
static void normalize_each_element(sl_onnx_step *step) {
    sl_value **in = step->in;
    const double epsilon = sl_onnx_take_real(step, "epsilon", 1e-5);
    sl_value *spread = scaled(step, "epsilon", in[SL_BATCH_NORM_VARIANCE], 1, epsilon);
    spread = sl_onnx_emit(step, "deviation", &sl_op_sqrt, SL_OF(spread), NULL);
    sl_value *factor = pair(step, "factor", &sl_op_div, in[SL_BATCH_NORM_SCALE], spread);
    sl_value *y = pair(step, "offset", &sl_op_sub, in[SL_BATCH_NORM_X], in[SL_BATCH_NORM_MEAN]);
    y = pair(step, "scaled", &sl_op_mul, y, factor);
    step->out[0] = pair(step, NULL, &sl_op_add, y, in[SL_BATCH_NORM_BIAS]);
}

static void batch_normalization(sl_onnx_step *step) {
    const double momentum = sl_onnx_take_real(step, "momentum", 0.9);
    const bool spatial = step->opset >= 9 || sl_onnx_take_integer(step, "spatial", 1);
    const bool trains =
        step->opset >= 14 ? sl_onnx_take_integer(step, "training_mode", 0) : step->out_count > 1;
    if (!sl_onnx_expect(step, SL_BATCH_NORM_OPERANDS, SL_BATCH_NORM_OPERANDS)) return;
    if (trains && !spatial) sl_onnx_refuse(step, SL_UNSUPPORTED, "training needs 'spatial' 1");
    if (trains) use_batch_statistics(step, momentum);
    if (spatial)
        sl_onnx_emit_as(step, &sl_op_batch_normalization, NULL);
    else
        normalize_each_element(step);
}

static sl_setting resize_choice(const char *name, const char *choice) {
    const sl_attribute *attribute = sl_op_resize.attributes;
    while (strcmp(attribute->name, name) != 0) attribute++;
    sl_setting setting = {name};
    while (strcmp(attribute->choices[setting.value.integer], choice) != 0) setting.value.integer++;
    return setting;
}

/* Upsample, and Resize in opset 10, have scales alone and one way to place outputs. */
static void resize(sl_onnx_step *step) {
    if (step->opset >= 11 && strcmp(step->type, "Resize") == 0) {
        sl_onnx_emit_as(step, &sl_op_resize, NULL);
        return;
    }
    if (!sl_onnx_expect(step, 1, 2)) return;
    sl_onnx_step modern = *step;
    modern.in = (sl_value *[]){step->in[0], NULL, sl_onnx_operand(step, 1)};
    modern.in_count = 3;
    sl_onnx_emit_as(&modern, &sl_op_resize,
                    SL_SET(resize_choice("coordinate_transformation_mode", "asymmetric"),
                           resize_choice("nearest_mode", "simple")));
    step->st = modern.st;
}

const sl_onnx_adaptor sl_onnx_spatial[] = {
    {"BatchNormalization", batch_normalization},
    {"MaxPool", max_pool},
    {"Resize", resize},
    {"Upsample", resize},
    {0},
};
