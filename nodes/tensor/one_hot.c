#include <inttypes.h>
#include <string.h>

#include "nodes/tensor/common.h"

enum { INDICES, DEPTH, VALUES };
enum { AXIS, FROM_END };

static sl_code retype(sl_call *call) {
    call->out[0]->dtype = call->in[VALUES] ? call->in[VALUES]->dtype : SL_F32;
    return SL_OK;
}

static int new_axis(const sl_call *call) {
    const int rank = call->in[INDICES]->rank + 1;
    return (int)(call->attr[AXIS].integer + rank) % rank;
}

static sl_code check_count(const sl_call *call, int input, const char *name, int count) {
    const sl_tensor *given = call->in[input];
    if (!given || !sl_dim_differ(call->symbols,
                                 sl_dim_product(call->symbols, given->shape, given->rank), count))
        return SL_OK;
    return sl_fail(call->st, SL_INVALID_INPUT, "'%s' has shape %s; expected [%d]", name,
                   sl_shape_text(call->symbols, given).text, count);
}

static sl_code reshape(sl_call *call) {
    sl_tensor y = *call->in[INDICES];
    int axis;
    SL_TRY(sl_check_rank(call, y.rank + 1));
    SL_TRY(sl_call_axis(call, call->attr[AXIS].integer, y.rank + 1, &axis));
    SL_TRY(check_count(call, DEPTH, "depth", 1));
    SL_TRY(check_count(call, VALUES, "values", 2));
    const sl_dim depth = sl_tensor_integer(call->in[DEPTH], 0);
    if (sl_dim_known(call->symbols, depth) && depth < 0)
        return sl_fail(call->st, SL_INVALID_INPUT,
                       "'depth' is %" PRId64 "; expected no negative number", depth);
    sl_insert_axis(&y, axis);
    y.shape[axis] = depth;
    return sl_give_shape(call, &y);
}

static int map_axis(const sl_call *call, int input, int axis) {
    return input == INDICES ? axis + (axis >= new_axis(call)) : SL_AXIS_MIXED;
}

static sl_code run(sl_call *call) {
    static const float zero_and_one[] = {0, 1};
    const sl_tensor *indices = call->in[INDICES], *y = call->out[0];
    const char *off = call->in[VALUES] ? call->in[VALUES]->data : (const void *)zero_and_one;
    const size_t size = sl_dtype_size(y->dtype);
    sl_copy_run(&(sl_copy){y->data, off, size, 1, {{sl_tensor_count(y), 1, 0}}}, call->threads);

    const int64_t depth = y->shape[new_axis(call)], inner = y->strides[new_axis(call)];
    for (int64_t i = 0, count = sl_tensor_count(indices); i < count; i++) {
        int64_t index = sl_tensor_integer(indices, i);
        if (index < 0 && call->attr[FROM_END].integer) index += depth;
        if (index < 0 || index >= depth) continue;
        memcpy(sl_element_at(y, (i / inner * depth + index) * inner + i % inner), off + size, size);
    }
    return SL_OK;
}

static const sl_attribute attributes[] = {
    {"axis", SL_ATTR_INTEGER, "The new axis's place in the result.", {.integer = -1}},
    {"from_end", SL_ATTR_BOOL, "A negative index counts from the end.", {.integer = 1}},
    {0},
};

const sl_op sl_op_one_hot = {
    .name = "one_hot",
    .summary = "A new axis of size depth, with the second of two values (float32 0 and 1 by "
               "default) at each index that is in range, and the first elsewhere.",
    .onnx = "OneHot",
    .inputs = (const sl_port[]){{"indices", SL_NUMBERS},
                                {"depth", SL_NUMBERS, SL_PORT_PARAMETER},
                                {"values", SL_ANY_TYPE, SL_PORT_OPTIONAL},
                                {0}},
    .outputs = (const sl_port[]){{"y"}, {0}},
    .attributes = attributes,
    .retype = retype,
    .reshape = reshape,
    .map_axis = map_axis,
    .run = run,
};
