/* What the element-wise operators share. Each one's sl_op.detail points at an sl_elementwise. */
#pragma once

#include "nodes/math/broadcast.h"
#include "nodes/math/step.h"

/* An operator's block kernels, by the type of its first operand. */
typedef struct {
    int function;               /* for sl_block.function */
    sl_block_kernel *f32;       /* also serves float16 and bfloat16 */
    sl_block_kernel *f64;       /* also serves an integer with a float operand beside it */
    sl_block_kernel *i64;       /* serves all integers and bool; narrowing wraps */
    sl_block_kernel *as_stored; /* for the types left over: it gets its operands unconverted */
    sl_block_kernel *symbolic;  /* optional: on dimensions; false unless the result is sure */
    /* Optional, for an operator of one operand: its float32 step, where attributes decide that. */
    sl_step (*step)(int function, const sl_attr attr[]);
    bool takes_scalar; /* whether the f32 kernel reads sl_block.scalar */
    bool costly;       /* dearer than a few instructions per vector */
} sl_elementwise;

/* The node's description, if all its values are float32 and one call of the f32 kernel computes a
 * block of its output; else NULL. That kernel never fails. Its block needs out, in, count,
 * function, attr, and kernels from sl_elementwise_variants. */
const sl_elementwise *sl_elementwise_f32(const sl_node *node);

/* Fills `out` by the element-wise operator `op` from a and b. a may be `out`. */
sl_code sl_elementwise_apply(const sl_call *call, const sl_op *op, const sl_tensor *out,
                             const sl_tensor *a, const sl_tensor *b);

/* The hooks. An SL_PORT_MANY port is folded from the left, two operands at a time. */
sl_code sl_elementwise_reshape(sl_call *call);
bool sl_elementwise_derive(sl_call *call);
sl_code sl_elementwise_run(sl_call *call);

/* Kernels whose function is an sl_unary. */
bool sl_unary_f32(const sl_block *block);
bool sl_unary_f64(const sl_block *block);

/* What a `scale` node with these attributes does to float32. */
sl_affine sl_scale_terms(const sl_attr attr[]);

extern const sl_port sl_float_input[], sl_same_output[], sl_bool_output[], sl_number_pair[];

/* The fields of an sl_op with these sl_elementwise fields. */
#define SL_ELEMENTWISE(...)                                                                        \
    .detail = &(const sl_elementwise){__VA_ARGS__}, .reshape = sl_elementwise_reshape,             \
    .map_axis = sl_broadcast_axis, .derive = sl_elementwise_derive
#define SL_ELEMENTWISE_OP(name_, onnx_, inputs_, outputs_, attributes_, summary_, ...)             \
    const sl_op sl_op_##name_ = {.name = #name_,                                                   \
                                 .summary = (summary_),                                            \
                                 .onnx = (onnx_),                                                  \
                                 .inputs = (inputs_),                                              \
                                 .outputs = (outputs_),                                            \
                                 .attributes = (attributes_),                                      \
                                 .run = sl_elementwise_run,                                        \
                                 SL_ELEMENTWISE(__VA_ARGS__)}

/* In a block kernel: sets each output element to an expression of `a`, or of `a` and `b`. */
#define SL_MAP_ONE(block, out_type, in_type, expression)                                           \
    SL_MAP_(block, out_type, in_type, 0, expression)
#define SL_MAP_TWO(block, out_type, in_type, expression)                                           \
    SL_MAP_(block, out_type, in_type, 1, expression)
#define SL_MAP_(block, out_type, in_type, second, expression)                                      \
    do {                                                                                           \
        void *to_ = (block)->out;                                                                  \
        const in_type *a_ = (block)->in[0], *b_ = (block)->in[second];                             \
        for (int64_t i_ = 0, n_ = (block)->count; i_ < n_; i_++) {                                 \
            const in_type a = a_[i_], b __attribute__((unused)) = b_[i_];                          \
            ((out_type *)to_)[i_] = (out_type)(expression);                                        \
        }                                                                                          \
    } while (0)
