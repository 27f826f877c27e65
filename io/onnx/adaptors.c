/* The ONNX operators that are not simply one of ours, and the choice of a translation. */
#include "io/onnx/adaptors.h"

#include <float.h>
#include <string.h>

#include "io/onnx/body.h"
#include "io/onnx/step.h"
#include "nodes/math/ops.h"
#include "nodes/nn/ops.h"
#include "nodes/registry.h"
#include "nodes/tensor/ops.h"

static void constant(sl_onnx_step *step) {
    static const char *const forms[] = {"value",         "value_float", "value_floats",
                                        "value_int",     "value_ints",  "value_string",
                                        "value_strings", "sparse_value"};
    const Onnx__AttributeProto *given = NULL;
    for (size_t i = 0; !given && i < SL_COUNT_OF(forms); i++) given = sl_onnx_take(step, forms[i]);
    if (!given || step->attribute_count > 1)
        sl_onnx_refuse(step, SL_INVALID_INPUT, "expected exactly one attribute, with the value");
    else if (sl_onnx_expect(step, 0, 0))
        step->out[0] = sl_onnx_constant(step, given);
}

static void identity(sl_onnx_step *step) {
    if (sl_onnx_expect(step, 1, 1)) step->out[0] = step->in[0];
}

static bool is_constant_false(const sl_value *value) {
    return sl_value_constant(value) && value->tensor.dtype == SL_BOOL &&
           sl_tensor_count(&value->tensor) == 1 && !sl_tensor_integer(&value->tensor, 0);
}

/* Outside training it leaves no node, unless the mask is read. That is bool from opset 10. */
static void dropout(sl_onnx_step *step) {
    if (!sl_onnx_expect(step, 1, 3)) return;
    sl_value *x = step->in[0], *training = sl_onnx_operand(step, 2);
    bool infers = !training || is_constant_false(training);
    if (!infers || step->out_count > 1) sl_onnx_emit_as(step, &sl_op_dropout, NULL);
    if (infers) step->out[0] = x;
    if (step->out_count > 1 && step->opset < 10)
        step->out[1] = sl_onnx_emit(step, "mask", &sl_op_cast, SL_OF(step->out[1]),
                                    SL_SET({"to", {.integer = x->tensor.dtype}}));
}

static void cast_to(sl_onnx_step *step, sl_dtype to) {
    sl_value *x = step->in[0];
    if (to != SL_STRING)
        x = sl_onnx_emit(step, NULL, &sl_op_cast, SL_OF(x), SL_SET({"to", {.integer = to}}));
    else if (x->tensor.dtype != SL_STRING)
        x = sl_onnx_emit(step, NULL, &sl_op_to_string, SL_OF(x), NULL);
    step->out[0] = x;
}

static void cast(sl_onnx_step *step) {
    int64_t number = sl_onnx_take_integer(step, "to", 0);
    sl_dtype to;
    if (number == 0) sl_onnx_refuse(step, SL_INVALID_INPUT, "cast needs 'to'");
    if (!sl_onnx_expect(step, 1, 1)) return;
    if (sl_onnx_dtype(number, &to, &step->st) == SL_OK)
        cast_to(step, to);
    else
        sl_context(&step->st, "attribute 'to'");
}

/* Only the second operand's type matters. Without that edge, a cast of a constant can fold. */
static void cast_like(sl_onnx_step *step) {
    if (sl_onnx_expect(step, 2, 2)) cast_to(step, step->in[1]->tensor.dtype);
}

/* Before opset 11 its bounds are attributes. */
static void clip(sl_onnx_step *step) {
    if (step->opset >= 11) {
        sl_onnx_emit_as(step, &sl_op_clip, NULL);
    } else if (sl_onnx_expect(step, 1, 1)) {
        sl_value *x = step->in[0];
        sl_value *min =
            sl_onnx_scalar(step, x->tensor.dtype, sl_onnx_take_real(step, "min", -FLT_MAX));
        sl_value *max =
            sl_onnx_scalar(step, x->tensor.dtype, sl_onnx_take_real(step, "max", FLT_MAX));
        step->out[0] = sl_onnx_emit(step, NULL, &sl_op_clip, SL_OF(x, min, max), NULL);
    }
}

static void concat(sl_onnx_step *step) {
    sl_onnx_emit_as(step, &sl_op_concat, step->opset < 4 ? SL_SET({"axis", {.integer = 1}}) : NULL);
}

static void one_hot(sl_onnx_step *step) {
    sl_onnx_emit_as(step, &sl_op_one_hot, SL_SET({"from_end", {.integer = step->opset >= 11}}));
}

static void scatter(sl_onnx_step *step) { sl_onnx_emit_as(step, &sl_op_scatter_elements, NULL); }

/* Before opset 13 it works on all axes from `axis` on, as if they were one. */
static void softmax(sl_onnx_step *step) {
    bool log = strcmp(step->type, "LogSoftmax") == 0, coerces = step->opset < 13;
    int64_t axis = sl_onnx_take_integer(step, "axis", coerces ? 1 : -1);
    if (!sl_onnx_expect(step, 1, 1)) return;
    sl_value *x = step->in[0];
    int rank = x->tensor.rank;
    bool in_range = rank == SL_UNKNOWN_RANK || (axis >= -rank && axis < rank);
    bool last = axis == -1 || (rank != SL_UNKNOWN_RANK && axis == rank - 1);
    if (!coerces || last || !in_range) {
        step->out[0] = sl_onnx_emit(step, NULL, &sl_op_softmax, SL_OF(x),
                                    SL_SET({"axis", {.integer = axis}}, {"log", {.integer = log}}));
        return;
    }
    sl_value *shape = sl_onnx_emit(step, "shape", &sl_op_shape, SL_OF(x), NULL);
    x = sl_onnx_emit(step, "matrix", &sl_op_flatten, SL_OF(x), SL_SET({"axis", {.integer = axis}}));
    x = sl_onnx_emit(step, NULL, &sl_op_softmax, SL_OF(x), SL_SET({"log", {.integer = log}}));
    step->out[0] = sl_onnx_emit(step, "restore", &sl_op_reshape, SL_OF(x, shape),
                                SL_SET({"allowzero", {.integer = true}}));
}

static const sl_onnx_adaptor general[] = {
    {"Cast", cast, {"saturate", "round_mode"}},
    {"CastLike", cast_like, {"saturate", "round_mode"}},
    {"Clip", clip},
    {"Concat", concat},
    {"Constant", constant},
    {"Dropout", dropout, {"ratio", "seed"}},
    {"Identity", identity},
    {"LogSoftmax", softmax},
    {"OneHot", one_hot},
    {"Range", NULL, {"stash_type"}},
    {"Scatter", scatter},
    {"Softmax", softmax},
    {0},
};

static const sl_onnx_adaptor *const tables[] = {general, sl_onnx_layers, sl_onnx_quantised,
                                                sl_onnx_spatial};

const char *sl_onnx_adapted_at(size_t index) {
    for (size_t i = 0; i < SL_COUNT_OF(tables); i++)
        for (const sl_onnx_adaptor *each = tables[i]; each->type; each++)
            if (each->adapt && index-- == 0) return each->type;
    return index == 0 ? "If" : NULL; /* which the walk over the nodes takes itself */
}

static const sl_onnx_adaptor *adaptor_for(const char *type) {
    static const sl_onnx_adaptor none;
    for (size_t i = 0; i < SL_COUNT_OF(tables); i++)
        for (const sl_onnx_adaptor *each = tables[i]; each->type; each++)
            if (strcmp(each->type, type) == 0) return each;
    return &none;
}

bool sl_onnx_supported(const Onnx__NodeProto *node) {
    const char *type = sl_onnx_text(node->op_type);
    return sl_onnx_default_domain(node->domain) &&
           (sl_onnx_is_if(node) || adaptor_for(type)->adapt || sl_op_for_onnx(type));
}

void sl_onnx_check_attributes_used(sl_onnx_step *step) {
    for (int i = 0; i < step->attribute_count; i++) {
        const char *name = step->attributes[i].name;
        if (step->attributes[i].used) continue;
        for (int earlier = 0; earlier < i; earlier++)
            if (strcmp(step->attributes[earlier].name, name) == 0)
                sl_onnx_refuse(step, SL_INVALID_INPUT, "attribute '%s' is given twice", name);
        sl_onnx_refuse(step, SL_UNSUPPORTED, "attribute '%s' is not supported", name);
        return;
    }
}

sl_code sl_onnx_translate(sl_onnx_step *step) {
    const sl_onnx_adaptor *with = adaptor_for(step->type);
    for (size_t i = 0; i < SL_COUNT_OF(with->ignored) && with->ignored[i]; i++)
        sl_onnx_take(step, with->ignored[i]);
    if (step->opset < 7) sl_onnx_modernise(step);
    const sl_dtype half = sl_onnx_widen(step);
    if (with->adapt)
        with->adapt(step);
    else
        sl_onnx_emit_as(step, sl_op_for_onnx(step->type), NULL);
    sl_onnx_narrow(step, half);
    sl_onnx_check_attributes_used(step);
    return step->st.code;
}
