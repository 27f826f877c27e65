/* float32 matrix products, through CLBlast. */
#pragma once

#include "devices/opencl/bridge.h"

/* Has CLBlast compile what single or batched products need. Any thread may call it. */
sl_code sl_cl_blas_prepare(sl_cl_context *context, bool batched, sl_status *st);
/* Whether CLBlast can read matrices of that many rows and columns where they lie. */
bool sl_cl_blas_takes(const sl_cl_matrices *matrices, int rows, int columns);
/* `batches` products, none of them empty, into dense y. */
void sl_cl_blas_multiply(sl_cl_job *job, const sl_cl_multiply *product, int batches, cl_mem y,
                         cl_mem a, cl_mem b);
