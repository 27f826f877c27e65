/* The scheduler keeps the time: it holds parts back, or says how many of their rows may pass. */
#include <math.h>
#include <string.h>

#include "nodes/stream/ops.h"

enum { RATE, BURST, EXCESS, PER };
enum { Y, PASSED };

static const double least_rate = 1e-6, most_rate = 1e9;

static const sl_attribute attributes[] = {
    [RATE] = {"rate", SL_ATTR_REAL, "Rows per second.", .required = true},
    [BURST] = {"burst", SL_ATTR_INTEGER,
               "Rows that may pass at once after a pause; by default a tenth of a second's."},
    [EXCESS] = {"excess", SL_ATTR_CHOICE, "What becomes of rows past the limit.",
                .choices = (const char *const[]){"wait", "drop", NULL}},
    [PER] = {"per", SL_ATTR_CHOICE, "Whose rows count together.",
             .choices = (const char *const[]){"pipeline", "stream", NULL}},
    {0},
};

sl_pace sl_rate_limit_pace(const sl_node *node) {
    const sl_attr *attr = node->attr;
    return (sl_pace){.row_ns = 1e9 / attr[RATE].real,
                     .burst = attr[BURST].given ? attr[BURST].integer
                                                : (int64_t)ceil(attr[RATE].real / 10),
                     .per_stream = attr[PER].integer,
                     .drops = attr[EXCESS].integer};
}

static sl_code reshape(sl_call *call) {
    const sl_tensor *x = call->in[0];
    const sl_attr *attr = call->attr;
    if (!(attr[RATE].real >= least_rate && attr[RATE].real <= most_rate))
        return sl_fail(call->st, SL_INVALID_INPUT, "'rate' must be from %g to %g rows per second",
                       least_rate, most_rate);
    if (attr[BURST].given && (attr[BURST].integer < 1 || attr[BURST].integer > (int64_t)most_rate))
        return sl_fail(call->st, SL_INVALID_INPUT, "'burst' must be from 1 to %g", most_rate);
    if (x->rank == 0) return sl_fail(call->st, SL_INVALID_INPUT, "'x' has no axis for the rows");
    *call->out[PASSED] = sl_tensor_shaped(SL_BOOL, 1, x->shape);
    SL_TRY(sl_same_shape(call));
    if (call->symbols && attr[EXCESS].integer)
        call->out[Y]->shape[0] = sl_rows_where(call->symbols, call->node->out[PASSED], true);
    else if (call->carry)
        call->out[Y]->shape[0] = call->carry->allowed;
    return SL_OK;
}

static sl_code run(sl_call *call) {
    const sl_tensor *y = call->out[Y], *passed = call->out[PASSED];
    if (sl_tensor_count(y) > 0) memcpy(y->data, call->in[0]->data, (size_t)sl_tensor_bytes(y));
    for (int64_t row = 0; row < passed->shape[0]; row++)
        ((uint8_t *)passed->data)[row] = row < y->shape[0];
    return SL_OK;
}

const sl_op sl_op_rate_limit = {
    .name = "rate_limit",
    .summary = "Lets so many rows pass per second, and says which did.",
    .inputs = (const sl_port[]){{"x", SL_ANY_TYPE, SL_PORT_T}, {0}},
    .outputs = (const sl_port[]){{"y", 0, SL_PORT_T}, {"passed", SL_TYPE(SL_BOOL)}, {0}},
    .attributes = attributes,
    .flags = SL_OP_UNIQUE,
    .reshape = reshape,
    .rows_per_row = sl_row_for_row,
    .run = run,
};
