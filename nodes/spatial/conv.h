/* The operands and attributes of a `conv` node, and those that the planner's form of it adds:
 * tail(activation(convolution * scale + bias) + residual, other). */
#pragma once

#include "engine/graph.h"
#include "nodes/nn/ops.h"
#include "nodes/spatial/filters.h"
#include "nodes/spatial/ops.h"

extern const sl_op sl_op_fused_conv;

/* The last two are shaped like the result, and need the channels last. */
enum { SL_CONV_SCALE = SL_CONV_BIAS + 1, SL_CONV_RESIDUAL, SL_CONV_OTHER, SL_CONV_OPERANDS };

enum {
    SL_CONV_ACTIVATION = SL_CONV_GROUPS + 1, /* an sl_activation */
    SL_CONV_CHANNELS_LAST,                   /* in x and in the result */
    SL_CONV_WINOGRAD,                        /* as in sl_conv_method; bfloat16 overrides it */
    SL_CONV_TAIL, /* a program as in nodes/math/chain.h, on the result so far and `other` */
};

enum { SL_CONV_TAIL_SLOTS = 4 }; /* that a tail may use */

static inline bool sl_op_convolves(const sl_op *op) {
    return op == &sl_op_conv || op == &sl_op_fused_conv;
}

/* These take either form, and give NULL or zeros for what it lacks. */
static inline sl_value *sl_conv_operand(const sl_node *conv, int input) {
    return input < conv->in_count ? conv->in[input] : NULL;
}
static inline sl_attr sl_conv_attr(const sl_node *conv, int attribute) {
    const bool has = attribute <= SL_CONV_ACTIVATION || conv->op == &sl_op_fused_conv;
    return has ? conv->attr[attribute] : (sl_attr){0};
}

/* Whether a small convolution in bfloat16, which this CPU has, agrees with float32. */
bool sl_conv_bf16_is_sound(void);
