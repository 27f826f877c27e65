/* What the operators that multiply by a constant float32 matrix share. */
#pragma once

#include "engine/op.h"
#include "engine/precision.h"
#include "kernels/nn/gemm.h"

/* Views a tensor as a matrix whose rows are its first `split` axes; false if its strides do not
 * allow that. */
bool sl_tensor_as_matrix(const sl_tensor *tensor, int split, sl_matrix *out_matrix);
void sl_tensor_copy_dense(void *to, const sl_tensor *from, int threads);
/* Where this replica keeps oneDNN's primitives; NULL without memory. */
void **sl_call_gemm_cache(sl_call *call);

/* The instructions that this CPU would need for that precision; NULL if it has them. */
const char *sl_weights_lack(sl_precision precision);

/* For prepare: packs `weight`, which is input 1 or its transpose, and absorbs that input. The nodes
 * of a plan share one packed copy for each precision. */
sl_code sl_weights_prepare(sl_call *call, const sl_tensor *weight);
void sl_weights_destroy(void *state);
void sl_weights_each(const void *state, sl_buffer_visitor *visit, void *context);
/* For reshape and run, where the first `split` axes of x are the rows. */
size_t sl_weights_scratch_bytes(const sl_call *call, const sl_tensor *x, int split);
sl_code sl_weights_run(sl_call *call, const sl_tensor *x, int split, sl_epilogue epilogue);
