/* Matrix products in float32: with constant weights packed once, and of two run-time matrices.
 * Strides count elements. C must not overlap anything that is read. */
#pragma once

#include "engine/tensor.h"

typedef struct sl_gemm_kernels sl_gemm_kernels;

/* The loops for the best instruction set of this CPU. */
const sl_gemm_kernels *sl_gemm_best_kernels(void);

/* A matrix with any strides, negative and zero included. */
typedef struct {
    const float *data;
    int64_t row_stride, column_stride;
} sl_matrix;

typedef enum {
    SL_ACTIVATION_NONE,
    SL_ACTIVATION_RELU,
    SL_ACTIVATION_GELU,
    SL_ACTIVATION_GELU_TANH,
    SL_ACTIVATION_TANH,
    SL_ACTIVATION_SIGMOID,
    SL_ACTIVATION_END,
} sl_activation;

/* C = activation(alpha * scale * product + bias) + residual, held within the bounds. */
typedef struct {
    float alpha;
    const float *bias; /* one per column, or NULL */
    sl_activation activation;
    const float *residual; /* shaped like C, or NULL */
    int64_t residual_stride;
    const float *scale;  /* one per column, or NULL */
    const float *bounds; /* the lowest and the highest, which NaN passes; or NULL */
} sl_epilogue;

/* Packed weights */

typedef struct sl_gemm_backend sl_gemm_backend;

/* A constant [k, n] matrix in its backend's layout. Read-only, so any threads may share it. */
typedef struct {
    const sl_gemm_backend *backend;
    const sl_gemm_kernels *kernels;
    int64_t k, n;
    sl_buffer *buffer;
} sl_gemm_weights;

/* One use of packed weights: A is [m, k] and C is [m, n]. */
typedef struct {
    int64_t m;
    const float *a;
    float *c;
    int64_t a_stride, c_stride; /* from row to row */
    sl_epilogue epilogue;
    int threads;
    /* A pointer, NULL at first, that one thread at a time uses for any weights. A backend may keep
     * a bounded cache there, which sl_gemm_cache_destroy ends. */
    void **cache;
    void *scratch; /* sl_gemm_weights_scratch_bytes of it, aligned to SL_ALIGNMENT */
} sl_gemm_rows;

struct sl_gemm_backend {
    const char *name;
    sl_code (*pack)(sl_gemm_weights *weights, sl_matrix from, sl_status *st); /* sets the buffer */
    sl_code (*apply)(const sl_gemm_weights *weights, const sl_gemm_rows *rows, sl_status *st);
    size_t (*scratch_bytes)(const sl_gemm_weights *weights, int64_t m, int threads); /* optional */
};

/* With ours, a row's result is the same to the bit whatever rows and threads it is computed with.
 */
extern const sl_gemm_backend sl_gemm_backend_own, sl_gemm_backend_dnnl;
extern const sl_gemm_backend *const sl_gemm_backends[]; /* ends with NULL */

/* The one that SLUICE_GEMM (own or dnnl) names, else the faster for this instruction set. */
const sl_gemm_backend *sl_gemm_best_backend(void);

/* Copies `from`, which is [k, n]. */
sl_code sl_gemm_weights_create(const sl_gemm_backend *backend, const sl_gemm_kernels *kernels,
                               sl_matrix from, int64_t k, int64_t n, sl_gemm_weights **out_weights,
                               sl_status *st);
/* Another owner of the same packed data; NULL without memory. */
sl_gemm_weights *sl_gemm_weights_share(const sl_gemm_weights *weights);
void sl_gemm_weights_destroy(sl_gemm_weights *weights);
/* A multiple of SL_ALIGNMENT; 0 in float32. */
size_t sl_gemm_weights_scratch_bytes(const sl_gemm_weights *weights, int64_t m, int threads);
/* Allocates, and can fail, only where the cache lacks an entry for this shape. */
sl_code sl_gemm_apply(const sl_gemm_weights *weights, const sl_gemm_rows *rows, sl_status *st);
void sl_gemm_cache_destroy(void *cache);

/* Run-time matrices */

/* Axes that repeat a product. A zeroed one stands for a single product. */
typedef struct {
    int rank;
    int64_t shape[SL_MAX_RANK], a_strides[SL_MAX_RANK], b_strides[SL_MAX_RANK];
} sl_gemm_batch;

int64_t sl_gemm_batch_count(const sl_gemm_batch *batch);
/* Where the operands of product `index` start, counting in row-major order. */
void sl_gemm_batch_offsets(const sl_gemm_batch *batch, int64_t index, int64_t *out_a,
                           int64_t *out_b);

/* C = epilogue(A * B), where A is [m, k] and B is [k, n]. The rows of a batch's results follow each
 * other in C, c_stride apart, and likewise in the residual. */
typedef struct {
    const sl_gemm_kernels *kernels;
    int64_t m, k, n;
    sl_matrix a, b;
    float *c;
    int64_t c_stride;
    sl_epilogue epilogue;
    sl_gemm_batch batch;
    int threads;
    void *scratch; /* sl_gemm_scratch_bytes of it, aligned to SL_ALIGNMENT */
    void **cache;  /* as in sl_gemm_rows */
    bool stream;   /* C is too large to stay in the caches, so stores may go past them */
} sl_gemm_product;

/* What `stream` should be. */
bool sl_gemm_outgrows_caches(const sl_gemm_product *product);

/* Enough for any way and any strides; under 1 MiB a thread. */
size_t sl_gemm_scratch_bytes(const sl_gemm_kernels *kernels, int64_t m, int64_t k, int threads);

/* One way to compute a product. Ways agree up to rounding. Ours neither allocates nor fails. */
typedef struct {
    const char *name;
    bool (*accepts)(const sl_gemm_product *product);
    sl_code (*run)(const sl_gemm_product *product, sl_status *st);
    bool compiles; /* each new shape costs it about a millisecond */
} sl_gemm_way;

/* Our kernel; oneDNN's sgemm; its matmul primitive on the strides as they are; and that primitive
 * on dense copies. */
extern const sl_gemm_way sl_gemm_way_own, sl_gemm_way_sgemm, sl_gemm_way_strided, sl_gemm_way_copy;
enum { SL_GEMM_WAYS = 4 };
/* Ends with NULL; the first accepts everything. */
extern const sl_gemm_way *const sl_gemm_ways[SL_GEMM_WAYS + 1];

bool sl_gemm_forced(void); /* by SLUICE_GEMM */
/* A call into oneDNN costs as much as a product this small. */
bool sl_gemm_is_small(const sl_gemm_product *product);
/* A way that accepts the product, by a fixed rule on its shape that SLUICE_GEMM overrides. */
const sl_gemm_way *sl_gemm_usual_way(const sl_gemm_product *product);
