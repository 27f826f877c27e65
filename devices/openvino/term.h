/* Our tensors as a device holds them, and arithmetic on them that gives what the CPU gives.
 *
 * A device sees three types. Floats are float32, and bools are themselves. Integers are int32: the
 * narrower ones within their own range, and an int64 as two, since OpenVINO would drop its upper
 * half. */
#pragma once

#include "devices/openvino/draft.h"

enum {
    SL_OV_FLOATS = SL_TYPE(SL_F32) | SL_TYPE(SL_F16),
    SL_OV_NARROW = SL_TYPE(SL_I8) | SL_TYPE(SL_I16) | SL_TYPE(SL_U8),
    SL_OV_NUMBERS = SL_OV_FLOATS | SL_INTEGERS,
    SL_OV_TYPES = SL_OV_NUMBERS | SL_TYPE(SL_BOOL),
};

/* A zeroed one is absent. */
typedef struct {
    sl_dtype dtype;
    sl_wire wire;
    sl_wire high; /* of an int64, whose lower half `wire` is */
} sl_ov_term;

static inline bool sl_ov_is_float(sl_ov_term x) { return sl_dtype_in(x.dtype, SL_FLOATS); }

/* Sets each wire of the term y to an expression of `part`, which is the same wire of the term x. */
#define SL_OV_MOVE(y, x, expression)                                                               \
    do {                                                                                           \
        const sl_ov_term moved_ = (x);                                                             \
        sl_wire parts_[] = {moved_.wire, moved_.high};                                             \
        for (int half_ = 0; half_ <= (moved_.dtype == SL_I64); half_++) {                          \
            const sl_wire part = parts_[half_];                                                    \
            parts_[half_] = (expression);                                                          \
        }                                                                                          \
        (y) = (sl_ov_term){moved_.dtype, parts_[0], parts_[1]};                                    \
    } while (0)

/* term.c: borders and casts. A size that is not known is left open. */
sl_ov_term sl_ov_input(sl_draft *g, const sl_symbols *symbols, const sl_tensor *type, int tag);
void sl_ov_output(sl_draft *g, sl_ov_term x, int rank);
sl_ov_term sl_ov_constant(sl_draft *g, const sl_tensor *tensor, bool lasting);
sl_ov_term sl_ov_number(sl_draft *g, sl_dtype dtype, int64_t value);
sl_ov_term sl_ov_cast(sl_draft *g, sl_ov_term x, sl_dtype to);
/* To the nearest float16. Nothing else here rounds to it. */
sl_wire sl_ov_round_to_half(sl_draft *g, sl_wire x);

/* arithmetic.c: on two terms of one type, with broadcasting. Integers wrap. */
typedef sl_ov_term sl_ov_binary(sl_draft *g, sl_ov_term a, sl_ov_term b);
sl_ov_binary sl_ov_add, sl_ov_sub, sl_ov_mul, sl_ov_min, sl_ov_max;
sl_ov_binary sl_ov_div; /* of floats and narrow integers */
sl_wire sl_ov_less(sl_draft *g, sl_ov_term a, sl_ov_term b);
sl_wire sl_ov_equal(sl_draft *g, sl_ov_term a, sl_ov_term b);
sl_ov_term sl_ov_where(sl_draft *g, sl_wire condition, sl_ov_term a, sl_ov_term b);
/* The same on int32 wires, for which a plain Where will not do. */
sl_wire sl_ov_pick(sl_draft *g, sl_wire condition, sl_wire a, sl_wire b);
/* An int32 as that type would hold it. */
sl_ov_term sl_ov_wrap(sl_draft *g, sl_wire x, sl_dtype dtype);
/* An int32 that is ordered as x is when it is read as unsigned. */
sl_wire sl_ov_unsigned_order(sl_draft *g, sl_wire x);
/* 1 where sum, which is addend plus something, has wrapped as an unsigned number; else 0. */
sl_wire sl_ov_carry(sl_draft *g, sl_wire sum, sl_wire addend);
