#include "nodes/nn/weights.h"

#include "engine/graph.h"
#include "kernels/copy/copy.h"
#include "kernels/nn/narrow.h"

/* The one stride that walks axes first..end-1 in order, if there is one. *stride stays as it is
 * where they hold a single element. */
static bool merge_axes(const sl_tensor *tensor, int first, int end, int64_t *stride) {
    int64_t count = 1;
    for (int axis = end - 1; axis >= first; axis--) {
        if (tensor->shape[axis] == 1) continue;
        if (count == 1) *stride = tensor->strides[axis];
        if (tensor->strides[axis] != count * *stride) return false;
        count *= tensor->shape[axis];
    }
    return true;
}

bool sl_tensor_as_matrix(const sl_tensor *tensor, int split, sl_matrix *out_matrix) {
    int64_t columns = sl_dim_product(NULL, tensor->shape + split, tensor->rank - split);
    *out_matrix = (sl_matrix){tensor->data, columns, 1};
    return sl_tensor_count(tensor) == 0 ||
           (merge_axes(tensor, 0, split, &out_matrix->row_stride) &&
            merge_axes(tensor, split, tensor->rank, &out_matrix->column_stride));
}

void sl_tensor_copy_dense(void *to, const sl_tensor *from, int threads) {
    sl_tensor copy = sl_tensor_shaped(from->dtype, from->rank, from->shape);
    sl_tensor_attach(&copy, to);
    sl_copy how = {to, from->data, sl_dtype_size(from->dtype), from->rank};
    for (int i = 0; i < from->rank; i++)
        how.axes[i] = (sl_copy_axis){from->shape[i], copy.strides[i], from->strides[i]};
    sl_copy_run(&how, threads);
}

void **sl_call_gemm_cache(sl_call *call) {
    static const char key;
    return sl_call_local(call, &key, sl_gemm_cache_destroy);
}

static const struct {
    const sl_variant *variants;
    const char *needs;
} narrow[SL_PRECISION_END] = {
    [SL_PRECISION_BF16] = {sl_narrow_bf16_variants, "AVX512-BF16"},
    [SL_PRECISION_INT8] = {sl_narrow_int8_variants, "AVX512-VNNI or AVX-VNNI"},
};

static const sl_gemm_backend *backend_for(sl_precision precision) {
    const sl_variant *variants = narrow[precision].variants;
    return variants ? sl_narrow_best(variants) : sl_gemm_best_backend();
}

const char *sl_weights_lack(sl_precision precision) {
    return backend_for(precision) ? NULL : narrow[precision].needs;
}

static sl_code pack(const sl_call *call, const sl_tensor *from, void **out_weights) {
    sl_matrix matrix = {from->data, from->strides[0], from->strides[1]};
    sl_gemm_weights *weights;
    SL_TRY(sl_gemm_weights_create(backend_for(call->node->precision), sl_gemm_best_kernels(),
                                  matrix, from->shape[0], from->shape[1], &weights, call->st));
    *out_weights = weights;
    return SL_OK;
}

sl_code sl_weights_prepare(sl_call *call, const sl_tensor *weight) {
    const sl_value *constant = call->node->in[1];
    call->absorbed |= 1u << 1;
    if (!call->locals || constant->readers.count < 2) return pack(call, weight, &call->state);
    /* A constant and its transpose are packed apart, as is each precision, so each has a key. */
    const sl_tensor *stored = call->in[1];
    bool transposed =
        weight->strides[0] != stored->strides[0] || weight->shape[0] != stored->shape[0];
    const char *key = (const char *)&constant->tensor.shape[transposed] + call->node->precision;
    void **shared = sl_call_local(call, key, sl_weights_destroy);
    if (!shared) return sl_no_memory(call->st);
    if (!*shared) SL_TRY(pack(call, weight, shared));
    call->state = sl_gemm_weights_share(*shared);
    return call->state ? SL_OK : sl_no_memory(call->st);
}

void sl_weights_destroy(void *state) { sl_gemm_weights_destroy(state); }

void sl_weights_each(const void *state, sl_buffer_visitor *visit, void *context) {
    const sl_gemm_weights *weights = state;
    if (weights->buffer) visit(context, weights->buffer);
}

static bool rows_in_place(const sl_tensor *x, int split, sl_matrix *out_matrix) {
    return sl_tensor_as_matrix(x, split, out_matrix) && out_matrix->column_stride == 1;
}

/* Scratch holds what the backend needs, and then a dense copy of x if its rows have gaps. */
static size_t backend_bytes(const sl_call *call, const sl_tensor *x, int split) {
    return sl_gemm_weights_scratch_bytes(call->state, sl_dim_product(NULL, x->shape, split),
                                         call->threads);
}

size_t sl_weights_scratch_bytes(const sl_call *call, const sl_tensor *x, int split) {
    sl_matrix matrix;
    return backend_bytes(call, x, split) +
           (rows_in_place(x, split, &matrix) ? 0 : (size_t)sl_tensor_bytes(x));
}

sl_code sl_weights_run(sl_call *call, const sl_tensor *x, int split, sl_epilogue epilogue) {
    const sl_gemm_weights *weights = call->state;
    sl_matrix a;
    if (!rows_in_place(x, split, &a)) {
        void *copy = (char *)call->scratch + backend_bytes(call, x, split);
        sl_tensor_copy_dense(copy, x, call->threads);
        a = (sl_matrix){copy, weights->k, 1};
    }
    sl_gemm_rows rows = {
        .m = sl_dim_product(NULL, x->shape, split),
        .a = a.data,
        .c = call->out[0]->data,
        .a_stride = a.row_stride,
        .c_stride = weights->n,
        .epilogue = epilogue,
        .threads = call->threads,
        .cache = sl_call_gemm_cache(call),
        .scratch = call->scratch,
    };
    return rows.cache ? sl_gemm_apply(weights, &rows, call->st) : sl_no_memory(call->st);
}
