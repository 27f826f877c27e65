/* filter, route and merge: rows go their ways by a condition, and come together again. */
#include <string.h>

#include "nodes/stream/ops.h"

enum { X, CONDITION };
enum { MERGE_CONDITION, THEN, ELSE };

sl_dim sl_rows_where(sl_symbols *symbols, const sl_value *condition, bool value) {
    sl_text name = {""};
    sl_text_append(&name, "%s(%.100s", value ? "where" : "unless", condition->name);
    if (strlen(condition->name) > 100) sl_text_append(&name, "#%d", condition->id);
    sl_text_append(&name, ")");
    return sl_dim_named(symbols, name.text);
}

int64_t sl_row_for_row(const sl_node *node) {
    (void)node;
    return 1;
}

static sl_code check_condition(const sl_call *call, const sl_tensor *condition, sl_dim rows) {
    bool fits = condition->rank > 0 && condition->shape[0] == rows;
    for (int axis = 1; fits && axis < condition->rank; axis++)
        fits = !sl_dim_differ(call->symbols, condition->shape[axis], 1);
    if (fits) return SL_OK;
    return sl_fail(call->st, SL_INVALID_INPUT,
                   "'condition' has shape %s; expected one value for each row, as in [%s]",
                   sl_shape_text(call->symbols, condition).text,
                   sl_dim_text(call->symbols, rows).text);
}

static sl_dim count_where(const sl_call *call, int input, bool value) {
    if (call->symbols) return sl_rows_where(call->symbols, call->node->in[input], value);
    const uint8_t *flags = call->in[input]->data;
    int64_t count = 0;
    for (int64_t row = 0; row < call->in[input]->shape[0]; row++) count += flags[row] == value;
    return count;
}

static size_t row_bytes(const sl_tensor *tensor) {
    return (size_t)sl_dim_product(NULL, tensor->shape + 1, tensor->rank - 1) *
           sl_dtype_size(tensor->dtype);
}

/* How many rows from `first` on have its flag. */
static int64_t run_length(const sl_tensor *condition, int64_t first) {
    const uint8_t *flags = condition->data;
    int64_t end = first + 1;
    while (end < condition->shape[0] && flags[end] == flags[first]) end++;
    return end - first;
}

static sl_code reshape_branches(sl_call *call) {
    const sl_tensor *x = call->in[X];
    if (x->rank == 0) return sl_fail(call->st, SL_INVALID_INPUT, "'x' has no axis for the rows");
    SL_TRY(check_condition(call, call->in[CONDITION], x->shape[0]));
    for (int i = 0; i < call->out_count; i++) {
        *call->out[i] = sl_tensor_shaped(x->dtype, x->rank, x->shape);
        call->out[i]->shape[0] = count_where(call, CONDITION, i == 0);
    }
    return SL_OK;
}

static sl_code run_branches(sl_call *call) {
    const sl_tensor *x = call->in[X], *condition = call->in[CONDITION];
    size_t bytes = row_bytes(x), filled[2] = {0};
    for (int64_t row = 0, length; row < x->shape[0]; row += length) {
        int port = !((const uint8_t *)condition->data)[row];
        length = run_length(condition, row);
        if (port >= call->out_count) continue;
        memcpy((char *)call->out[port]->data + filled[port],
               (const char *)x->data + (size_t)row * bytes, (size_t)length * bytes);
        filled[port] += (size_t)length * bytes;
    }
    return SL_OK;
}

static sl_code check_branch(const sl_call *call, int input) {
    const sl_tensor *branch = call->in[input];
    sl_dim rows = count_where(call, MERGE_CONDITION, input == THEN);
    if (branch->rank > 0 && branch->shape[0] == rows) return SL_OK;
    return sl_fail(call->st, SL_INVALID_INPUT,
                   "'%s' has shape %s; expected the rows that a route on this condition gives "
                   "that branch, %s",
                   call->node->op->inputs[input].name, sl_shape_text(call->symbols, branch).text,
                   sl_dim_text(call->symbols, rows).text);
}

static sl_code reshape_merge(sl_call *call) {
    const sl_tensor *condition = call->in[MERGE_CONDITION], *a = call->in[THEN],
                    *b = call->in[ELSE];
    SL_TRY(check_condition(call, condition, condition->rank ? condition->shape[0] : 1));
    SL_TRY(check_branch(call, THEN));
    SL_TRY(check_branch(call, ELSE));
    /* A branch that got no rows may not know its other sizes. */
    bool fits = a->rank == b->rank, both = a->shape[0] != 0 && b->shape[0] != 0;
    for (int axis = 1; fits && both && axis < a->rank; axis++)
        fits = !sl_dim_differ(call->symbols, a->shape[axis], b->shape[axis]);
    if (!fits)
        return sl_fail(call->st, SL_INVALID_INPUT,
                       "the branches have shapes %s and %s; expected rows of one shape",
                       sl_shape_text(call->symbols, a).text, sl_shape_text(call->symbols, b).text);
    *call->out[0] = sl_tensor_shaped(a->dtype, a->rank, a->shape[0] == 0 ? b->shape : a->shape);
    call->out[0]->shape[0] = condition->shape[0];
    return SL_OK;
}

static sl_code run_merge(sl_call *call) {
    const sl_tensor *y = call->out[0], *condition = call->in[MERGE_CONDITION];
    size_t bytes = row_bytes(y), taken[2] = {0};
    for (int64_t row = 0, length; row < y->shape[0]; row += length) {
        int branch = !((const uint8_t *)condition->data)[row];
        length = run_length(condition, row);
        memcpy((char *)y->data + (size_t)row * bytes,
               (const char *)call->in[THEN + branch]->data + taken[branch], (size_t)length * bytes);
        taken[branch] += (size_t)length * bytes;
    }
    return SL_OK;
}

static const sl_port branch_inputs[] = {
    {"x", SL_ANY_TYPE, SL_PORT_T},
    {"condition", SL_TYPE(SL_BOOL)},
    {0},
};
static const sl_port one_output[] = {{"y", 0, SL_PORT_T}, {0}};

const sl_op sl_op_filter = {
    .name = "filter",
    .summary = "The rows at which a condition holds.",
    .inputs = branch_inputs,
    .outputs = one_output,
    .reshape = reshape_branches,
    .rows_per_row = sl_row_for_row,
    .run = run_branches,
};

const sl_op sl_op_route = {
    .name = "route",
    .summary = "The rows at which a condition holds, and the others.",
    .inputs = branch_inputs,
    .outputs = (const sl_port[]){{"then", 0, SL_PORT_T}, {"else", 0, SL_PORT_T}, {0}},
    .reshape = reshape_branches,
    .rows_per_row = sl_row_for_row,
    .run = run_branches,
};

const sl_op sl_op_merge = {
    .name = "merge",
    .summary = "The rows of a route's two branches, back in their order.",
    .inputs = (const sl_port[]){{"condition", SL_TYPE(SL_BOOL)},
                                {"then", SL_ANY_TYPE, SL_PORT_T},
                                {"else", SL_ANY_TYPE, SL_PORT_T},
                                {0}},
    .outputs = one_output,
    .reshape = reshape_merge,
    .rows_per_row = sl_row_for_row,
    .run = run_merge,
};
