/* Into packed values and out of them. */
#include <string.h>

#include "nodes/nn/encoder.h"

#define MASK_PORT                                                                                  \
    { "mask", SL_NUMBERS | SL_TYPE(SL_BOOL) }
#define X_PORT                                                                                     \
    { "x", SL_NUMBERS | SL_TYPE(SL_BOOL), SL_PORT_T }

static const sl_port output[] = {{"y", 0, SL_PORT_T}, {0}};

static sl_code kept_reshape(sl_call *call) {
    sl_dim borders = sl_dim_add(call->symbols, call->in[0]->shape[0], 1);
    *call->out[SL_KEPT_OFFSETS] = sl_tensor_shaped(SL_I64, 1, &borders);
    *call->out[SL_KEPT_PLACES] =
        sl_tensor_shaped(SL_I64, 2, (sl_dim[]){1, sl_dim_fresh(call->symbols, "total")});
    return SL_OK;
}

static sl_code kept_run(sl_call *call) {
    const sl_tensor *mask = call->in[0];
    const int64_t rows = mask->shape[0], tokens = mask->shape[1];
    sl_tensor *borders = call->out[SL_KEPT_OFFSETS], *kept = call->out[SL_KEPT_PLACES];
    *borders = sl_tensor_shaped(SL_I64, 1, (sl_dim[]){rows + 1});
    *kept = sl_tensor_shaped(SL_I64, 2, (sl_dim[]){1, rows * tokens});
    SL_TRY(sl_tensor_allocate(borders, call->st));
    SL_TRY(sl_tensor_allocate(kept, call->st));
    int64_t *offsets = borders->data, *places = kept->data, total = offsets[0] = 0;
    for (int64_t row = 0, start = 0; row < rows; offsets[++row] = total, start += tokens) {
        int64_t one = start;
        while (one < start + tokens && sl_tensor_real(mask, one) != 1) one++;
        for (int64_t at = start; at < start + tokens; at++)
            if (at == start || one == start + tokens || sl_tensor_real(mask, at) != 0)
                places[total++] = at;
    }
    kept->shape[1] = kept->strides[0] = total;
    return SL_OK;
}

const sl_op sl_op_kept_tokens = {
    .name = "kept_tokens",
    .summary = "Which tokens of a padded batch matter.",
    .inputs = (const sl_port[]){MASK_PORT, {0}},
    .outputs = (const sl_port[]){{"offsets", SL_TYPE(SL_I64)}, {"places", SL_TYPE(SL_I64)}, {0}},
    .flags = SL_OP_INTERNAL | SL_OP_ALLOCATES | SL_OP_PACKED,
    .reshape = kept_reshape,
    .run = kept_run,
};

enum { X, MASK, PLACES };

static int leading(const sl_call *call) { return (int)call->attr[0].integer; }

static sl_code pack_reshape(sl_call *call) {
    const sl_tensor *x = call->in[X], *mask = call->in[MASK];
    for (int axis = 0; axis < leading(call); axis++)
        if (sl_dim_differ(call->symbols, x->shape[axis], 1) &&
            sl_dim_differ(call->symbols, x->shape[axis], mask->shape[axis + 2 - leading(call)]))
            return sl_fail(call->st, SL_INVALID_INPUT, "shape %s does not fit a mask of shape %s",
                           sl_shape_text(call->symbols, x).text,
                           sl_shape_text(call->symbols, mask).text);
    sl_tensor *y = call->out[0];
    *y = sl_tensor_shaped(x->dtype, 2, call->in[PLACES]->shape);
    for (int axis = leading(call); axis < x->rank; axis++) y->shape[y->rank++] = x->shape[axis];
    return SL_OK;
}

/* The size of one token of a packed value, or of a value with one token for each row. */
static size_t token_bytes(const sl_tensor *tensor) {
    return (size_t)sl_dim_product(NULL, tensor->shape + 2, tensor->rank - 2) *
           sl_dtype_size(tensor->dtype);
}

static sl_code pack_run(sl_call *call) {
    const sl_tensor *x = call->in[X], *y = call->out[0];
    const int64_t *places = call->in[PLACES]->data, tokens = call->in[MASK]->shape[1];
    const int64_t own_tokens = x->shape[leading(call) - 1];
    const int64_t row_step = leading(call) == 2 && x->shape[0] > 1 ? own_tokens : 0;
    const size_t bytes = token_bytes(y);
    for (int64_t i = 0; i < y->shape[1]; i++) {
        int64_t from = places[i] / tokens * row_step + (own_tokens > 1 ? places[i] % tokens : 0);
        memcpy((char *)y->data + (size_t)i * bytes, (const char *)x->data + (size_t)from * bytes,
               bytes);
    }
    return SL_OK;
}

const sl_op sl_op_pack_tokens = {
    .name = "pack_tokens",
    .summary = "A batch's tokens end to end, without its padding.",
    .inputs = (const sl_port[]){X_PORT, MASK_PORT, {"places", SL_TYPE(SL_I64)}, {0}},
    .outputs = output,
    .attributes =
        (const sl_attribute[]){
            {"leading", SL_ATTR_INTEGER, "2 for [rows, tokens, ...], 1 for [tokens, ...]."}, {0}},
    .flags = SL_OP_INTERNAL | SL_OP_PACKED,
    .reshape = pack_reshape,
    .run = pack_run,
};

static sl_code first_reshape(sl_call *call) {
    SL_TRY(sl_same_shape(call));
    call->out[0]->shape[0] = sl_dim_sub(call->symbols, call->in[1]->shape[0], 1);
    call->out[0]->shape[1] = 1;
    return SL_OK;
}

static sl_code first_run(sl_call *call) {
    const sl_tensor *y = call->out[0];
    const int64_t *offsets = call->in[1]->data;
    const size_t bytes = token_bytes(y);
    for (int64_t row = 0; row < y->shape[0]; row++) {
        if (offsets[row] == offsets[row + 1])
            return sl_fail(call->st, SL_INVALID_INPUT,
                           "a row has no tokens, and its first is read");
        memcpy((char *)y->data + (size_t)row * bytes,
               (const char *)call->in[0]->data + (size_t)offsets[row] * bytes, bytes);
    }
    return SL_OK;
}

const sl_op sl_op_first_tokens = {
    .name = "first_tokens",
    .summary = "The first token of each row of a packed value.",
    .inputs = (const sl_port[]){X_PORT, {"offsets", SL_TYPE(SL_I64)}, {0}},
    .outputs = output,
    .flags = SL_OP_INTERNAL | SL_OP_PACKED,
    .reshape = first_reshape,
    .run = first_run,
};
