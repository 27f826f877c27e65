/* The part of oneDNN that we use, alike for versions 2 and 3. */
#pragma once

#include "kernels/nn/gemm.h"
#include "kernels/spatial/window.h"

/* "2.6.3": that of the library that was loaded. */
sl_text sl_dnnl_version(void);

/* Code for fixed shapes and a fixed team. One thread uses it at a time. */
typedef struct sl_dnnl_primitive sl_dnnl_primitive;

typedef struct {
    const float *x, *weights, *bias;
    float *y;
} sl_dnnl_operands;

void sl_dnnl_destroy(sl_dnnl_primitive *primitive);
size_t sl_dnnl_scratch_bytes(const sl_dnnl_primitive *primitive);
sl_code sl_dnnl_run(sl_dnnl_primitive *primitive, sl_dnnl_operands operands, void *scratch,
                    sl_status *st);

/* Matrix products */

/* Copies a row-major or column-major [k, n] matrix into the layout that oneDNN prefers. */
sl_code sl_dnnl_pack(sl_matrix from, int64_t k, int64_t n, sl_buffer **out_buffer, sl_status *st);

/* Of dense matrices, with weights from sl_dnnl_pack. */
sl_code sl_dnnl_matmul_create(int64_t m, int64_t k, int64_t n, int threads,
                              sl_dnnl_primitive **out_matmul, sl_status *st);
/* One product with these sizes and strides, which sl_dnnl_reads, on one thread. *out_matmul is
 * NULL where oneDNN has only its slow reference code for them. */
sl_code sl_dnnl_strided_create(const sl_gemm_product *product, sl_dnnl_primitive **out_matmul,
                               sl_status *st);

/* Whether oneDNN can read a matrix with these strides. */
bool sl_dnnl_reads(sl_matrix matrix, int64_t rows, int64_t columns);
/* One product on the calling thread; the batch, threads and epilogue play no part. */
sl_code sl_dnnl_sgemm(const sl_gemm_product *product, sl_status *st);

/* Convolutions */

/* One image of [channels / block, height, width, block], to a result in the same layout, on one
 * thread. `channels` and `filters` are those of a group, and multiples of the block, but for:
 * - one of each, with groups in whole blocks;
 * - one group of fewer channels than a block, whose image is [channels, height, width].
 * The weights are [all filters / block, channels / c, taps, c, block], with c the lesser of
 * `channels` and `block`. */
typedef struct {
    int64_t block, groups, filters, channels;
    sl_sliding_axis axes[2];
} sl_dnnl_conv;

/* The block that oneDNN's kernels for this CPU take: 8 or 16. */
int sl_dnnl_block(void);
/* Whether oneDNN has more than its slow reference code for that. */
bool sl_dnnl_conv_is_fast(const sl_dnnl_conv *conv);
sl_code sl_dnnl_conv_create(const sl_dnnl_conv *conv, sl_dnnl_primitive **out_conv, sl_status *st);
