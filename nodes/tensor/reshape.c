/* The operators that keep the elements and their order, and change only the shape. */
#include <inttypes.h>

#include "nodes/tensor/common.h"

/* Whether an output axis that starts where an input axis starts carries its entries: whole, as the
 * outer factor of a merged axis, or by taking that factor back out. */
static bool carries(sl_symbols *symbols, sl_dim from, sl_dim to) {
    if (from == to) return true;
    if (from == 1 || to == 1) return false;
    if (sl_dim_divides(symbols, from, to)) return true;
    /* A fixed number of entries cannot stand for a symbolic number of them. */
    return sl_dim_known(symbols, from) == sl_dim_known(symbols, to) &&
           sl_dim_divides(symbols, to, from);
}

int sl_reshaped_axis(sl_symbols *symbols, const sl_tensor *x, const sl_tensor *y, int axis) {
    sl_dim before = sl_dim_product(symbols, x->shape, axis);
    for (int a = 0; a < y->rank; a++)
        if (sl_dim_product(symbols, y->shape, a) == before &&
            carries(symbols, x->shape[axis], y->shape[a]))
            return a;
    return SL_AXIS_MIXED;
}

static int map_axis(const sl_call *call, int input, int axis) {
    if (input != 0) return SL_AXIS_MIXED;
    return sl_reshaped_axis(call->symbols, call->in[0], call->out[0], axis);
}

/* From the innermost axis out, cuts the new axes from stretches of the input that have one stride.
 */
static bool view(sl_call *call) {
    const sl_tensor *x = call->in[0];
    sl_tensor y = *call->out[0];
    if (sl_tensor_count(x) == 0) return false;
    int64_t left = 1, stride = 1; /* of the stretch */
    int next = x->rank - 1;
    for (int a = y.rank - 1; a >= 0; a--) {
        for (; left % y.shape[a] != 0; next--) {
            if (left == 1)
                stride = x->strides[next];
            else if (x->shape[next] != 1 && x->strides[next] != left * stride)
                return false;
            left *= x->shape[next];
        }
        y.strides[a] = stride;
        stride *= y.shape[a];
        left /= y.shape[a];
    }
    y.data = x->data;
    sl_show_view(call->out[0], &y);
    return true;
}

static sl_code run(sl_call *call) {
    const sl_tensor *x = call->in[0];
    sl_tensor dense = sl_tensor_shaped(x->dtype, x->rank, x->shape);
    sl_tensor_attach(&dense, call->out[0]->data);
    sl_move_elements(call, &dense, x);
    return SL_OK;
}

#define RESHAPING                                                                                  \
    .outputs = sl_data_output, .flags = SL_OP_MOVES, .map_axis = map_axis, .view = view, .run = run

const sl_op sl_op_identity = {
    .name = "identity",
    .summary = "Gives its input unchanged.",
    .onnx = "Identity",
    .inputs = sl_data_input,
    .reshape = sl_same_shape,
    RESHAPING,
};

static sl_dim product_without_zeros(sl_symbols *symbols, const sl_tensor *tensor) {
    sl_dim product = 1;
    for (int a = 0; a < tensor->rank; a++)
        if (tensor->shape[a] != 0) product = sl_dim_mul(symbols, product, tensor->shape[a]);
    return product;
}

/* The size that -1 stands for, where y has 1 in its place. */
static sl_dim remaining_size(sl_symbols *symbols, const sl_tensor *x, const sl_tensor *y) {
    sl_dim others = sl_dim_product(symbols, y->shape, y->rank);
    if (others != 0) return sl_dim_div(symbols, sl_dim_product(symbols, x->shape, x->rank), others);
    /* Any size would fit. A request without rows gets the one that it would get with rows. */
    return sl_dim_div(symbols, product_without_zeros(symbols, x),
                      product_without_zeros(symbols, y));
}

static sl_code refuse_shape(const sl_call *call, const sl_list *shape, const char *reason) {
    return sl_fail(call->st, SL_INVALID_INPUT, "cannot reshape %s to %s: %s",
                   sl_shape_text(call->symbols, call->in[0]).text,
                   sl_dims_text(call->symbols, shape->at, shape->count).text, reason);
}

static sl_code reshape_reshape(sl_call *call) {
    sl_symbols *symbols = call->symbols;
    const sl_tensor *x = call->in[0];
    sl_list shape;
    SL_TRY(sl_list_read(call, 1, &shape));
    sl_tensor y = sl_tensor_shaped(x->dtype, shape.count, shape.at);
    int open = -1;
    for (int a = 0; a < y.rank; a++) {
        if (y.shape[a] == 0 && !call->attr[0].integer) {
            if (a >= x->rank) return refuse_shape(call, &shape, "a 0 has no axis to copy");
            y.shape[a] = x->shape[a];
        } else if (y.shape[a] == -1 && open < 0) {
            open = a;
            y.shape[a] = 1;
        } else if (sl_dim_known(symbols, y.shape[a]) && y.shape[a] < 0) {
            return refuse_shape(call, &shape, "expected no negative size but a single -1");
        }
    }
    if (open >= 0) y.shape[open] = remaining_size(symbols, x, &y);
    if (sl_dim_differ(symbols, sl_dim_product(symbols, x->shape, x->rank),
                      sl_dim_product(symbols, y.shape, y.rank)))
        return refuse_shape(call, &shape, "the numbers of elements differ");
    return sl_give_shape(call, &y);
}

const sl_op sl_op_reshape = {
    .name = "reshape",
    .summary = "Gives the same elements another shape, in which one -1 stands for what remains.",
    .onnx = "Reshape",
    .inputs = (const sl_port[]){SL_DATA_PORT("x"), SL_LIST_PORT("shape", SL_PORT_SIZE), {0}},
    .attributes =
        (const sl_attribute[]){
            {"allowzero", SL_ATTR_BOOL, "A 0 in the shape means 0, not the input's size there."},
            {0},
        },
    .reshape = reshape_reshape,
    RESHAPING,
};

static sl_code flatten_reshape(sl_call *call) {
    const sl_tensor *x = call->in[0];
    int64_t given = call->attr[0].integer;
    if (given < -x->rank || given > x->rank)
        return sl_fail(call->st, SL_INVALID_INPUT,
                       "axis %" PRId64 " is out of range; expected %d to %d", given, -x->rank,
                       x->rank);
    int axis = (int)(given < 0 ? given + x->rank : given);
    sl_tensor y = {.rank = 2};
    y.shape[0] = sl_dim_product(call->symbols, x->shape, axis);
    y.shape[1] = sl_dim_product(call->symbols, x->shape + axis, x->rank - axis);
    return sl_give_shape(call, &y);
}

const sl_op sl_op_flatten = {
    .name = "flatten",
    .summary = "Views a tensor as a matrix.",
    .onnx = "Flatten",
    .inputs = sl_data_input,
    .attributes =
        (const sl_attribute[]){
            {"axis", SL_ATTR_INTEGER, "The axes before it become the rows.", {.integer = 1}},
            {0},
        },
    .reshape = flatten_reshape,
    RESHAPING,
};

static sl_code squeeze_reshape(sl_call *call) {
    sl_tensor y = *call->in[0];
    sl_list axes;
    SL_TRY(sl_list_read(call, 1, &axes));
    for (int a = 0; !call->in[1] && a < y.rank; a++) {
        if (!sl_dim_known(call->symbols, y.shape[a])) return sl_leave_rank_unknown(call);
        if (y.shape[a] == 1) axes.at[axes.count++] = a;
    }
    if (!sl_list_known(call, &axes)) return sl_leave_rank_unknown(call);
    unsigned set;
    SL_TRY(sl_resolve_axes(call, "axes", axes.at, axes.count, y.rank, axes.at, &set));
    SL_TRY(sl_drop_axes(call, &y, set));
    return sl_give_shape(call, &y);
}

const sl_op sl_op_squeeze = {
    .name = "squeeze",
    .summary = "Removes the named axes of size 1, or all of them.",
    .onnx = "Squeeze",
    .inputs = (const sl_port[]){SL_DATA_PORT("x"), SL_LIST_PORT("axes", SL_PORT_OPTIONAL), {0}},
    .reshape = squeeze_reshape,
    RESHAPING,
};

static sl_code unsqueeze_reshape(sl_call *call) {
    const sl_tensor *x = call->in[0];
    sl_list axes;
    SL_TRY(sl_list_read(call, 1, &axes));
    sl_tensor y = {.rank = x->rank + axes.count};
    SL_TRY(sl_check_rank(call, y.rank));
    if (!sl_list_known(call, &axes)) return sl_leave_rank_unknown(call);
    unsigned set;
    SL_TRY(sl_resolve_axes(call, "axes", axes.at, axes.count, y.rank, axes.at, &set));
    for (int a = 0, old = 0; a < y.rank; a++) y.shape[a] = set >> a & 1 ? 1 : x->shape[old++];
    return sl_give_shape(call, &y);
}

const sl_op sl_op_unsqueeze = {
    .name = "unsqueeze",
    .summary = "Inserts axes of size 1 at the named places of the result.",
    .onnx = "Unsqueeze",
    .inputs = (const sl_port[]){SL_DATA_PORT("x"), SL_LIST_PORT("axes", 0), {0}},
    .reshape = unsqueeze_reshape,
    RESHAPING,
};
