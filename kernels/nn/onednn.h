/* The part of oneDNN that the products use, alike for versions 2 and 3. */
#pragma once

#include "kernels/nn/gemm.h"

/* "2.6.3": that of the library that was loaded. */
sl_text sl_dnnl_version(void);

/* Copies a row-major or column-major [k, n] matrix into the layout that oneDNN prefers. */
sl_code sl_dnnl_pack(sl_matrix from, int64_t k, int64_t n, sl_buffer **out_buffer, sl_status *st);

/* A product of a fixed shape over a fixed team. One thread uses it at a time. */
typedef struct sl_dnnl_matmul sl_dnnl_matmul;

sl_code sl_dnnl_matmul_create(int64_t m, int64_t k, int64_t n, int threads,
                              sl_dnnl_matmul **out_matmul, sl_status *st);
/* One product with these sizes and strides, which sl_dnnl_reads, on one thread. *out_matmul is
 * NULL where oneDNN has only its slow reference code for them. */
sl_code sl_dnnl_strided_create(const sl_gemm_product *product, sl_dnnl_matmul **out_matmul,
                               sl_status *st);
void sl_dnnl_matmul_destroy(sl_dnnl_matmul *matmul);
size_t sl_dnnl_matmul_scratch_bytes(const sl_dnnl_matmul *matmul);
/* Unless it was made for strides, a and c are dense and `weights` come from sl_dnnl_pack. */
sl_code sl_dnnl_matmul_run(sl_dnnl_matmul *matmul, const float *a, const void *weights, float *c,
                           void *scratch, sl_status *st);

/* Whether oneDNN can read a matrix with these strides. */
bool sl_dnnl_reads(sl_matrix matrix, int64_t rows, int64_t columns);
/* One product on the calling thread; the batch, threads and epilogue play no part. */
sl_code sl_dnnl_sgemm(const sl_gemm_product *product, sl_status *st);
