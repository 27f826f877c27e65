/* The matrix product, by NumPy's rule. */
#include "nodes/nn/matmul.h"

#include "engine/parallel.h"
#include "kernels/nn/gemm_tuning.h"
#include "nodes/nn/weights.h"

enum { A, B };

static int flatten(const sl_call *call) { return (int)call->attr[SL_MATMUL_FLATTEN].integer; }

/* The input's axis that is `axis` of the operand. */
static int source_axis(const sl_node *node, int input, int axis) {
    if (node->op == &sl_op_matmul) return axis;
    const sl_attr *perm = &node->attr[SL_LINEAR_PERM_A + input];
    return perm->given ? (int)perm->integers[axis] : axis;
}

/* An input with its axes in the order in which the product takes them. */
static sl_tensor operand(const sl_call *call, int input) {
    const sl_tensor *from = call->in[input];
    sl_tensor t = *from;
    for (int axis = 0; axis < t.rank; axis++) {
        int source = source_axis(call->node, input, axis);
        t.shape[axis] = from->shape[source];
        t.strides[axis] = from->strides[source];
    }
    return t;
}

/* How many axes of `a` are rows, when all of it is one matrix. */
static int row_axes(const sl_call *call) {
    return flatten(call) ? flatten(call) : call->in[A]->rank - 1;
}

sl_dim sl_matmul_depth(sl_symbols *symbols, const sl_node *node) {
    const sl_tensor *a = &node->in[A]->tensor;
    const int split = (int)node->attr[SL_MATMUL_FLATTEN].integer;
    sl_dim depth = 1;
    for (int axis = split > 0 ? split : a->rank - 1; axis < a->rank; axis++)
        depth = sl_dim_mul(symbols, depth, a->shape[source_axis(node, A, axis)]);
    return depth;
}

static void insert_unit_axis(sl_tensor *vector, int axis) {
    vector->shape[!axis] = vector->shape[0];
    vector->strides[!axis] = vector->strides[0];
    vector->shape[axis] = vector->strides[axis] = 1;
    vector->rank = 2;
}

sl_tensor sl_matmul_operand(const sl_call *call, int input) { return operand(call, input); }

/* An operand with at least two axes: a vector is a row on the left and a column on the right.
 * The strides of a flattened one are not set. */
static sl_tensor as_matrices(const sl_call *call, int input) {
    sl_tensor t = operand(call, input);
    if (input == A && flatten(call)) {
        int split = flatten(call);
        sl_dim rows = sl_dim_product(call->symbols, t.shape, split);
        t.shape[1] = sl_dim_product(call->symbols, t.shape + split, t.rank - split);
        t.shape[0] = rows;
        t.rank = 2;
    }
    if (t.rank == 1) insert_unit_axis(&t, input);
    return t;
}

static bool has_rows(const sl_call *call) { return flatten(call) || call->in[A]->rank > 1; }
static bool has_columns(const sl_call *call) { return call->in[B]->rank > 1; }

static sl_code check_ranks(const sl_call *call) {
    const int64_t split = call->attr[SL_MATMUL_FLATTEN].integer;
    if (call->in[A]->rank == 0 || call->in[B]->rank == 0)
        return sl_fail(call->st, SL_INVALID_INPUT, "%s is a single number, expected 1 or more axes",
                       call->in[A]->rank ? "b" : "a");
    if (split < 0 || split > call->in[A]->rank)
        return sl_fail(call->st, SL_INVALID_INPUT, "flatten is %lld, expected 1 to %d, a's rank",
                       (long long)split, call->in[A]->rank);
    return SL_OK;
}

/* Scratch holds a dense copy of `a`, if it cannot be flattened where it lies. */
static size_t copy_bytes(const sl_call *call) {
    const sl_tensor a = operand(call, A);
    sl_matrix matrix;
    if (!flatten(call) || sl_tensor_as_matrix(&a, flatten(call), &matrix)) return 0;
    return (size_t)sl_tensor_bytes(call->in[A]);
}

/* Before that comes what the kernels need, for as many rows as the batch axes may merge into. */
static size_t kernel_bytes(const sl_call *call) {
    const sl_tensor a = operand(call, A);
    if (a.dtype != SL_F32) return 0;
    const int split = row_axes(call);
    return sl_gemm_scratch_bytes(sl_gemm_best_kernels(), sl_dim_product(NULL, a.shape, split),
                                 sl_dim_product(NULL, a.shape + split, a.rank - split),
                                 call->threads);
}

static size_t scratch_bytes(const sl_call *call) {
    if (!call->state) return kernel_bytes(call) + copy_bytes(call);
    const sl_tensor a = operand(call, A);
    return sl_weights_scratch_bytes(call, &a, row_axes(call));
}

static sl_text operand_text(const sl_call *call, int input) {
    const sl_tensor t = operand(call, input);
    return sl_shape_text(call->symbols, &t);
}

sl_code sl_matmul_reshape(sl_call *call) {
    SL_TRY(check_ranks(call));
    sl_tensor a = as_matrices(call, A), b = as_matrices(call, B), *c = call->out[0];
    const sl_dim m = a.shape[a.rank - 2], k = a.shape[a.rank - 1], n = b.shape[b.rank - 1];
    if (sl_dim_differ(call->symbols, k, b.shape[b.rank - 2]))
        return sl_fail(call->st, SL_INVALID_INPUT, "a %s has %s columns, but b %s has %s rows",
                       operand_text(call, A).text, sl_dim_text(call->symbols, k).text,
                       operand_text(call, B).text,
                       sl_dim_text(call->symbols, b.shape[b.rank - 2]).text);
    a.rank -= 2;
    b.rank -= 2;
    c->rank = 0;
    if (sl_broadcast_shape(call, c, &a) != SL_OK || sl_broadcast_shape(call, c, &b) != SL_OK)
        return sl_context(call->st, "the axes before the matrices");
    if (has_rows(call)) c->shape[c->rank++] = m;
    if (has_columns(call)) c->shape[c->rank++] = n;
    if (!call->symbols) call->scratch_bytes = scratch_bytes(call);
    return SL_OK;
}

int sl_matmul_map_axis(const sl_call *call, int input, int source) {
    const int rank = call->in[input]->rank;
    int axis = 0;
    while (source_axis(call->node, input, axis) != source) axis++;
    const int batch_rank = call->out[0]->rank - has_rows(call) - has_columns(call);
    if (input == A && flatten(call)) return axis == 0 ? batch_rank : SL_AXIS_MIXED;
    if (axis < rank - 2) return axis + batch_rank - (rank - 2);
    if (input == A) return axis == rank - 2 ? batch_rank : SL_AXIS_MIXED;
    return rank > 1 && axis == rank - 1 ? call->out[0]->rank - 1 : SL_AXIS_MIXED;
}

sl_code sl_matmul_prepare(sl_call *call) {
    const sl_tensor b = operand(call, B);
    return b.data && b.dtype == SL_F32 && b.rank == 2 ? sl_weights_prepare(call, &b) : SL_OK;
}

static sl_tensor left_operand(const sl_call *call) {
    sl_tensor a = as_matrices(call, A);
    if (!flatten(call)) return a;
    const sl_tensor whole = operand(call, A);
    sl_matrix matrix;
    if (sl_tensor_as_matrix(&whole, flatten(call), &matrix)) {
        a.strides[0] = matrix.row_stride;
        a.strides[1] = matrix.column_stride;
    } else {
        char *copy = (char *)call->scratch + kernel_bytes(call);
        sl_tensor_copy_dense(copy, &whole, call->threads);
        sl_tensor_attach(&a, copy);
    }
    return a;
}

static sl_matrix last_matrix(const sl_tensor *t) {
    return (sl_matrix){t->data, t->strides[t->rank - 2], t->strides[t->rank - 1]};
}

/* Products that share B, and whose rows of A follow each other, are one taller product. */
static void merge_rows(sl_gemm_product *p) {
    for (sl_gemm_batch *batch = &p->batch; batch->rank; batch->rank--) {
        const int axis = batch->rank - 1;
        if (batch->shape[axis] == 1) continue;
        if (batch->b_strides[axis] != 0) return;
        if (p->m == 1) p->a.row_stride = batch->a_strides[axis];
        /* A stride of 0 is a broadcast, whose rows the scratch is not sized for. */
        if (!p->a.row_stride || batch->a_strides[axis] != p->m * p->a.row_stride) return;
        p->m *= batch->shape[axis];
    }
}

sl_gemm_product sl_matmul_describe(sl_call *call, sl_epilogue epilogue) {
    sl_tensor a = left_operand(call), b = as_matrices(call, B);
    sl_gemm_product p = {
        .kernels = sl_gemm_best_kernels(),
        .m = a.shape[a.rank - 2],
        .k = a.shape[a.rank - 1],
        .n = b.shape[b.rank - 1],
        .a = last_matrix(&a),
        .b = last_matrix(&b),
        .c = call->out[0]->data,
        .c_stride = b.shape[b.rank - 1],
        .epilogue = epilogue,
        .batch.rank = SL_MAX(a.rank, b.rank) - 2,
        .threads = call->threads,
        .scratch = call->scratch,
        .cache = sl_call_gemm_cache(call),
    };
    a.rank -= 2;
    b.rank -= 2;
    for (int i = 0; i < p.batch.rank; i++) p.batch.shape[i] = call->out[0]->shape[i];
    sl_broadcast_strides(&a, p.batch.rank, p.batch.a_strides);
    sl_broadcast_strides(&b, p.batch.rank, p.batch.b_strides);
    merge_rows(&p);
    p.stream = sl_gemm_outgrows_caches(&p);
    return p;
}

typedef struct {
    sl_dtype dtype;
    const sl_gemm_product *product;
} plain_product;

/* Floats add up as doubles. Integers wrap, as NumPy's do. */
static void plain_elements(void *context, int64_t first, int64_t end, int thread) {
    (void)thread;
    const sl_dtype type = ((const plain_product *)context)->dtype;
    const sl_gemm_product *p = ((const plain_product *)context)->product;
    const bool real = sl_dtype_in(type, SL_FLOATS);
    for (int64_t at = first; at < end; at++) {
        int64_t a, b;
        sl_gemm_batch_offsets(&p->batch, at / p->n / p->m, &a, &b);
        a += at / p->n % p->m * p->a.row_stride;
        b += at % p->n * p->b.column_stride;
        double sum = 0;
        uint64_t whole = 0;
        for (int64_t k = 0; k < p->k; k++, a += p->a.column_stride, b += p->b.row_stride) {
            if (real)
                sum += sl_load_real(type, p->a.data, a) * sl_load_real(type, p->b.data, b);
            else
                whole += (uint64_t)sl_load_integer(type, p->a.data, a) *
                         (uint64_t)sl_load_integer(type, p->b.data, b);
        }
        if (real)
            sl_store_real(type, p->c, at, sum);
        else
            sl_store_integer(type, p->c, at, (int64_t)whole);
    }
}

sl_code sl_matmul_run(sl_call *call, sl_epilogue epilogue) {
    if (call->state) {
        const sl_tensor a = operand(call, A);
        return sl_weights_run(call, &a, row_axes(call), epilogue);
    }
    const sl_tensor *c = call->out[0];
    sl_gemm_product product = sl_matmul_describe(call, epilogue);
    if (!product.cache) return sl_no_memory(call->st);
    if (c->dtype == SL_F32) return sl_gemm_choose_way(&product, NULL)->run(&product, call->st);
    sl_parallel(call->threads, sl_tensor_count(c), 4 * ((double)product.k + 4), plain_elements,
                &(plain_product){c->dtype, &product});
    return SL_OK;
}

static sl_code run(sl_call *call) { return sl_matmul_run(call, (sl_epilogue){.alpha = 1}); }

static const sl_port inputs[] = {
    [A] = {"a", SL_NUMBERS, SL_PORT_T | SL_PORT_STRIDED},
    [B] = {"b", SL_NUMBERS, SL_PORT_T | SL_PORT_STRIDED},
    {0},
};

static const sl_attribute attributes[] = {
    [SL_MATMUL_FLATTEN] = {"flatten", SL_ATTR_INTEGER,
                           "Views a as a matrix whose rows are this many of its first axes; 0 "
                           "leaves it as it is."},
    {0},
};

const sl_op sl_op_matmul = {
    .name = "matmul",
    .summary = "The matrix product, by NumPy's rule.",
    .onnx = "MatMul",
    .inputs = inputs,
    .outputs = (const sl_port[]){{"y", 0, SL_PORT_T}, {0}},
    .attributes = attributes,
    .reshape = sl_matmul_reshape,
    .map_axis = sl_matmul_map_axis,
    .prepare = sl_matmul_prepare,
    .destroy = sl_weights_destroy,
    .each_weight = sl_weights_each,
    .run = run,
};
