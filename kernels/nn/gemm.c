/* The tables of backends and ways, and the rules that choose among them. */
#include "kernels/nn/gemm.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "engine/alloc.h"
#include "engine/log.h"
#include "kernels/cpu.h"

/* Half of a usual last-level cache, which the operands and other cores need too. */
enum { STREAMED_BYTES = 16 << 20 };

const sl_gemm_backend *const sl_gemm_backends[] = {
    &sl_gemm_backend_own,
    &sl_gemm_backend_dnnl,
    NULL,
};

const sl_gemm_way *const sl_gemm_ways[SL_GEMM_WAYS + 1] = {
    &sl_gemm_way_own, &sl_gemm_way_sgemm, &sl_gemm_way_strided, &sl_gemm_way_copy, NULL,
};

static const sl_gemm_backend *best_backend;
static bool forced;

/* bench/gemm.c compares them. Without vector kernels of ours, oneDNN's are the only fast ones. */
static void choose_backend(void) {
    best_backend = sl_cpu_features() ? &sl_gemm_backend_own : &sl_gemm_backend_dnnl;
    const char *name = getenv("SLUICE_GEMM");
    if (!name || !*name) return;
    for (const sl_gemm_backend *const *backend = sl_gemm_backends; *backend; backend++) {
        if (strcmp(name, (*backend)->name) != 0) continue;
        best_backend = *backend;
        forced = true;
        return;
    }
    sl_log(SL_LOG_WARNING, "SLUICE_GEMM is '%s', not own or dnnl; ignoring it", name);
}

const sl_gemm_backend *sl_gemm_best_backend(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, choose_backend);
    return best_backend;
}

/* Our tiles have no form for dot products, and our packing does not prefetch. */
static bool sgemm_is_faster(const sl_gemm_product *p) {
    bool dot_products = p->n == 1 || (p->m == 1 && p->b.column_stride != 1);
    return dot_products || SL_MIN(SL_MIN(p->m, p->n), p->k) >= 512;
}

bool sl_gemm_forced(void) { return sl_gemm_best_backend() && forced; }

bool sl_gemm_is_small(const sl_gemm_product *p) {
    return (double)p->m * (double)p->k * (double)p->n < 32 * 32 * 32;
}

const sl_gemm_way *sl_gemm_usual_way(const sl_gemm_product *p) {
    bool wanted =
        sl_gemm_best_backend() == &sl_gemm_backend_dnnl || (!forced && sgemm_is_faster(p));
    return wanted && !sl_gemm_is_small(p) && sl_gemm_way_sgemm.accepts(p) ? &sl_gemm_way_sgemm
                                                                          : &sl_gemm_way_own;
}

bool sl_gemm_outgrows_caches(const sl_gemm_product *p) {
    return sl_gemm_batch_count(&p->batch) * p->m * p->n >= STREAMED_BYTES / (int64_t)sizeof(float);
}

sl_code sl_gemm_weights_create(const sl_gemm_backend *backend, const sl_gemm_kernels *kernels,
                               sl_matrix from, int64_t k, int64_t n, sl_gemm_weights **out_weights,
                               sl_status *st) {
    sl_gemm_weights *weights = sl_alloc(sizeof *weights);
    if (!weights) return sl_no_memory(st);
    if (k == 0 || n == 0) backend = &sl_gemm_backend_own; /* no other need take an empty matrix */
    *weights = (sl_gemm_weights){.backend = backend, .kernels = kernels, .k = k, .n = n};
    sl_code code = backend->pack(weights, from, st);
    if (code == SL_OK)
        *out_weights = weights;
    else
        sl_gemm_weights_destroy(weights);
    return code;
}

sl_gemm_weights *sl_gemm_weights_share(const sl_gemm_weights *weights) {
    sl_gemm_weights *copy = sl_alloc(sizeof *copy);
    if (!copy) return NULL;
    *copy = *weights;
    sl_buffer_retain(copy->buffer);
    return copy;
}

void sl_gemm_weights_destroy(sl_gemm_weights *weights) {
    if (weights) sl_buffer_release(weights->buffer);
    sl_free(weights);
}

size_t sl_gemm_weights_scratch_bytes(const sl_gemm_weights *weights, int64_t m, int threads) {
    const sl_gemm_backend *backend = weights->backend;
    return backend->scratch_bytes ? backend->scratch_bytes(weights, m, threads) : 0;
}

sl_code sl_gemm_apply(const sl_gemm_weights *weights, const sl_gemm_rows *rows, sl_status *st) {
    return weights->backend->apply(weights, rows, st);
}

int64_t sl_gemm_batch_count(const sl_gemm_batch *batch) {
    return sl_dim_product(NULL, batch->shape, batch->rank);
}

void sl_gemm_batch_offsets(const sl_gemm_batch *batch, int64_t index, int64_t *out_a,
                           int64_t *out_b) {
    *out_a = *out_b = 0;
    for (int axis = batch->rank - 1; axis >= 0; axis--) {
        int64_t at = index % batch->shape[axis];
        index /= batch->shape[axis];
        *out_a += at * batch->a_strides[axis];
        *out_b += at * batch->b_strides[axis];
    }
}
