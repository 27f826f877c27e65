/* The condition of an If. */
#include "io/onnx/step.h"

/* An input of the graph that keeps a value from being known, or NULL if none is found. */
static const sl_value *open_input(const sl_value *value) {
    while (value && value->producer) {
        const sl_node *node = value->producer;
        value = NULL;
        for (int i = 0; !value && i < node->in_count; i++)
            if (node->in[i] && !sl_value_constant(node->in[i])) value = node->in[i];
    }
    return value;
}

bool sl_onnx_condition(sl_onnx_step *step) {
    sl_onnx_take(step, "then_branch");
    sl_onnx_take(step, "else_branch");
    sl_onnx_check_attributes_used(step);
    if (!sl_onnx_expect(step, 1, 1)) return false;
    const sl_tensor *condition = &step->in[0]->tensor;
    if (condition->dtype != SL_BOOL || (condition->data && sl_tensor_count(condition) != 1)) {
        sl_onnx_refuse(step, SL_INVALID_INPUT, "the condition is %s %s; expected one bool",
                       sl_dtype_name(condition->dtype),
                       sl_shape_text(step->builder->graph->symbols, condition).text);
        return false;
    }
    if (condition->data) return sl_tensor_integer(condition, 0);
    const sl_value *input = open_input(step->in[0]);
    if (input)
        sl_onnx_refuse(step, SL_UNSUPPORTED,
                       "the condition must be known at load, but depends on '%.60s'; in a pipeline "
                       "file, give the model a constant or fixed sizes in its place",
                       input->name);
    sl_onnx_refuse(step, SL_UNSUPPORTED, "the condition must be known at load");
    return false;
}
