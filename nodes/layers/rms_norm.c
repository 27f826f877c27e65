#include <math.h>

#include "engine/parallel.h"
#include "kernels/math/reduce.h"
#include "nodes/layers/ops.h"
#include "nodes/math/elementwise.h"
#include "nodes/math/lines.h"
#include "nodes/math/ops.h"
#include "nodes/nn/layer_norm.h"
#include "nodes/nn/ops.h"

enum { X, SCALE };

typedef struct {
    const sl_tensor *x, *y;
    int64_t width;
    double epsilon;
    const float *scale; /* one row, or NULL */
} job;

static double factor_of(const job *j, double squares) {
    return 1 / sqrt(squares / (double)j->width + j->epsilon);
}

static void float_rows(void *context, int64_t first, int64_t end, int thread) {
    (void)thread;
    const job *j = context;
    const sl_reduce_kernels *reduce = sl_variant_best(sl_reduce_variants);
    const sl_elementwise_kernels *kernels = sl_variant_best(sl_elementwise_variants);
    for (int64_t at = first * j->width; at < end * j->width; at += j->width) {
        const float *x = (const float *)j->x->data + at;
        float *y = (float *)j->y->data + at;
        const float factor = (float)factor_of(j, reduce->row(SL_FOLD_SQUARES, 0, x, j->width));
        kernels->binary[SL_BINARY_MUL](y, x, &factor, j->width, SL_SCALAR_B);
        if (j->scale) kernels->binary[SL_BINARY_MUL](y, y, j->scale, j->width, SL_NO_SCALAR);
    }
}

static void plain_rows(void *context, int64_t first, int64_t end, int thread) {
    (void)thread;
    const job *j = context;
    for (int64_t at = first * j->width; at < end * j->width; at += j->width) {
        double squares = 0;
        for (int64_t i = at; i < at + j->width; i++)
            squares = sl_fold_step(SL_FOLD_SQUARES, squares, sl_tensor_real(j->x, i));
        const double factor = factor_of(j, squares);
        for (int64_t i = at; i < at + j->width; i++)
            sl_store_real(j->y->dtype, j->y->data, i, sl_tensor_real(j->x, i) * factor);
    }
}

static sl_code run(sl_call *call) {
    const sl_tensor *x = call->in[X], *y = call->out[0];
    int axis;
    SL_TRY(sl_call_axis(call, call->attr[SL_LAYER_NORM_AXIS].integer, x->rank, &axis));
    const sl_lines lines = sl_lines_along(x, axis);
    const bool fast = x->dtype == SL_F32 && y->dtype == SL_F32;
    job j = {x, y, lines.length * lines.inner, call->attr[SL_LAYER_NORM_EPSILON].real};
    if (fast) j.scale = sl_layer_norm_row(call->in[SCALE], x->rank - axis, j.width);
    sl_parallel(call->threads, lines.outer, 20 + (fast ? 0.2 : 10) * (double)j.width,
                fast ? float_rows : plain_rows, &j);
    return j.scale ? SL_OK : sl_elementwise_apply(call, &sl_op_mul, y, y, call->in[SCALE]);
}

static const sl_attribute attributes[] = {
    [SL_LAYER_NORM_AXIS] = {"axis",
                            SL_ATTR_INTEGER,
                            "The first of the axes that are normalised.",
                            {.integer = -1}},
    [SL_LAYER_NORM_EPSILON] = {"epsilon",
                               SL_ATTR_REAL,
                               "Added to the mean square.",
                               {.real = 1e-5}},
    {0},
};

const sl_op sl_op_rms_normalization = {
    .name = "rms_normalization",
    .summary =
        "x divided by its root mean square over its last axes, times scale, in scale's type.",
    .onnx = "RMSNormalization",
    .inputs = (const sl_port[]){{"x", SL_FLOATS}, {"scale", SL_FLOATS, SL_PORT_T}, {0}},
    .outputs = sl_same_output,
    .attributes = attributes,
    .reshape = sl_layer_norm_reshape,
    .map_axis = sl_layer_norm_map_axis,
    .run = run,
};
