/* top_k. OpenVINO's TopK finds the right values, but breaks ties at will and misplaces NaN. So it
 * is asked only for values, or to rank numbers that all differ. All of this works on the last axis.
 */
#include <math.h>

#include "devices/openvino/bridge.h"
#include "nodes/nn/ops.h"

/* k * k must fit an int32. */
enum { MOST_CHOSEN = 32768 };

/* The greater key ranks first. The second, an int32, decides where the first ties; it may be 0. */
typedef struct {
    sl_wire first, second;
} keys;

static keys keys_of(sl_draft *g, sl_ov_term x, bool largest) {
    if (!sl_ov_is_float(x)) {
        if (!largest) SL_OV_MOVE(x, x, SL_NODE(g, "BitwiseNot", part));
        return x.dtype == SL_I64 ? (keys){x.high, sl_ov_unsigned_order(g, x.wire)} : (keys){x.wire};
    }
    const sl_wire is_nan = SL_NODE(g, "IsNaN", x.wire);
    const sl_wire number = SL_NODE(g, "Where", is_nan, sl_draft_real(g, INFINITY), x.wire);
    return (keys){
        largest ? number : SL_NODE(g, "Neg", number),
        SL_NODE(g, "Where", is_nan, sl_draft_integer(g, largest ? 1 : -1), sl_draft_integer(g, 0))};
}

/* The values; their places are the next wire. */
static sl_wire best(sl_draft *g, sl_wire x, int64_t k) {
    return sl_draft_node(g, "TopK", (sl_wire[]){x, SL_LIST(g, k)}, 2, 2);
}

static sl_wire places_of(sl_draft *g, sl_wire values) {
    return sl_draft_cast(g, values + 1, SL_I32);
}

static sl_wire at(sl_draft *g, sl_wire x, sl_wire places) {
    return sl_draft_with(g, SL_NODE(g, "GatherElements", x, places), "axis", -1);
}

static sl_wire along(sl_draft *g, sl_wire x, sl_wire entries) {
    return sl_draft_with(g, SL_NODE(g, "Gather", x, entries), "axis", -1);
}

static sl_wire count_up(sl_draft *g, sl_wire end) {
    return SL_NODE(g, "Range", sl_draft_integer(g, 0), end, sl_draft_integer(g, 1));
}

/* The places of the k winners, in which those that tie are in the order of their places. */
static sl_wire choose(sl_draft *g, keys key, sl_wire length, int64_t k) {
    const sl_wire last = SL_LIST(g, k - 1);
    sl_wire bar = along(g, best(g, key.first, k), last);
    sl_wire above = SL_NODE(g, "Greater", key.first, bar),
            level = SL_NODE(g, "Equal", key.first, bar);
    if (key.second) {
        const sl_wire rivals = sl_ov_pick(g, level, key.second, sl_draft_integer(g, INT32_MIN));
        bar = along(g, best(g, sl_ov_pick(g, above, sl_draft_integer(g, INT32_MAX), rivals), k),
                    last);
        above = SL_NODE(g, "Or", above,
                        SL_NODE(g, "And", level, SL_NODE(g, "Greater", key.second, bar)));
        level = SL_NODE(g, "And", level, SL_NODE(g, "Equal", key.second, bar));
    }
    const sl_wire earliness = SL_NODE(g, "Sub", length, count_up(g, length));
    const sl_wire claim = sl_ov_pick(g, above, SL_NODE(g, "Add", earliness, length),
                                     sl_ov_pick(g, level, earliness, sl_draft_integer(g, 0)));
    return places_of(g, best(g, claim, k));
}

/* The k places, sorted by their keys. Those that tie keep their order. */
static sl_wire sort_by(sl_draft *g, sl_wire key, sl_wire places, int64_t k) {
    const sl_wire zero = sl_draft_integer(g, 0);
    const sl_wire sorted = best(g, at(g, key, places), k), origins = places_of(g, sorted);
    const sl_wire previous = SL_NODE(g, "Range", sl_draft_integer(g, -1),
                                     sl_draft_integer(g, k - 1), sl_draft_integer(g, 1));
    const sl_wire falls = SL_NODE(g, "Less", sorted, along(g, sorted, previous));
    const sl_wire tiers = SL_NODE(g, "CumSum", sl_ov_pick(g, falls, sl_draft_integer(g, -k), zero),
                                  sl_draft_integer(g, -1));
    const sl_wire order = places_of(g, best(g, SL_NODE(g, "Sub", tiers, origins), k));
    return at(g, places, at(g, origins, order));
}

static void rank(const sl_ov_step *s, sl_ov_term x, int axis, bool largest) {
    sl_draft *g = s->g;
    const int axes = s->call->in[0]->rank;
    const int64_t k = s->call->out[0]->shape[axis];
    int64_t swap[SL_MAX_RANK];
    for (int a = 0; a < axes; a++) swap[a] = a == axis ? axes - 1 : a == axes - 1 ? axis : a;
    x = sl_ov_transpose(g, x, swap, axes);
    const keys key = keys_of(g, x, largest);
    const sl_wire length =
        SL_NODE(g, "Squeeze", sl_ov_measures(s, sl_ov_input_size, axis, 1), SL_LIST(g, 0));
    sl_wire places = choose(g, key, sl_draft_cast(g, length, SL_I32), k);
    if (k > 1 && key.second) places = sort_by(g, key.second, places, k);
    if (k > 1) places = sort_by(g, key.first, places, k);
    SL_OV_MOVE(x, x, at(g, part, places));
    s->out[0] = sl_ov_transpose(g, x, swap, axes);
    s->out[1] = sl_ov_cast(g, sl_ov_transpose(g, (sl_ov_term){SL_I32, places}, swap, axes), SL_I64);
}

static void write_top_k(const sl_ov_step *s) {
    const sl_attr *attr = s->call->attr;
    rank(s, s->in[0], sl_ov_axis(attr[SL_TOP_K_AXIS].integer, s->call->in[0]->rank),
         attr[SL_TOP_K_LARGEST].integer);
}

static void write_softmax_top_k(const sl_ov_step *s) {
    const sl_attr *attr = s->call->attr;
    const int axis = s->call->in[0]->rank - 1;
    const sl_wire odds =
        sl_ov_softmax(s->g, s->in[0].wire, axis, attr[SL_SOFTMAX_TOP_K_LOG].integer);
    rank(s, (sl_ov_term){SL_F32, odds}, axis, attr[SL_SOFTMAX_TOP_K_LARGEST].integer);
}

static const char *declines(const sl_device *device, const sl_node *node) {
    if (!sl_value_constant(node->in[1])) return "its k depends on a request's shape";
    if (sl_tensor_integer(&node->in[1]->tensor, 0) > MOST_CHOSEN) return "its k is above 32768";
    return sl_ov_declines(device, node);
}

static const char limits[] = "a constant k of at most 32768";

const sl_bridge sl_ov_rankings[] = {
    {&sl_op_top_k, SL_OV_NUMBERS, 0, limits, declines, SL_OV_HOW(write_top_k)},
    {&sl_op_softmax_top_k, SL_TYPE(SL_F32), 0, limits, declines, SL_OV_HOW(write_softmax_top_k)},
    {0},
};
