#include "nodes/nn/encoder.h"

float sl_key_bias(sl_mask_form form, float fill, double mask) {
    if (form == SL_MASK_LINEAR) return (1 - (float)mask) * fill;
    return (form == SL_MASK_ONLY_ONE ? mask == 1 : mask != 0) ? 0 : fill;
}

static sl_code run(sl_call *call) {
    sl_mask_form form = (sl_mask_form)call->attr[SL_KEY_BIAS_FORM].integer;
    float fill = (float)call->attr[SL_KEY_BIAS_FILL].real, *out = call->out[0]->data;
    for (int64_t i = sl_tensor_count(call->in[0]); i-- > 0;)
        out[i] = sl_key_bias(form, fill, sl_tensor_real(call->in[0], i));
    return SL_OK;
}

const sl_op sl_op_key_bias = {
    .name = "key_bias",
    .summary = "What an attention mask adds to the scores of each key.",
    .inputs = (const sl_port[]){{"mask", SL_NUMBERS | SL_TYPE(SL_BOOL)}, {0}},
    .outputs = (const sl_port[]){{"y", SL_TYPE(SL_F32)}, {0}},
    .attributes =
        (const sl_attribute[]){
            [SL_KEY_BIAS_FORM] = {"form", SL_ATTR_INTEGER, "An sl_mask_form."},
            [SL_KEY_BIAS_FILL] = {"fill", SL_ATTR_REAL, "What a 0 gives."},
            {0},
        },
    .flags = SL_OP_INTERNAL,
    .reshape = sl_same_shape,
    .map_axis = sl_broadcast_axis,
    .run = run,
};
