/* What the operators that multiply by a constant float32 matrix share. */
#pragma once

#include "engine/op.h"
#include "kernels/nn/gemm.h"

/* Views a tensor as a matrix whose rows are its first `split` axes; false if its strides do not
 * allow that. */
bool sl_tensor_as_matrix(const sl_tensor *tensor, int split, sl_matrix *out_matrix);
/* A dense copy of input 0, at `to`. */
sl_tensor sl_call_dense_input(const sl_call *call, void *to);

/* For prepare: packs input 1, which is [k, n] or if transposed [n, k], and absorbs it. */
sl_code sl_weights_prepare(sl_call *call, bool transposed);
void sl_weights_destroy(void *state);
/* For reshape and run, where the first `split` axes of input 0 are the rows. */
size_t sl_weights_scratch_bytes(const sl_call *call, int split);
sl_code sl_weights_run(sl_call *call, int split, sl_epilogue epilogue);
