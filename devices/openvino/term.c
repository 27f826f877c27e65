#include "devices/openvino/term.h"

#include <math.h>
#include <string.h>

static sl_dtype carrier(sl_dtype dtype) {
    return dtype == SL_BOOL ? SL_BOOL : sl_dtype_in(dtype, SL_FLOATS) ? SL_F32 : SL_I32;
}

static sl_ov_term carried(sl_draft *g, sl_wire x, sl_dtype dtype) {
    return (sl_ov_term){dtype, dtype == carrier(dtype) ? x : sl_draft_cast(g, x, carrier(dtype))};
}

static sl_wire half_of(sl_draft *g, sl_wire pairs, int half, int axis) {
    return sl_draft_with(g, SL_NODE(g, "Gather", pairs, sl_draft_integer(g, half)), "axis", axis);
}

sl_ov_term sl_ov_input(sl_draft *g, const sl_symbols *symbols, const sl_tensor *type, int tag) {
    int64_t shape[SL_MAX_RANK + 1];
    const int rank = type->rank;
    for (int a = 0; a < rank; a++)
        shape[a] = sl_dim_known(symbols, type->shape[a]) ? type->shape[a] : -1;
    if (type->dtype != SL_I64)
        return carried(g, sl_draft_input(g, type->dtype, rank, shape, tag), type->dtype);
    shape[rank] = 2;
    const sl_wire pairs = sl_draft_input(g, SL_I32, rank + 1, shape, tag);
    return (sl_ov_term){SL_I64, half_of(g, pairs, 0, rank), half_of(g, pairs, 1, rank)};
}

void sl_ov_output(sl_draft *g, sl_ov_term x, int rank) {
    if (x.dtype != SL_I64) {
        sl_draft_output(g,
                        x.dtype == carrier(x.dtype) ? x.wire : sl_draft_cast(g, x.wire, x.dtype));
        return;
    }
    SL_OV_MOVE(x, x, SL_NODE(g, "Unsqueeze", part, SL_LIST(g, rank)));
    sl_draft_output(g, sl_draft_with(g, SL_NODE(g, "Concat", x.wire, x.high), "axis", rank));
}

static sl_wire constant_half(sl_draft *g, const sl_tensor *whole, int half) {
    const int64_t count = sl_tensor_count(whole);
    sl_tensor halves = sl_tensor_shaped(SL_I32, whole->rank, whole->shape);
    uint32_t *data = halves.data = sl_draft_alloc(g, (size_t)count, sizeof *data);
    for (int64_t i = 0; data && i < count; i++)
        data[i] = (uint32_t)(((const uint64_t *)whole->data)[i] >> 32 * half);
    return sl_draft_constant(g, &halves, false);
}

sl_ov_term sl_ov_constant(sl_draft *g, const sl_tensor *tensor, bool lasting) {
    if (tensor->dtype == SL_I64)
        return (sl_ov_term){SL_I64, constant_half(g, tensor, 0), constant_half(g, tensor, 1)};
    if (tensor->dtype == carrier(tensor->dtype))
        return (sl_ov_term){tensor->dtype, sl_draft_constant(g, tensor, lasting)};
    /* OpenVINO would take a cast of a constant for compressed weights, and multiply in int8. */
    const int64_t count = sl_tensor_count(tensor);
    sl_tensor wide = sl_tensor_shaped(carrier(tensor->dtype), tensor->rank, tensor->shape);
    wide.data = sl_draft_alloc(g, (size_t)count, sl_dtype_size(wide.dtype));
    for (int64_t i = 0; wide.data && i < count; i++)
        sl_store_real(wide.dtype, wide.data, i, sl_tensor_real(tensor, i));
    return (sl_ov_term){tensor->dtype, sl_draft_constant(g, &wide, false)};
}

sl_ov_term sl_ov_number(sl_draft *g, sl_dtype dtype, int64_t value) {
    const sl_tensor number = {.dtype = dtype, .data = sl_draft_alloc(g, 1, sizeof value)};
    if (!number.data) return (sl_ov_term){dtype};
    sl_store_integer(dtype, number.data, 0, value);
    return sl_ov_constant(g, &number, false);
}

static sl_wire times(sl_draft *g, sl_wire x, double factor) {
    return SL_NODE(g, "Mul", x, sl_draft_real(g, factor));
}

static sl_wire at_least(sl_draft *g, sl_wire x, double bound) {
    /* With AVX-512, OpenVINO's GreaterOrEqual is true of a NaN. */
    return SL_NODE(g, "LessOrEqual", sl_draft_real(g, bound), x);
}

/* OpenVINO drops a cast to float16 and back. Normal numbers are split by Veltkamp's method. */
sl_wire sl_ov_round_to_half(sl_draft *g, sl_wire x) {
    const sl_wire size = SL_NODE(g, "Abs", x), spread = times(g, x, 0x1p13 + 1);
    const sl_wire normal = SL_NODE(g, "Sub", spread, SL_NODE(g, "Sub", spread, x));
    const sl_wire tiny = times(g, SL_NODE(g, "Round", times(g, x, 0x1p24)), 0x1p-24);
    return SL_NODE(g, "Where", at_least(g, size, 65520), times(g, x, INFINITY),
                   SL_NODE(g, "Where", at_least(g, size, 0x1p-14), normal, tiny));
}

static sl_wire to_float(sl_draft *g, sl_ov_term x) {
    if (sl_ov_is_float(x)) return x.wire;
    const sl_wire low = sl_draft_cast(g, x.wire, SL_F32);
    if (x.dtype != SL_I64) return low;
    /* The lower half was read with a sign, which the upper one makes up for. */
    const sl_wire high = sl_draft_cast(g, x.high, SL_F32);
    const sl_wire upper = SL_NODE(g, "Where", at_least(g, low, 0), high,
                                  SL_NODE(g, "Add", high, sl_draft_real(g, 1)));
    return SL_NODE(g, "Add", times(g, upper, 0x1p32), low);
}

/* Of a whole number from 0 up that the type holds. */
static sl_ov_term from_whole_float(sl_draft *g, sl_wire x, sl_dtype to) {
    if (to != SL_I64) return (sl_ov_term){to, sl_draft_cast(g, x, SL_I32)};
    const sl_wire high = SL_NODE(g, "Floor", times(g, x, 0x1p-32));
    const sl_wire rest = SL_NODE(g, "Sub", x, times(g, high, 0x1p32));
    const sl_wire low = SL_NODE(g, "Where", at_least(g, rest, 0x1p31),
                                SL_NODE(g, "Sub", rest, sl_draft_real(g, 0x1p32)), rest);
    return (sl_ov_term){to, sl_draft_cast(g, low, SL_I32), sl_draft_cast(g, high, SL_I32)};
}

static sl_ov_term from_float(sl_draft *g, sl_wire x, sl_dtype to) {
    const int64_t most = to == SL_U8 ? UINT8_MAX : INT64_MAX >> (64 - 8 * sl_dtype_size(to));
    const int64_t least = to == SL_U8 ? 0 : -most - 1;
    const sl_wire zero = sl_draft_real(g, 0), size = SL_NODE(g, "Floor", SL_NODE(g, "Abs", x));
    const sl_wire fits = SL_NODE(g, "Less", size, sl_draft_real(g, (double)most)); /* not NaN */
    sl_ov_term y = from_whole_float(g, SL_NODE(g, "Where", fits, size, zero), to);
    y = sl_ov_where(g, SL_NODE(g, "And", SL_NODE(g, "Not", fits), at_least(g, size, 0)),
                    sl_ov_number(g, to, most), y);
    y = sl_ov_where(g, SL_NODE(g, "Less", x, zero), sl_ov_sub(g, sl_ov_number(g, to, 0), y), y);
    return sl_ov_where(g, SL_NODE(g, "LessOrEqual", x, sl_draft_real(g, (double)least)),
                       sl_ov_number(g, to, least), y);
}

static sl_ov_term between_integers(sl_draft *g, sl_ov_term x, sl_dtype to) {
    const sl_wire low = x.dtype == SL_BOOL ? sl_draft_cast(g, x.wire, SL_I32) : x.wire;
    if (to != SL_I64) return sl_ov_wrap(g, low, to);
    const sl_wire zero = sl_draft_integer(g, 0), negative = SL_NODE(g, "Less", low, zero);
    return (sl_ov_term){to, low, SL_NODE(g, "Where", negative, sl_draft_integer(g, -1), zero)};
}

sl_ov_term sl_ov_cast(sl_draft *g, sl_ov_term x, sl_dtype to) {
    if (x.dtype == to) return x;
    if (sl_dtype_in(to, SL_FLOATS)) return (sl_ov_term){to, to_float(g, x)};
    if (to != SL_BOOL)
        return sl_ov_is_float(x) ? from_float(g, x.wire, to) : between_integers(g, x, to);
    const sl_wire is_zero = SL_NODE(g, "Equal", to_float(g, x), sl_draft_real(g, 0));
    return (sl_ov_term){to, SL_NODE(g, "Not", is_zero)};
}
