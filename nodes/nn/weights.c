#include "nodes/nn/weights.h"

#include "kernels/copy/copy.h"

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

sl_tensor sl_call_dense_input(const sl_call *call, void *to) {
    const sl_tensor *from = call->in[0];
    sl_tensor copy = sl_tensor_shaped(from->dtype, from->rank, from->shape);
    sl_tensor_attach(&copy, to);
    sl_copy how = {to, from->data, sl_dtype_size(from->dtype), from->rank};
    for (int i = 0; i < from->rank; i++)
        how.axes[i] = (sl_copy_axis){from->shape[i], copy.strides[i], from->strides[i]};
    sl_copy_run(&how, call->threads);
    return copy;
}

sl_code sl_weights_prepare(sl_call *call, bool transposed) {
    const sl_tensor *from = call->in[1];
    const int down = transposed, across = !transposed;
    sl_matrix matrix = {from->data, from->strides[down], from->strides[across]};
    sl_gemm_weights *weights;
    SL_TRY(sl_gemm_weights_create(sl_gemm_best_backend(), sl_gemm_best_kernels(), matrix,
                                  from->shape[down], from->shape[across], &weights, call->st));
    call->state = weights;
    call->absorbed |= 1u << 1;
    return SL_OK;
}

void sl_weights_destroy(void *state) { sl_gemm_weights_destroy(state); }

static bool rows_in_place(const sl_tensor *x, int split, sl_matrix *out_matrix) {
    return sl_tensor_as_matrix(x, split, out_matrix) && out_matrix->column_stride == 1;
}

size_t sl_weights_scratch_bytes(const sl_call *call, int split) {
    sl_matrix matrix;
    return rows_in_place(call->in[0], split, &matrix) ? 0 : (size_t)sl_tensor_bytes(call->in[0]);
}

sl_code sl_weights_run(sl_call *call, int split, sl_epilogue epilogue) {
    static const char cache_key;
    const sl_gemm_weights *weights = call->state;
    sl_matrix a;
    if (!rows_in_place(call->in[0], split, &a))
        a = (sl_matrix){sl_call_dense_input(call, call->scratch).data, weights->k, 1};
    sl_gemm_rows rows = {
        .m = sl_dim_product(NULL, call->in[0]->shape, split),
        .a = a.data,
        .c = call->out[0]->data,
        .a_stride = a.row_stride,
        .c_stride = weights->n,
        .epilogue = epilogue,
        .threads = call->threads,
        .cache = sl_call_local(call, &cache_key, sl_gemm_cache_destroy),
    };
    return rows.cache ? sl_gemm_apply(weights, &rows, call->st) : sl_no_memory(call->st);
}
