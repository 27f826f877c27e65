#include "nodes/tensor/common.h"

static const sl_port inputs[] = {SL_LIST_PORT("shape", SL_PORT_SIZE), {0}};
static const sl_port outputs[] = {{"y", SL_TYPE(SL_F32)}, {0}};
static const sl_attribute attributes[] = {
    {"value", SL_ATTR_TENSOR, "One element, whose type the result takes; a float32 0 if left out."},
    {0},
};

static sl_code retype(sl_call *call) {
    const sl_tensor *value = call->attr[0].tensor;
    if (!value) return SL_OK;
    if (sl_tensor_count(value) != 1)
        return sl_fail(call->st, SL_INVALID_INPUT, "'value' has shape %s; expected one element",
                       sl_shape_text(NULL, value).text);
    call->out[0]->dtype = value->dtype;
    return SL_OK;
}

static sl_code reshape(sl_call *call) {
    sl_list shape;
    SL_TRY(sl_list_read_sizes(call, 0, &shape));
    sl_tensor y = sl_tensor_shaped(call->out[0]->dtype, shape.count, shape.at);
    return sl_give_shape(call, &y);
}

static sl_code run(sl_call *call) {
    const sl_tensor *value = call->attr[0].tensor;
    sl_tensor everywhere = {.data = value ? value->data : (void *)sl_blank_element(SL_F32)};
    sl_move_elements(call, call->out[0], &everywhere); /* at strides of 0 */
    return SL_OK;
}

const sl_op sl_op_constant_of_shape = {
    .name = "constant_of_shape",
    .summary = "Fills a shape with one value.",
    .onnx = "ConstantOfShape",
    .inputs = inputs,
    .outputs = outputs,
    .attributes = attributes,
    .retype = retype,
    .reshape = reshape,
    .run = run,
};
