/* Reductions and running sums. OpenVINO reduces integers as floats, but its CumSum and TopK keep
 * them whole. */
#include <math.h>

#include "devices/openvino/bridge.h"
#include "nodes/math/fold.h"
#include "nodes/math/ops.h"

typedef struct {
    int64_t at[SL_MAX_RANK];
    int count;
} axes;

static axes reduced_axes(const sl_call *call) {
    unsigned set = 0;
    sl_reduced_axes(call, &set); /* which its reshape has accepted */
    axes found = {0};
    for (int a = 0; a < call->in[0]->rank; a++)
        if (set >> a & 1) found.at[found.count++] = a;
    return found;
}

static sl_wire running_sum(sl_draft *g, sl_wire x, int axis, bool reverse) {
    return sl_draft_with(g, SL_NODE(g, "CumSum", x, sl_draft_integer(g, axis)), "reverse", reverse);
}

static sl_ov_term running_integers(sl_draft *g, sl_ov_term x, int axis, bool reverse) {
    sl_ov_term y = sl_ov_wrap(g, running_sum(g, x.wire, axis, reverse), x.dtype);
    if (x.dtype == SL_I64)
        y.high = running_sum(g, SL_NODE(g, "Add", x.high, sl_ov_carry(g, y.wire, x.wire)), axis,
                             reverse);
    return y;
}

static void write_cum_sum(const sl_ov_step *s) {
    const sl_call *call = s->call;
    const int axis = sl_ov_axis(sl_tensor_integer(call->in[1], 0), call->in[0]->rank);
    const bool exclusive = call->attr[0].integer, reverse = call->attr[1].integer;
    sl_ov_term x = s->in[0];
    if (sl_ov_is_float(x)) {
        x.wire =
            sl_draft_with(s->g, running_sum(s->g, x.wire, axis, reverse), "exclusive", exclusive);
        s->out[0] = x;
        return;
    }
    const sl_ov_term sums = running_integers(s->g, x, axis, reverse);
    s->out[0] = exclusive ? sl_ov_sub(s->g, sums, x) : sums;
}

static const char *cum_sum_declines(const sl_device *device, const sl_node *node) {
    if (!sl_value_constant(node->in[1])) return "its axis depends on a request's shape";
    return sl_ov_declines(device, node);
}

enum { SUM, LARGEST, SMALLEST, EUCLIDEAN, PLAIN };

static sl_wire extreme(sl_draft *g, sl_wire x, int axis, bool largest) {
    const sl_wire best = sl_draft_node(g, "TopK", (sl_wire[]){x, SL_LIST(g, 1)}, 2, 2);
    return sl_draft_with(g, sl_draft_with(g, best, "axis", axis), "largest", largest);
}

static sl_ov_term reduce_integers(sl_draft *g, int function, sl_ov_term x, int axis) {
    if (function == SUM)
        return sl_ov_slice(g, running_integers(g, x, axis, true), axis, SL_LIST(g, 0),
                           SL_LIST(g, 1), 1);
    const bool largest = function == LARGEST;
    if (x.dtype != SL_I64) return (sl_ov_term){x.dtype, extreme(g, x.wire, axis, largest)};
    const sl_wire high = extreme(g, x.high, axis, largest);
    const sl_wire rivals =
        sl_ov_pick(g, SL_NODE(g, "Equal", x.high, high), sl_ov_unsigned_order(g, x.wire),
                   sl_draft_integer(g, largest ? INT32_MIN : INT32_MAX));
    return (sl_ov_term){SL_I64, sl_ov_unsigned_order(g, extreme(g, rivals, axis, largest)), high};
}

static sl_wire any(sl_draft *g, sl_wire condition, sl_wire list) {
    const sl_wire most = SL_NODE(g, "ReduceMax", sl_draft_cast(g, condition, SL_F32), list);
    return SL_NODE(g, "Greater", most, sl_draft_real(g, 0));
}

/* OpenVINO's skips NaN, and starts from the last finite number. */
static sl_wire extreme_float(sl_draft *g, sl_wire x, sl_wire list, bool largest) {
    const sl_wire start = sl_draft_real(g, largest ? -INFINITY : INFINITY);
    const sl_wire found = SL_NODE(g, largest ? "ReduceMax" : "ReduceMin", x, list);
    const sl_wire beaten = any(g, SL_NODE(g, largest ? "Greater" : "Less", x, start), list);
    return SL_NODE(g, "Where", any(g, SL_NODE(g, "IsNaN", x), list), sl_draft_real(g, NAN),
                   SL_NODE(g, "Where", beaten, found, start));
}

/* In units of the largest entry, so that no square overflows or vanishes. */
sl_wire sl_ov_euclidean_norm(sl_draft *g, sl_wire x, sl_wire list) {
    const sl_wire most = SL_NODE(g, "ReduceMax", SL_NODE(g, "Abs", x), list);
    const sl_wire usable =
        SL_NODE(g, "And", SL_NODE(g, "Greater", most, sl_draft_real(g, 0x1p-126)),
                SL_NODE(g, "Less", most, sl_draft_real(g, INFINITY)));
    const sl_wire unit = SL_NODE(g, "Where", usable, most, sl_draft_real(g, 1));
    return SL_NODE(g, "Mul", SL_NODE(g, "ReduceL2", SL_NODE(g, "Div", x, unit), list), unit);
}

static sl_wire reduce_floats(sl_draft *g, const sl_ov_how *how, sl_wire x, const axes *over) {
    if (over->count == 0) return how->function == EUCLIDEAN ? SL_NODE(g, "Abs", x) : x;
    const sl_wire list = sl_draft_list(g, over->at, over->count);
    if (how->detail) return SL_NODE(g, how->detail, x, list);
    if (how->function == EUCLIDEAN) return sl_ov_euclidean_norm(g, x, list);
    return extreme_float(g, x, list, how->function == LARGEST);
}

static void write_reduction(const sl_ov_step *s) {
    const axes over = reduced_axes(s->call);
    const sl_dtype dtype = s->in[0].dtype;
    sl_ov_term y = dtype == SL_BOOL ? sl_ov_cast(s->g, s->in[0], SL_F32) : s->in[0];
    if (sl_ov_is_float(y))
        y.wire = reduce_floats(s->g, s->how, y.wire, &over);
    else
        for (int i = 0; i < over.count; i++)
            y = reduce_integers(s->g, s->how->function, y, (int)over.at[i]);
    y = sl_ov_cast(s->g, y, dtype);
    s->out[0] = s->call->attr[SL_REDUCE_KEEPDIMS].integer ? y : sl_ov_as_output(s, y);
}

#define REDUCTION(name, types, which, onnx)                                                        \
    {                                                                                              \
        &sl_op_reduce_##name, types,                                                               \
            .declines = sl_ov_declines,                                                            \
            SL_OV_HOW(write_reduction, .function = (which), .detail = (onnx))                      \
    }

const sl_bridge sl_ov_reductions[] = {
    REDUCTION(sum, SL_OV_NUMBERS, SUM, "ReduceSum"),
    REDUCTION(mean, SL_OV_FLOATS, PLAIN, "ReduceMean"),
    REDUCTION(prod, SL_OV_FLOATS, PLAIN, "ReduceProd"),
    REDUCTION(max, SL_OV_TYPES, LARGEST, NULL),
    REDUCTION(min, SL_OV_TYPES, SMALLEST, NULL),
    REDUCTION(l2, SL_OV_FLOATS, EUCLIDEAN, NULL),
    {&sl_op_cum_sum, SL_OV_FLOATS | SL_INDICES, 0, "a constant axis", cum_sum_declines,
     SL_OV_HOW(write_cum_sum)},
    {0},
};
