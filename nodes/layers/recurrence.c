/* The shapes and weights of the loop over time. */
#include "nodes/layers/recurrence.h"

#include <inttypes.h>

#include "engine/alloc.h"
#include "engine/graph.h"
#include "nodes/layers/ops.h"

const char *const sl_rnn_directions[] = {"forward", "reverse", "bidirectional", NULL};

static int batch_axis(const sl_call *call) { return call->attr[SL_RNN_LAYOUT].integer ? 0 : 1; }

static sl_dim size_of(const sl_call *call, int input, int axis) {
    const sl_tensor *x = call->in[input];
    return x->rank == SL_UNKNOWN_RANK ? sl_dim_fresh(call->symbols, "size") : x->shape[axis];
}

static sl_code refuse_shape(const sl_call *call, int input, const char *expected) {
    return sl_fail(call->st, SL_INVALID_INPUT, "'%s' has shape %s; expected %s",
                   call->node->op->inputs[input].name,
                   sl_shape_text(call->symbols, call->in[input]).text, expected);
}

static sl_code check_three_axes(const sl_call *call, int input, const char *expected) {
    const int rank = call->in[input]->rank;
    return rank == 3 || rank == SL_UNKNOWN_RANK ? SL_OK : refuse_shape(call, input, expected);
}

static sl_code check_shape(const sl_call *call, int input, const sl_dim shape[], int rank) {
    const sl_tensor *have = input < call->in_count ? call->in[input] : NULL;
    if (!have || have->rank == SL_UNKNOWN_RANK) return SL_OK;
    bool fits = have->rank == rank;
    for (int axis = 0; fits && axis < rank; axis++)
        fits = !sl_dim_differ(call->symbols, have->shape[axis], shape[axis]);
    return fits ? SL_OK : refuse_shape(call, input, sl_dims_text(call->symbols, shape, rank).text);
}

/* [directions, batch, hidden], or with the batch first. */
static sl_tensor state_shape(const sl_call *call) {
    const int axis = batch_axis(call);
    sl_tensor state = {.dtype = call->in[SL_RNN_X]->dtype, .rank = 3};
    state.shape[axis] = size_of(call, SL_RNN_X, axis);
    state.shape[!axis] = sl_rnn_direction_count(call->attr);
    state.shape[2] = call->attr[SL_RNN_HIDDEN].given ? call->attr[SL_RNN_HIDDEN].integer
                                                     : size_of(call, SL_RNN_R, 2);
    return state;
}

sl_code sl_rnn_check(const sl_call *call, int gates) {
    sl_symbols *symbols = call->symbols;
    SL_TRY(check_three_axes(
        call, SL_RNN_X, batch_axis(call) ? "[time, batch, features]" : "[batch, time, features]"));
    SL_TRY(check_three_axes(call, SL_RNN_R, "[directions, gates * hidden, hidden]"));
    const sl_tensor state = state_shape(call);
    const sl_dim directions = sl_rnn_direction_count(call->attr), hidden = state.shape[2];
    const sl_dim width = sl_dim_mul(symbols, gates, hidden), features = size_of(call, SL_RNN_X, 2);
    SL_TRY(check_shape(call, SL_RNN_R, (sl_dim[]){directions, width, hidden}, 3));
    SL_TRY(check_shape(call, SL_RNN_W, (sl_dim[]){directions, width, features}, 3));
    if (!call->in[SL_RNN_W] &&
        sl_dim_differ(symbols, features, sl_dim_mul(symbols, directions, width)))
        return sl_fail(call->st, SL_INVALID_INPUT,
                       "'w' has %" PRId64 " rows in all; expected %s each way", features,
                       sl_dim_text(symbols, width).text);
    SL_TRY(
        check_shape(call, SL_RNN_BIAS, (sl_dim[]){directions, sl_dim_mul(symbols, 2, width)}, 2));
    SL_TRY(check_shape(call, SL_RNN_LENGTHS, &state.shape[batch_axis(call)], 1));
    SL_TRY(check_shape(call, SL_RNN_H, state.shape, 3));
    SL_TRY(check_shape(call, SL_RNN_C, state.shape, 3));
    return check_shape(call, SL_RNN_PEEPHOLES,
                       (sl_dim[]){directions, sl_dim_mul(symbols, 3, hidden)}, 2);
}

static sl_code reshape(sl_call *call) {
    SL_TRY(sl_rnn_check(call, (int)call->attr[SL_RNN_GATES].integer));
    const sl_tensor *x = call->in[SL_RNN_X], state = state_shape(call);
    const sl_dim all[] = {x->shape[0], x->shape[1], sl_rnn_direction_count(call->attr),
                          state.shape[2]};
    *call->out[SL_RNN_Y] = sl_tensor_shaped(x->dtype, 4, all);
    *call->out[SL_RNN_LAST_H] = *call->out[SL_RNN_LAST_C] = state;
    if (!call->symbols) call->scratch_bytes = sl_recurrence_scratch_bytes(call);
    return SL_OK;
}

/* Of an operand, or SL_AXIS_MIXED for weights. */
static int batch_axis_of(const sl_call *call, int input) {
    if (input == SL_RNN_LENGTHS) return 0;
    return input == SL_RNN_X || input == SL_RNN_H || input == SL_RNN_C ? batch_axis(call)
                                                                       : SL_AXIS_MIXED;
}

static int map_axis(const sl_call *call, int input, int axis) {
    if (axis != batch_axis_of(call, input)) return SL_AXIS_MIXED;
    for (int i = 0; i < call->in_count; i++) {
        const int theirs = call->in[i] ? batch_axis_of(call, i) : SL_AXIS_MIXED;
        if (theirs != SL_AXIS_MIXED && call->in[i]->shape[theirs] != call->in[input]->shape[axis])
            return SL_AXIS_MIXED;
    }
    return batch_axis(call);
}

static sl_code prepare(sl_call *call) {
    const sl_tensor *r = call->in[SL_RNN_R];
    if (!r->data || r->dtype != SL_F32) return SL_OK;
    sl_rnn_weights *weights = call->state = sl_calloc(1, sizeof *weights);
    if (!weights) return sl_no_memory(call->st);
    const int64_t hidden = r->shape[2];
    const int64_t ends[] = {0, sl_rnn_first_gates(call->attr[SL_RNN_GATES].integer) * hidden,
                            r->shape[1]};
    for (int d = 0; d < sl_rnn_direction_count(call->attr); d++) {
        for (int part = 0; part < 2 && ends[part] < ends[part + 1]; part++) {
            const float *rows = (const float *)r->data + (d * r->shape[1] + ends[part]) * hidden;
            SL_TRY(sl_gemm_weights_create(
                sl_gemm_best_backend(), sl_gemm_best_kernels(), (sl_matrix){rows, 1, hidden},
                hidden, ends[part + 1] - ends[part], &weights->parts[d][part], call->st));
        }
    }
    call->absorbed |= 1u << SL_RNN_R;
    return SL_OK;
}

static void destroy(void *state) {
    sl_rnn_weights *weights = state;
    for (int i = 0; i < 2 * SL_MOST_DIRECTIONS; i++)
        sl_gemm_weights_destroy(weights->parts[i / 2][i % 2]);
    sl_free(weights);
}

static void each_weight(const void *state, sl_buffer_visitor *visit, void *context) {
    for (int i = 0; i < 2 * SL_MOST_DIRECTIONS; i++) {
        const sl_gemm_weights *part = ((const sl_rnn_weights *)state)->parts[i / 2][i % 2];
        if (part && part->buffer) visit(context, part->buffer);
    }
}

enum { WIDE = SL_TYPE(SL_F32) | SL_TYPE(SL_F64), OPTIONAL = SL_PORT_T | SL_PORT_OPTIONAL };

static const sl_port inputs[] = {
    [SL_RNN_X] = {"x", WIDE, SL_PORT_T},
    [SL_RNN_W] = {"w", 0, SL_PORT_OPTIONAL},
    [SL_RNN_R] = {"r", WIDE, SL_PORT_T},
    [SL_RNN_BIAS] = {"b", WIDE, OPTIONAL},
    [SL_RNN_LENGTHS] = {"sequence_lens", SL_INDICES, SL_PORT_OPTIONAL},
    [SL_RNN_H] = {"initial_h", WIDE, OPTIONAL},
    [SL_RNN_C] = {"initial_c", WIDE, OPTIONAL},
    [SL_RNN_PEEPHOLES] = {"p", WIDE, OPTIONAL},
    {0},
};

static const sl_attribute attributes[] = {
    SL_RNN_ATTRIBUTES,
    [SL_RNN_GATES] = {"gates", SL_ATTR_INTEGER, "4 for an LSTM, 3 for a GRU, 1 for a plain cell."},
    [SL_RNN_VARIANT] = {"variant", SL_ATTR_BOOL, "input_forget, or linear_before_reset."},
    [SL_RNN_FUNCTION_LIST] = {"functions", SL_ATTR_TENSOR, "The activations."},
    {0},
};

const sl_op sl_op_recurrence = {
    .name = "recurrence",
    .summary = "The loop over time of a recurrent layer.",
    .inputs = inputs,
    .outputs =
        (const sl_port[]){{"y", 0, SL_PORT_T}, {"y_h", 0, SL_PORT_T}, {"y_c", 0, SL_PORT_T}, {0}},
    .attributes = attributes,
    .flags = SL_OP_INTERNAL,
    .reshape = reshape,
    .map_axis = map_axis,
    .prepare = prepare,
    .destroy = destroy,
    .each_weight = each_weight,
    .run = sl_recurrence_run,
};
