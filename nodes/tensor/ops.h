/* Operators that move data or describe its shape. They take every element type. Each is listed as
 * (inputs; attributes), in the order of its tables, with optional inputs in brackets. */
#pragma once

#include "engine/op.h"

extern const sl_op sl_op_shape; /* (x; start, end) */
extern const sl_op sl_op_size;  /* (x) */

extern const sl_op sl_op_identity;  /* (x) */
extern const sl_op sl_op_reshape;   /* (x, shape; allowzero) */
extern const sl_op sl_op_flatten;   /* (x; axis) */
extern const sl_op sl_op_squeeze;   /* (x, [axes]) */
extern const sl_op sl_op_unsqueeze; /* (x, axes) */

extern const sl_op sl_op_transpose; /* (x; perm) */
extern const sl_op sl_op_concat;    /* (x...; axis) */
extern const sl_op sl_op_stack;     /* (x...; axis) */
extern const sl_op sl_op_split;     /* (x, [sizes]; axis, parts) */
extern const sl_op sl_op_slice;     /* (x, starts, ends, [axes], [steps]; drop_axes) */
extern const sl_op sl_op_expand;    /* (x, shape) */
extern const sl_op sl_op_tile;      /* (x, repeats) */
extern const sl_op sl_op_trilu;     /* (x, [k]; upper) */
extern const sl_op sl_op_pad;       /* (x, pads, [constant_value], [axes]; mode, value) */

extern const sl_op sl_op_gather;           /* (x, indices; axis) */
extern const sl_op sl_op_gather_elements;  /* (x, indices; axis) */
extern const sl_op sl_op_gather_nd;        /* (x, indices; batch_dims) */
extern const sl_op sl_op_lookup_table;     /* (table, ids; padding_index) */
extern const sl_op sl_op_scatter_elements; /* (x, indices, updates; reduction, axis) */
extern const sl_op sl_op_scatter_nd;       /* (x, indices, updates; reduction) */
extern const sl_op sl_op_one_hot;          /* (indices, depth, [values]; axis, from_end) */
extern const sl_op sl_op_non_zero;         /* (x) */

extern const sl_op sl_op_depth_to_space; /* (x; blocksize, mode) */
extern const sl_op sl_op_space_to_depth; /* (x; blocksize, mode) */

extern const sl_op sl_op_constant_of_shape; /* (shape; value) */
extern const sl_op sl_op_range;             /* (start, limit, delta) */

/* Symbolic dimensions as a tensor, worked out from the shapes of its operands. */
extern const sl_op sl_op_sizes; /* (witness...; dims, shape, symbols, axes) */
/* Cutting and joining in one pass; see regroup.h. */
extern const sl_op sl_op_regroup; /* (x, [constant...]; ...) */

extern const sl_op *const sl_tensor_ops[]; /* ends with NULL */
