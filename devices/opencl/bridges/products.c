/* Matrix products, and what the planner fuses into them. */
#include "devices/opencl/blas.h"
#include "nodes/math/step.h"
#include "nodes/nn/matmul.h"
#include "nodes/nn/ops.h"
#include "nodes/tensor/shapes.h"

enum { A, B };

static bool by_blas(const sl_cl_context *context, sl_dtype dtype) {
    return dtype == SL_F32 && context->takes_blas;
}

static sl_code prepare(sl_cl_stage *stage, sl_cl_step *step, sl_status *st) {
    const sl_tensor *b = &step->node->in[B]->tensor;
    if (step->node->op != &sl_op_matmul) stage->kernels |= SL_CL_USES(EPILOGUE);
    if (!by_blas(stage->context, b->dtype)) {
        stage->kernels |= SL_CL_USES(MULTIPLY);
        return SL_OK;
    }
    SL_TRY(sl_cl_blas_prepare(stage->context, false, st));
    return b->rank > 2 ? sl_cl_blas_prepare(stage->context, true, st) : SL_OK;
}

/* The one stride at which axes first..end-1 are walked; false if there is none. */
static bool merged_stride(const sl_tensor *tensor, int first, int end, int *out_stride) {
    int64_t size = 1;
    *out_stride = 0;
    for (int axis = end - 1; axis >= first; size *= tensor->shape[axis--]) {
        if (tensor->shape[axis] == 1) continue;
        if (size == 1) *out_stride = (int)tensor->strides[axis];
        if (tensor->strides[axis] != size * *out_stride) return false;
    }
    return true;
}

/* An operand whose axes are those of the batch up to `rows`, of rows up to `columns`, and then of
 * columns. */
typedef struct {
    sl_cl_view view;
    int rows, columns;
} stack;

static int extent(const stack *of, int first, int end) {
    return (int)sl_dim_product(NULL, of->view.tensor.shape + first, end - first);
}

static bool describe(const stack *of, bool for_blas, sl_cl_matrices *out) {
    const sl_tensor *tensor = &of->view.tensor;
    out->offset = sl_cl_offset(&of->view);
    return merged_stride(tensor, 0, of->rows, &out->batch_stride) &&
           merged_stride(tensor, of->rows, of->columns, &out->row_stride) &&
           merged_stride(tensor, of->columns, tensor->rank, &out->column_stride) &&
           (!for_blas || sl_cl_blas_takes(out, extent(of, of->rows, of->columns),
                                          extent(of, of->columns, tensor->rank)));
}

/* It is copied only if it cannot be multiplied where it lies. */
static cl_mem settle(sl_cl_job *job, stack of, bool for_blas, sl_cl_matrices *out_matrices) {
    if (describe(&of, for_blas, out_matrices)) return of.view.memory;
    of.view = sl_cl_dense(job, of.view);
    describe(&of, for_blas, out_matrices);
    return of.view.memory;
}

/* Gives a stack of plain matrices the result's batch axes. */
static void broadcast(stack *of, const sl_tensor *y, int batch_rank) {
    sl_tensor *tensor = &of->view.tensor;
    while (tensor->rank < batch_rank + 2) sl_insert_axis(tensor, 0);
    for (int axis = 0; axis < batch_rank; axis++) {
        if (tensor->shape[axis] == 1) tensor->strides[axis] = 0;
        tensor->shape[axis] = y->shape[axis];
    }
    of->rows = batch_rank;
    of->columns = batch_rank + 1;
}

/* With one matrix on the right, all of the left is one tall matrix. */
static void line_up(sl_cl_job *job, stack *out_a, stack *out_b) {
    const sl_cl_view x[] = {sl_cl_in(job, A), sl_cl_in(job, B)};
    sl_call call = *job->call;
    call.in = (const sl_tensor *const[]){&x[A].tensor, &x[B].tensor};
    stack a = {{sl_matmul_operand(&call, A), x[A].memory}};
    stack b = {{sl_matmul_operand(&call, B), x[B].memory}, 0, 1};
    const int flatten = (int)call.attr[SL_MATMUL_FLATTEN].integer;
    sl_tensor *left = &a.view.tensor;
    a.columns = flatten ? flatten : left->rank - 1;
    if (b.view.tensor.rank > 2) {
        if (flatten || left->rank == 1) {
            const sl_dim shape[] = {extent(&a, 0, a.columns), extent(&a, a.columns, left->rank)};
            const sl_tensor matrix = sl_tensor_shaped(left->dtype, 2, shape);
            a.view = sl_cl_dense_view(&matrix, sl_cl_dense(job, a.view).memory);
        }
        const int batch_rank = SL_MAX(left->rank, b.view.tensor.rank) - 2;
        broadcast(&a, call.out[0], batch_rank);
        broadcast(&b, call.out[0], batch_rank);
    }
    *out_a = a;
    *out_b = b;
}

static void run_matmul(sl_cl_job *job) {
    sl_cl_queue *queue = job->queue;
    const sl_cl_view y = sl_cl_out(job, 0);
    stack a, b;
    line_up(job, &a, &b);
    sl_cl_multiply product = {(int)y.tensor.dtype, extent(&a, a.rows, a.columns),
                              extent(&b, b.columns, b.view.tensor.rank),
                              extent(&b, b.rows, b.columns)};
    if (product.k == 0) {
        sl_cl_fill(queue, y.memory, 0, sl_tensor_bytes(&y.tensor));
        return;
    }
    const bool blas = by_blas(queue->stage->context, y.tensor.dtype);
    const int batches = extent(&b, 0, b.rows), side = queue->stage->context->side;
    cl_mem left = settle(job, a, blas, &product.a), right = settle(job, b, blas, &product.b);
    if (blas)
        sl_cl_blas_multiply(job, &product, batches, y.memory, left, right);
    else
        SL_CL_LAUNCH(queue, MULTIPLY,
                     batches * sl_cl_tiles(product.m, side) * sl_cl_tiles(product.n, side), product,
                     y.memory, left, right);
}

static void run_fused(sl_cl_job *job) {
    static const int functions[SL_ACTIVATION_END] = {
        [SL_ACTIVATION_NONE] = -1,
        [SL_ACTIVATION_RELU] = SL_UNARY_RELU,
        [SL_ACTIVATION_GELU] = SL_UNARY_GELU,
        [SL_ACTIVATION_GELU_TANH] = SL_UNARY_GELU_TANH,
        [SL_ACTIVATION_TANH] = SL_UNARY_TANH,
        [SL_ACTIVATION_SIGMOID] = SL_UNARY_SIGMOID,
    };
    run_matmul(job);
    const sl_call *call = job->call;
    const sl_tensor *y = call->out[0];
    cl_mem bias = sl_cl_dense_in(job, SL_LINEAR_BIAS), scale = sl_cl_dense_in(job, SL_LINEAR_SCALE);
    cl_mem residual = sl_cl_dense_in(job, SL_LINEAR_RESIDUAL);
    const int columns = call->in[B]->rank > 1 ? (int)y->shape[y->rank - 1] : 1;
    const sl_cl_epilogue after = {.alpha = (float)call->attr[SL_LINEAR_ALPHA].real,
                                  .rows = (int)(sl_tensor_count(y) / columns),
                                  .columns = columns,
                                  .function = functions[call->attr[SL_LINEAR_ACTIVATION].integer],
                                  .has_scale = scale != NULL,
                                  .has_bias = bias != NULL,
                                  .has_residual = residual != NULL};
    const int64_t items = after.rows * sl_cl_tiles(columns, SL_CL_EPILOGUE_COLUMNS);
    if (y->dtype == SL_F32 &&
        (after.alpha != 1 || after.function >= 0 || bias || scale || residual))
        SL_CL_LAUNCH(job->queue, EPILOGUE, sl_cl_groups(job->queue, items), after,
                     sl_cl_out(job, 0).memory, bias, residual, scale);
}

const sl_bridge sl_cl_product_bridges[] = {
    {&sl_op_matmul, SL_CL_NUMBERS, SL_CL_HOW(run_matmul, .prepare = prepare)},
    {&sl_op_linear, SL_TYPE(SL_F32), SL_CL_HOW(run_fused, .prepare = prepare)},
    {&sl_op_product, SL_CL_NUMBERS, SL_CL_HOW(run_fused, .prepare = prepare)},
    {0},
};
