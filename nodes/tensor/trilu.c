#include <string.h>

#include "engine/parallel.h"
#include "kernels/copy/copy.h"
#include "nodes/tensor/common.h"

enum { X, K };

static const sl_port inputs[] = {
    {"x", SL_ANY_TYPE, SL_PORT_T},
    {"k", SL_INDICES, SL_PORT_OPTIONAL},
    {0},
};
static const sl_attribute attributes[] = {
    {"upper", SL_ATTR_BOOL, "Keep diagonal k and those above it, not those below.", {.integer = 1}},
    {0},
};

static sl_code reshape(sl_call *call) {
    const sl_tensor *k = call->in[K];
    if (call->in[X]->rank < 2)
        return sl_fail(call->st, SL_INVALID_INPUT,
                       "the input has shape %s; expected 2 axes or more",
                       sl_shape_text(call->symbols, call->in[X]).text);
    if (k && sl_dim_differ(call->symbols, sl_dim_product(call->symbols, k->shape, k->rank), 1))
        return sl_fail(call->st, SL_INVALID_INPUT, "'k' has shape %s; expected one number",
                       sl_shape_text(call->symbols, k).text);
    return sl_same_shape(call);
}

static int map_axis(const sl_call *call, int input, int axis) {
    return input == X && axis < call->in[X]->rank - 2 ? axis : SL_AXIS_MIXED;
}

static void clear(const sl_tensor *tensor, int64_t first, int64_t count) {
    void *to = sl_element_at(tensor, first);
    size_t bytes = sl_dtype_size(tensor->dtype);
    if (sl_dtype_in(tensor->dtype, SL_TEXTS))
        sl_copy_run(&(sl_copy){to, sl_blank_element(tensor->dtype), bytes, 1, {{count, 1, 0}}}, 1);
    else
        memset(to, 0, (size_t)count * bytes);
}

static void mask_rows(void *context, int64_t first, int64_t end, int thread) {
    (void)thread;
    const sl_call *call = context;
    const sl_tensor *x = call->in[X], *y = call->out[0];
    int64_t rows = x->shape[x->rank - 2], columns = x->shape[x->rank - 1];
    int64_t k = call->in[K] ? sl_tensor_integer(call->in[K], 0) : 0;
    k = SL_MAX(SL_MIN(k, columns), -rows);
    bool upper = call->attr[0].integer;
    for (int64_t row = first; row < end; row++) {
        int64_t edge = row % rows + k + !upper;
        edge = SL_MAX(SL_MIN(edge, columns), 0);
        int64_t kept = upper ? columns - edge : edge, from = row * columns + (upper ? edge : 0);
        memcpy(sl_element_at(y, from), sl_element_at(x, from),
               (size_t)kept * sl_dtype_size(x->dtype));
        clear(y, row * columns + (upper ? 0 : edge), columns - kept);
    }
}

static sl_code run(sl_call *call) {
    const sl_tensor *x = call->in[X];
    int64_t columns = x->shape[x->rank - 1];
    sl_parallel(call->threads, sl_tensor_count(x) / columns, 20 + (double)columns / 8, mask_rows,
                call);
    return SL_OK;
}

const sl_op sl_op_trilu = {
    .name = "trilu",
    .summary = "Keeps a triangle of each matrix in the last two axes, and zeroes the rest.",
    .onnx = "Trilu",
    .inputs = inputs,
    .outputs = sl_data_output,
    .attributes = attributes,
    .reshape = reshape,
    .map_axis = map_axis,
    .run = run,
};
