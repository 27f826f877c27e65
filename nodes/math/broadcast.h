/* The one loop under all element-wise operators. It cuts the output into blocks, and hands a kernel
 * dense operands in the type that the kernel works in, whatever their own shapes and types. */
#pragma once

#include "engine/op.h"
#include "kernels/math/elementwise.h"

enum { SL_BLOCK_OPERANDS = 3 };

/* `count` elements of the output, at least one, and of each operand. out may be in[0]. */
typedef struct {
    void *out;
    const void *in[SL_BLOCK_OPERANDS]; /* NULL where an optional one is left out */
    int64_t count;
    sl_scalar scalar; /* SL_NO_SCALAR unless the kernel takes scalars */

    int function;        /* which one, for a kernel that serves several operators */
    const sl_attr *attr; /* the node's */
    const sl_elementwise_kernels *kernels;
    size_t element_size; /* of the output */
    sl_symbols *symbols; /* while deriving */
} sl_block;

/* False if some element has no result, as after an integer division by zero. */
typedef bool sl_block_kernel(const sl_block *block);

typedef struct {
    const sl_tensor *out;
    const sl_tensor *in[SL_BLOCK_OPERANDS]; /* dense, and they broadcast to out; or NULL */
    /* What the kernel reads, and writes unless the output is bool. SL_NONE converts nothing. */
    sl_dtype type;
    sl_block_kernel *kernel;
    bool takes_scalar;
    sl_block block;    /* from `function` to `symbols` */
    double element_ns; /* a rough guess, as for sl_parallel */
} sl_broadcast;

/* False if the kernel failed on any block. */
bool sl_broadcast_run(const sl_broadcast *job, int threads);
