/* What `matmul` shares with the operators that the planner makes of it. */
#pragma once

#include "engine/graph.h"
#include "nodes/nn/ops.h"

static inline bool sl_op_multiplies(const sl_op *op) {
    return op == &sl_op_matmul || op == &sl_op_linear || op == &sl_op_product;
}

/* How many terms each of the node's sums has. Its first operand has a known rank above 0. */
sl_dim sl_matmul_depth(sl_symbols *symbols, const sl_node *node);

/* Input 0 or 1, with its axes in the order in which the product takes them. */
sl_tensor sl_matmul_operand(const sl_call *call, int input);

/* An operator's functions, as far as the first two operands go. */
sl_code sl_matmul_reshape(sl_call *call);
int sl_matmul_map_axis(const sl_call *call, int input, int source);
sl_code sl_matmul_prepare(sl_call *call);
sl_code sl_matmul_run(sl_call *call, sl_epilogue epilogue); /* only float32 takes the epilogue */

/* What a call without packed weights asks of the kernels, once it is ready to run. The sizes and
 * strides hold for any type. Its cache is NULL if memory ran out. */
sl_gemm_product sl_matmul_describe(sl_call *call, sl_epilogue epilogue);
