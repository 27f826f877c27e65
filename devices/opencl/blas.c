#include "devices/opencl/blas.h"

typedef struct {
    const char *name;
    size_t value;
} parameter;

enum { MOST_PARAMETERS = 16 };

/* A CLBlast that names them otherwise refuses, and keeps its own. */
static bool override(const sl_cl_context *context, const char *kernel, const parameter list[]) {
    const char *names[MOST_PARAMETERS];
    size_t values[MOST_PARAMETERS], count = 0;
    for (; list[count].name; count++) {
        names[count] = list[count].name;
        values[count] = list[count].value;
    }
    return sl_cl.OverrideParameters(context->id, kernel, CLBlastPrecisionSingle, count, names,
                                    values) == CLBlastSuccess;
}

/* CLBlast knows GPUs by name, but gives a CPU tiles that suit a GPU. It is several times as fast if
 * a work-item holds two vectors of four rows in registers, and a group shares one packed panel of
 * the weights, which are CLBlast's A. */
static void tune_for_cpu(const sl_cl_context *context) {
    const size_t lanes = (size_t)SL_MIN(SL_MAX(context->vector_floats, 4), 16);
    /* clang-format off */
    const parameter tiles[] = {
        {"MWG", 2 * lanes}, {"NWG", 32}, {"KWG", 32}, {"VWM", lanes}, {"VWN", 4}, {"KWI", 2},
        {"MDIMC", 1}, {"NDIMC", 8}, {"MDIMA", 1}, {"NDIMB", 8}, {"SA", 1}, {"SB", 0},
        {"STRM", 0}, {"STRN", 0}, {"GEMMK", 0}, {"KREG", 1}, {0},
    };
    /* The four direct kernels then never run, but are compiled: these make them the smallest. */
    const parameter unused[] = {
        {"WGD", 1}, {"MDIMCD", 1}, {"NDIMCD", 1}, {"MDIMAD", 1}, {"NDIMBD", 1}, {"KWID", 1},
        {"VWMD", 1}, {"VWND", 1}, {"PADA", 0}, {"PADB", 0}, {0},
    };
    /* clang-format on */
    if (override(context, "Xgemm", tiles) &&
        override(context, "GemmRoutine", (const parameter[]){{"XGEMM_MIN_INDIRECT_SIZE", 1}, {0}}))
        override(context, "XgemmDirect", unused);
    override(context, "Padtranspose",
             (const parameter[]){{"PADTRA_PAD", 0}, {"PADTRA_TILE", 8}, {"PADTRA_WPT", 1}, {0}});
}

/* One product of numbers: the first of the buffer by itself, into the second. */
static sl_code multiply_once(cl_command_queue queue, cl_mem numbers, bool batched, sl_status *st) {
    const CLBlastLayout layout = CLBlastLayoutColMajor;
    const CLBlastTranspose plain = CLBlastTransposeNo;
    const cl_int error =
        batched ? sl_cl.SgemmStridedBatched(layout, plain, plain, 1, 1, 1, 1, numbers, 0, 1, 1,
                                            numbers, 0, 1, 1, 0, numbers, 1, 1, 1, 1, &queue, NULL)
                : sl_cl.SgemmWithTempBuffer(layout, plain, plain, 1, 1, 1, 1, numbers, 0, 1,
                                            numbers, 0, 1, 0, numbers, 1, 1, &queue, NULL, NULL);
    SL_TRY(sl_cl_check(error, "CLBlast's first product", st));
    return SL_CL_CALL(st, Finish, queue);
}

static sl_code warm(const sl_cl_context *context, bool batched, sl_status *st) {
    cl_int error = CL_SUCCESS;
    cl_command_queue queue = sl_cl.CreateCommandQueue(context->handle, context->id, 0, &error);
    SL_TRY(sl_cl_check(error, "clCreateCommandQueue", st));
    float zeros[2] = {0};
    cl_mem numbers =
        sl_cl.CreateBuffer(context->handle, CL_MEM_COPY_HOST_PTR, sizeof zeros, zeros, &error);
    sl_code code = sl_cl_check(error, "clCreateBuffer", st);
    if (code == SL_OK) code = multiply_once(queue, numbers, batched, st);
    if (numbers) sl_cl.ReleaseMemObject(numbers);
    sl_cl.ReleaseCommandQueue(queue);
    return code;
}

sl_code sl_cl_blas_prepare(sl_cl_context *context, bool batched, sl_status *st) {
    pthread_mutex_lock(&context->compiling);
    if (context->is_cpu && !context->blas_ready[0] && !context->blas_ready[1])
        tune_for_cpu(context);
    const sl_code code = context->blas_ready[batched] ? SL_OK : warm(context, batched, st);
    context->blas_ready[batched] = code == SL_OK;
    pthread_mutex_unlock(&context->compiling);
    return code;
}

/* How CLBlast is told of a matrix; `lead` is 0 if it cannot be. */
typedef struct {
    CLBlastTranspose turn;
    size_t offset, lead, stride;
} operand;

static int lead_of(int outer, int outer_stride, int inner, int inner_stride) {
    if (inner > 1 && inner_stride != 1) return 0;
    return outer == 1 ? inner : outer_stride >= inner ? outer_stride : 0;
}

static operand operand_of(const sl_cl_matrices *of, int rows, int columns) {
    const int by_rows = lead_of(rows, of->row_stride, columns, of->column_stride);
    const int by_columns = lead_of(columns, of->column_stride, rows, of->row_stride);
    return (operand){by_rows ? CLBlastTransposeNo : CLBlastTransposeYes, (size_t)of->offset,
                     (size_t)(by_rows ? by_rows : by_columns), (size_t)of->batch_stride};
}

bool sl_cl_blas_takes(const sl_cl_matrices *matrices, int rows, int columns) {
    return matrices->batch_stride >= 0 && operand_of(matrices, rows, columns).lead > 0;
}

/* CLBlast would allocate its padded copies anew for each product, and outside the limit. */
static cl_mem room_for(sl_cl_job *job, size_t m, size_t n, size_t k, operand a, operand b) {
    sl_cl_queue *queue = job->queue;
    size_t bytes = 0;
    sl_cl_check(sl_cl.SGemmTempBufferSize(CLBlastLayoutColMajor, a.turn, b.turn, m, n, k, a.offset,
                                          a.lead, b.offset, b.lead, 0, m, &queue->handle, &bytes),
                "CLBlastSGemmTempBufferSize", &queue->status);
    const sl_tensor floats =
        sl_tensor_shaped(SL_F32, 1, (sl_dim[]){(sl_dim)(bytes / sizeof(float))});
    return bytes ? sl_cl_temporary(job, &floats).memory : NULL;
}

/* Read in column-major order, the same memory holds the transposes, and y' = b' a'. Told of
 * row-major order, CLBlast would compute y' too, and then turn it in a pass of its own. */
void sl_cl_blas_multiply(sl_cl_job *job, const sl_cl_multiply *product, int batches, cl_mem y,
                         cl_mem a, cl_mem b) {
    sl_cl_queue *queue = job->queue;
    if (sl_cl_failed(queue)) return;
    const size_t m = (size_t)product->n, n = (size_t)product->m, k = (size_t)product->k;
    const operand left = operand_of(&product->b, product->k, product->n);
    const operand right = operand_of(&product->a, product->m, product->k);
    cl_mem room = batches == 1 ? room_for(job, m, n, k, left, right) : NULL;
    cl_event *event = sl_cl_next_event(queue);
    if (!event) return;
    const cl_int error =
        batches == 1
            ? sl_cl.SgemmWithTempBuffer(CLBlastLayoutColMajor, left.turn, right.turn, m, n, k, 1, b,
                                        left.offset, left.lead, a, right.offset, right.lead, 0, y,
                                        0, m, &queue->handle, event, room)
            : sl_cl.SgemmStridedBatched(CLBlastLayoutColMajor, left.turn, right.turn, m, n, k, 1, b,
                                        left.offset, left.lead, left.stride, a, right.offset,
                                        right.lead, right.stride, 0, y, 0, m, m * n,
                                        (size_t)batches, &queue->handle, event);
    sl_cl_enqueued(queue, error, "CLBlastSgemm", "a matrix product");
}
