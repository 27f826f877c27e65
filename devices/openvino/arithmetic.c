/* A device that takes integers adds, multiplies, compares and masks int32 exactly; probe.c sees to
 * that. It may divide through float32. Its Min and Max lose NaN. */
#include "devices/openvino/term.h"

static sl_wire masked(sl_draft *g, sl_wire x, int64_t mask) {
    return sl_draft_bitwise(g, "BitwiseAnd", x, sl_draft_integer(g, mask));
}

sl_ov_term sl_ov_wrap(sl_draft *g, sl_wire x, sl_dtype dtype) {
    if (!sl_dtype_in(dtype, SL_OV_NARROW)) return (sl_ov_term){dtype, x};
    if (dtype == SL_U8) return (sl_ov_term){dtype, masked(g, x, UINT8_MAX)};
    const int64_t sign = dtype == SL_I8 ? 0x80 : 0x8000;
    return (sl_ov_term){dtype, SL_NODE(g, "Sub", masked(g, x, sign - 1), masked(g, x, sign))};
}

sl_wire sl_ov_unsigned_order(sl_draft *g, sl_wire x) {
    return sl_draft_bitwise(g, "BitwiseXor", x, sl_draft_integer(g, INT32_MIN));
}

static sl_wire unsigned_less(sl_draft *g, sl_wire a, sl_wire b) {
    return SL_NODE(g, "Less", sl_ov_unsigned_order(g, a), sl_ov_unsigned_order(g, b));
}

sl_wire sl_ov_carry(sl_draft *g, sl_wire sum, sl_wire addend) {
    return sl_draft_cast(g, unsigned_less(g, sum, addend), SL_I32);
}

/* Of one constant number, OpenVINO makes x * factor + 0, which loses the sign of a zero, and it
 * regroups such steps, which changes what they round. It does neither to a number that seems to
 * depend on the other operand; where that is NaN, so is the result. */
static sl_wire disguised(sl_draft *g, sl_wire x, sl_wire other) {
    if (!sl_draft_is_number(g, x) || sl_draft_is_number(g, other)) return x;
    return SL_NODE(g, "Where", SL_NODE(g, "Equal", other, other), x, other);
}

static sl_ov_term combine(sl_draft *g, const char *op, sl_ov_term a, sl_ov_term b) {
    if (!sl_ov_is_float(a)) return sl_ov_wrap(g, SL_NODE(g, op, a.wire, b.wire), a.dtype);
    const sl_wire first = disguised(g, a.wire, b.wire), second = disguised(g, b.wire, a.wire);
    return (sl_ov_term){a.dtype, SL_NODE(g, op, first, second)};
}

sl_ov_term sl_ov_add(sl_draft *g, sl_ov_term a, sl_ov_term b) {
    sl_ov_term y = combine(g, "Add", a, b);
    if (a.dtype == SL_I64)
        y.high =
            SL_NODE(g, "Add", SL_NODE(g, "Add", a.high, b.high), sl_ov_carry(g, y.wire, a.wire));
    return y;
}

sl_ov_term sl_ov_sub(sl_draft *g, sl_ov_term a, sl_ov_term b) {
    sl_ov_term y = combine(g, "Sub", a, b);
    if (a.dtype == SL_I64)
        y.high =
            SL_NODE(g, "Sub", SL_NODE(g, "Sub", a.high, b.high), sl_ov_carry(g, a.wire, b.wire));
    return y;
}

/* x >> 16, unsigned. What is scaled has 16 bits, so float32 holds it. */
static sl_wire upper_bits(sl_draft *g, sl_wire x) {
    const sl_wire real = sl_draft_cast(g, masked(g, x, ~INT64_C(0xffff)), SL_F32);
    const sl_wire shifted = SL_NODE(g, "Mul", real, sl_draft_real(g, 0x1p-16));
    return masked(g, sl_draft_cast(g, shifted, SL_I32), 0xffff);
}

static sl_wire multiply_add(sl_draft *g, sl_wire a, sl_wire b, sl_wire c) {
    return SL_NODE(g, "Add", SL_NODE(g, "Mul", a, b), c);
}

/* The upper half of the product of two unsigned int32, from pieces of 16 bits. */
static sl_wire upper_product(sl_draft *g, sl_wire a, sl_wire b) {
    const sl_wire a0 = masked(g, a, 0xffff), a1 = upper_bits(g, a);
    const sl_wire b0 = masked(g, b, 0xffff), b1 = upper_bits(g, b);
    const sl_wire one = multiply_add(g, a1, b0, upper_bits(g, SL_NODE(g, "Mul", a0, b0)));
    const sl_wire other = multiply_add(g, a0, b1, masked(g, one, 0xffff));
    return multiply_add(g, a1, b1, SL_NODE(g, "Add", upper_bits(g, one), upper_bits(g, other)));
}

sl_ov_term sl_ov_mul(sl_draft *g, sl_ov_term a, sl_ov_term b) {
    sl_ov_term y = combine(g, "Mul", a, b);
    if (a.dtype == SL_I64)
        y.high = multiply_add(g, a.high, b.wire,
                              multiply_add(g, a.wire, b.high, upper_product(g, a.wire, b.wire)));
    return y;
}

sl_ov_term sl_ov_div(sl_draft *g, sl_ov_term a, sl_ov_term b) {
    if (sl_ov_is_float(a)) return combine(g, "Div", a, b);
    const sl_wire x = sl_draft_cast(g, a.wire, SL_F32), by = sl_draft_cast(g, b.wire, SL_F32);
    /* The half keeps the quotient away from whole numbers, across which it could be rounded. */
    const sl_wire more = SL_NODE(g, "Add", SL_NODE(g, "Abs", x), sl_draft_real(g, 0.5));
    const sl_wire size = SL_NODE(g, "Floor", SL_NODE(g, "Div", more, SL_NODE(g, "Abs", by)));
    const sl_wire negative = SL_NODE(g, "Less", SL_NODE(g, "Mul", x, by), sl_draft_real(g, 0));
    const sl_wire y = SL_NODE(g, "Where", negative, SL_NODE(g, "Neg", size), size);
    return sl_ov_wrap(g, sl_draft_cast(g, y, SL_I32), a.dtype);
}

sl_wire sl_ov_less(sl_draft *g, sl_ov_term a, sl_ov_term b) {
    if (a.dtype != SL_I64) return SL_NODE(g, "Less", a.wire, b.wire);
    const sl_wire level = SL_NODE(g, "Equal", a.high, b.high);
    return SL_NODE(g, "Or", SL_NODE(g, "Less", a.high, b.high),
                   SL_NODE(g, "And", level, unsigned_less(g, a.wire, b.wire)));
}

sl_wire sl_ov_equal(sl_draft *g, sl_ov_term a, sl_ov_term b) {
    if (a.dtype == SL_BOOL) return SL_NODE(g, "Not", SL_NODE(g, "Xor", a.wire, b.wire));
    const sl_wire same = SL_NODE(g, "Equal", a.wire, b.wire);
    return a.dtype == SL_I64 ? SL_NODE(g, "And", same, SL_NODE(g, "Equal", a.high, b.high)) : same;
}

/* OpenVINO would fuse a Where with what makes its condition, and then choose in float32. */
sl_wire sl_ov_pick(sl_draft *g, sl_wire condition, sl_wire a, sl_wire b) {
    const sl_wire mask =
        SL_NODE(g, "Sub", sl_draft_integer(g, 0), sl_draft_cast(g, condition, SL_I32));
    return sl_draft_bitwise(
        g, "BitwiseXor", b,
        sl_draft_bitwise(g, "BitwiseAnd", sl_draft_bitwise(g, "BitwiseXor", a, b), mask));
}

sl_ov_term sl_ov_where(sl_draft *g, sl_wire condition, sl_ov_term a, sl_ov_term b) {
    if (!sl_dtype_in(a.dtype, SL_INDICES))
        return (sl_ov_term){a.dtype, SL_NODE(g, "Where", condition, a.wire, b.wire)};
    return (sl_ov_term){a.dtype, sl_ov_pick(g, condition, a.wire, b.wire),
                        a.dtype == SL_I64 ? sl_ov_pick(g, condition, a.high, b.high) : 0};
}

/* a where it wins or is NaN, and else b. */
static sl_ov_term winner(sl_draft *g, sl_wire wins, sl_ov_term a, sl_ov_term b) {
    if (sl_ov_is_float(a)) b = sl_ov_where(g, sl_ov_equal(g, a, a), b, a);
    return sl_ov_where(g, wins, a, b);
}

sl_ov_term sl_ov_min(sl_draft *g, sl_ov_term a, sl_ov_term b) {
    return winner(g, sl_ov_less(g, a, b), a, b);
}

sl_ov_term sl_ov_max(sl_draft *g, sl_ov_term a, sl_ov_term b) {
    return winner(g, sl_ov_less(g, b, a), a, b);
}
