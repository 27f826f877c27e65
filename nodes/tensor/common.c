#include "nodes/tensor/common.h"

#include <inttypes.h>
#include <string.h>

#include "engine/graph.h"

const sl_port sl_data_input[] = {SL_DATA_PORT("x"), {0}};
const sl_port sl_data_output[] = {{.name = "y", .flags = SL_PORT_T}, {0}};

static const char *port_name(const sl_call *call, int input) {
    return sl_port_at(call->node->op->inputs, input)->name;
}

sl_code sl_list_read(const sl_call *call, int input, sl_list *out_list) {
    const sl_tensor *list = call->in[input];
    *out_list = (sl_list){0};
    if (!list) return SL_OK;
    int64_t count = sl_tensor_count(list);
    if (list->rank > 1 || count > SL_MAX_RANK)
        return sl_fail(
            call->st, SL_INVALID_INPUT, "'%s' has shape %s; expected a list of at most %d numbers",
            port_name(call, input), sl_shape_text(call->symbols, list).text, SL_MAX_RANK);
    out_list->count = (int)count;
    for (int i = 0; i < count; i++) out_list->at[i] = sl_tensor_integer(list, i);
    return SL_OK;
}

sl_code sl_list_read_sizes(const sl_call *call, int input, sl_list *out_list) {
    SL_TRY(sl_list_read(call, input, out_list));
    for (int i = 0; i < out_list->count; i++)
        if (sl_dim_known(call->symbols, out_list->at[i]) && out_list->at[i] < 0)
            return sl_fail(call->st, SL_INVALID_INPUT, "'%s' is %s; expected no negative number",
                           port_name(call, input),
                           sl_dims_text(call->symbols, out_list->at, out_list->count).text);
    return SL_OK;
}

bool sl_list_known(const sl_call *call, const sl_list *list) {
    for (int i = 0; i < list->count; i++)
        if (!sl_dim_known(call->symbols, list->at[i])) return false;
    return true;
}

sl_code sl_resolve_axes(const sl_call *call, const char *what, const int64_t axes[], int count,
                        int rank, int64_t out_axes[], unsigned *out_set) {
    *out_set = 0;
    for (int i = 0; i < count; i++) {
        int axis;
        if (sl_call_axis(call, axes[i], rank, &axis) != SL_OK)
            return sl_context(call->st, "'%s'", what);
        if (*out_set >> axis & 1)
            return sl_fail(call->st, SL_INVALID_INPUT, "'%s' names axis %d twice", what, axis);
        *out_set |= 1u << axis;
        out_axes[i] = axis;
    }
    return SL_OK;
}

sl_code sl_drop_axes(const sl_call *call, sl_tensor *tensor, unsigned set) {
    const sl_tensor whole = *tensor;
    tensor->rank = 0;
    for (int a = 0; a < whole.rank; a++) {
        if (!(set >> a & 1)) {
            tensor->shape[tensor->rank] = whole.shape[a];
            tensor->strides[tensor->rank++] = whole.strides[a];
        } else if (sl_dim_differ(call->symbols, whole.shape[a], 1)) {
            return sl_fail(call->st, SL_INVALID_INPUT,
                           "cannot remove axis %d of %s; expected size 1", a,
                           sl_shape_text(call->symbols, &whole).text);
        }
    }
    return SL_OK;
}

sl_code sl_leave_rank_unknown(sl_call *call) {
    for (int i = 0; i < call->out_count; i++) call->out[i]->rank = SL_UNKNOWN_RANK;
    return SL_OK;
}

sl_code sl_check_rank(const sl_call *call, int rank) {
    if (rank <= SL_MAX_RANK) return SL_OK;
    return sl_fail(call->st, SL_INVALID_INPUT, "the result would have %d axes; the limit is %d",
                   rank, SL_MAX_RANK);
}

sl_code sl_check_size(const sl_call *call, const sl_tensor *tensor) {
    /* Leaves room for the widest element, and for adding two offsets. */
    const int64_t most = INT64_MAX / 2 / (int64_t)sizeof(sl_string);
    int64_t count = 1;
    for (int a = 0; a < tensor->rank; a++)
        if (sl_dim_known(call->symbols, tensor->shape[a]) && tensor->shape[a] > 0)
            count = sl_dim_mul(NULL, count, tensor->shape[a]);
    if (count <= most) return SL_OK;
    return sl_fail(call->st, SL_TOO_LARGE,
                   "a result of shape %s is too large; the limit is %" PRId64 " elements",
                   sl_shape_text(call->symbols, tensor).text, most);
}

sl_code sl_give_shape(sl_call *call, const sl_tensor *shaped) {
    SL_TRY(sl_check_size(call, shaped));
    call->out[0]->rank = shaped->rank;
    memcpy(call->out[0]->shape, shaped->shape, sizeof shaped->shape);
    return SL_OK;
}

sl_dim sl_step_count(sl_symbols *symbols, sl_dim span, sl_dim step) {
    if (sl_dim_known(symbols, span) && sl_dim_known(symbols, step))
        return span > 0 ? (span - 1) / step + 1 : 0;
    sl_dim count = sl_dim_divides(symbols, step, span)
                       ? span
                       : sl_dim_add(symbols, span, sl_dim_sub(symbols, step, 1));
    return sl_dim_max(symbols, sl_dim_div(symbols, count, step), 0);
}

const void *sl_blank_element(sl_dtype dtype) {
    static const sl_string empty = {"", 0};
    static const int64_t zero = 0;
    return sl_dtype_in(dtype, SL_TEXTS) ? (const void *)&empty : &zero;
}

sl_tensor sl_narrow(const sl_tensor *tensor, int axis, int64_t first, int64_t count) {
    sl_tensor view = *tensor;
    view.shape[axis] = count;
    if (sl_tensor_count(&view) > 0)
        view.data = sl_element_at(tensor, first * tensor->strides[axis]);
    return view;
}

void sl_show_view(sl_tensor *output, const sl_tensor *view) {
    output->data = view->data;
    memcpy(output->strides, view->strides, sizeof view->strides);
}

sl_copy sl_copy_between(const sl_tensor *to, const sl_tensor *from) {
    sl_copy copy = {to->data, from->data, sl_dtype_size(to->dtype), to->rank};
    for (int a = 0; a < to->rank; a++)
        copy.axes[a] = (sl_copy_axis){to->shape[a], to->strides[a], from->strides[a]};
    return copy;
}

void sl_move_elements(const sl_call *call, const sl_tensor *to, const sl_tensor *from) {
    sl_copy copy = sl_copy_between(to, from);
    sl_copy_run(&copy, call->threads);
}

sl_code sl_copy_view(sl_call *call) {
    sl_tensor view = *call->out[0];
    sl_call viewing = *call;
    viewing.out = (sl_tensor *const[]){&view};
    call->node->op->view(&viewing);
    sl_move_elements(call, call->out[0], &view);
    return SL_OK;
}
