/* The operands and attributes of a `conv` node, and those that the planner's form of it adds:
 * tail(activation(convolution * scale + bias) + residual, other). */
#pragma once

#include "engine/graph.h"
#include "nodes/nn/ops.h"
#include "nodes/spatial/filters.h"
#include "nodes/spatial/ops.h"

/* The second takes its constant weights on x in [images, channels / block, height, width, block],
 * or with its channels first if sl_conv_reads_planes. Its result is in blocks. */
extern const sl_op sl_op_fused_conv, sl_op_blocked_conv;

/* The last two are shaped like the result, and need the channels last or in blocks. */
enum { SL_CONV_SCALE = SL_CONV_BIAS + 1, SL_CONV_RESIDUAL, SL_CONV_OTHER, SL_CONV_OPERANDS };

enum {
    SL_CONV_ACTIVATION = SL_CONV_GROUPS + 1, /* an sl_activation */
    SL_CONV_CHANNELS_LAST,                   /* in x and in the result */
    SL_CONV_WINOGRAD,                        /* as in sl_conv_method; bfloat16 overrides it */
    SL_CONV_TAIL, /* a program as in nodes/math/chain.h, on the result so far and `other` */
    SL_CONV_BLOCK,
};

enum { SL_CONV_TAIL_SLOTS = 4 }; /* that a tail may use */

/* In a form that rules may still change. */
static inline bool sl_op_convolves(const sl_op *op) {
    return op == &sl_op_conv || op == &sl_op_fused_conv;
}
static inline bool sl_op_is_convolution(const sl_op *op) {
    return sl_op_convolves(op) || op == &sl_op_blocked_conv;
}

/* These take any form, and give NULL or zeros for what it lacks. */
static inline sl_value *sl_conv_operand(const sl_node *conv, int input) {
    return input < conv->in_count ? conv->in[input] : NULL;
}
static inline sl_attr sl_conv_attr(const sl_node *conv, int attribute) {
    const bool has = attribute <= SL_CONV_ACTIVATION || conv->op != &sl_op_conv;
    return has ? conv->attr[attribute] : (sl_attr){0};
}

/* The block in which oneDNN has a fast kernel for this node, which has constant weights and the
 * channels last after two spatial axes of known size; or 0. */
int sl_conv_block(const sl_node *node);
/* Whether it has too few channels for x to be put in blocks. */
bool sl_conv_reads_planes(const sl_node *node);

/* Whether a small convolution in bfloat16, which this CPU has, agrees with float32. */
bool sl_conv_bf16_is_sound(void);

/* What the operators share */

/* clang-format off */
#define SL_CONV_OPTIONAL(name) {name, SL_TYPE(SL_F32), SL_PORT_T | SL_PORT_OPTIONAL}
#define SL_CONV_PORTS {"weights", SL_TYPE(SL_F32), SL_PORT_T}, SL_CONV_OPTIONAL("bias")
#define SL_FUSED_CONV_PORTS \
    SL_CONV_PORTS, SL_CONV_OPTIONAL("scale"), SL_CONV_OPTIONAL("residual"), SL_CONV_OPTIONAL("other")
/* clang-format on */

extern const sl_attribute sl_fused_conv_attributes[];

/* Fills in the threads, and what the operands after x and the attributes after the groups say. */
void sl_conv_describe_operands(const sl_call *call, sl_conv *conv);
/* Sets the result's shape, and at run time checks the operands that must have it too. */
sl_code sl_conv_give_shape(sl_call *call, const sl_tensor *y);
int sl_conv_map_axis(const sl_call *call, int input, int axis);
