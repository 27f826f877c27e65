#include "nodes/layers/ops.h"
#include "nodes/layers/terms.h"
#include "nodes/math/elementwise.h"
#include "nodes/nn/ops.h"

static sl_code lower(sl_graph *graph, sl_node *node, sl_status *st) {
    sl_formula formula = sl_formula_begin(graph, node, st);
    node->out[0] = sl_formula_add(&formula, NULL, &sl_op_softmax, SL_OF(node->in[0]),
                                  SL_SET({"axis", node->attr[0]}, {"log", {.integer = true}}));
    return st->code;
}

static const sl_attribute attributes[] = {
    {"axis", SL_ATTR_INTEGER, "The axis whose exponentials sum to 1.", {.integer = -1}},
    {0},
};

const sl_op sl_op_log_softmax = {
    .name = "log_softmax",
    .summary = "The logarithm of the softmax along an axis.",
    .onnx = "LogSoftmax",
    .inputs = sl_float_input,
    .outputs = sl_same_output,
    .attributes = attributes,
    .lower = lower,
};
