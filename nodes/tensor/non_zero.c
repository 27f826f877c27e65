#include "engine/graph.h"
#include "kernels/math/convert.h"
#include "nodes/tensor/common.h"

enum { BLOCK = 1024 };

/* Whether each of up to BLOCK elements from `first` is not zero. Returns how many those are. */
static int64_t load_flags(const sl_tensor *x, int64_t first, uint8_t flags[BLOCK]) {
    const int64_t n = SL_MIN(BLOCK, sl_tensor_count(x) - first);
    const sl_string *texts = sl_dtype_in(x->dtype, SL_TEXTS) ? x->data : NULL;
    if (texts)
        for (int64_t i = 0; i < n; i++) flags[i] = texts[first + i].size > 0;
    else
        sl_convert_array(SL_BOOL, flags, x->dtype, sl_element_at(x, first), n);
    return n;
}

static sl_dim count_non_zero(const sl_call *call) {
    const sl_tensor *x = call->in[0];
    if (call->symbols && !sl_value_constant(call->node->in[0]))
        return sl_dim_fresh(call->symbols, "non_zero");
    int64_t count = 0;
    for (int64_t first = 0, total = sl_tensor_count(x); first < total; first += BLOCK) {
        uint8_t flags[BLOCK];
        for (int64_t i = 0, n = load_flags(x, first, flags); i < n; i++) count += flags[i];
    }
    return count;
}

/* Unlike others it reads its operand's data, so that the executor can bound the result's memory. */
static sl_code reshape(sl_call *call) {
    sl_tensor y = sl_tensor_shaped(SL_I64, 2, (sl_dim[]){call->in[0]->rank, count_non_zero(call)});
    return sl_give_shape(call, &y);
}

static sl_code run(sl_call *call) {
    const sl_tensor *x = call->in[0];
    const int64_t found = call->out[0]->shape[1];
    int64_t *y = call->out[0]->data, at[SL_MAX_RANK] = {0};
    for (int64_t first = 0, total = sl_tensor_count(x); first < total; first += BLOCK) {
        uint8_t flags[BLOCK];
        for (int64_t i = 0, n = load_flags(x, first, flags); i < n; i++) {
            for (int a = 0; flags[i] && a < x->rank; a++) y[a * found] = at[a];
            y += flags[i];
            for (int a = x->rank - 1; a >= 0 && ++at[a] == x->shape[a]; a--) at[a] = 0;
        }
    }
    return SL_OK;
}

const sl_op sl_op_non_zero = {
    .name = "non_zero",
    .summary =
        "The indices of the elements that are not zero, false or empty: a row for each axis.",
    .onnx = "NonZero",
    .inputs = (const sl_port[]){{"x", SL_ANY_TYPE}, {0}},
    .outputs = (const sl_port[]){{"indices", SL_TYPE(SL_I64)}, {0}},
    .reshape = reshape,
    .run = run,
};
