#include <math.h>

#include "engine/alloc.h"
#include "engine/parallel.h"
#include "kernels/math/convert.h"
#include "kernels/math/reduce.h"
#include "nodes/nn/encoder.h"
#include "nodes/nn/ops.h"

enum { HIDDEN, MASK, OFFSETS };

static bool is_packed(const sl_call *call) { return call->in_count > OFFSETS; }

/* The floors under the two divisors, as in sentence-transformers. */
static const double least_weight = 1e-9, least_norm = 1e-12;

/* Doubles of scratch for each thread: a row's sums, and a gap that keeps threads off one line. */
static int64_t room_for(int64_t width) {
    return sl_dim_add(NULL, width, SL_ALIGNMENT / sizeof(double));
}

static sl_code pool_reshape(sl_call *call) {
    const sl_tensor *hidden = call->in[HIDDEN], *mask = call->in[MASK];
    if (hidden->rank != 3 || mask->rank != 2 ||
        sl_dim_differ(call->symbols, hidden->shape[0], mask->shape[0]) ||
        sl_dim_differ(call->symbols, hidden->shape[1], mask->shape[1]))
        return sl_fail(call->st, SL_INVALID_INPUT,
                       "hidden has shape %s and mask %s; expected [rows, tokens, width] and "
                       "[rows, tokens]",
                       sl_shape_text(call->symbols, hidden).text,
                       sl_shape_text(call->symbols, mask).text);
    sl_tensor *y = call->out[SL_POOL_Y], *raw = call->out[SL_POOL_RAW];
    y->rank = raw->rank = 2;
    y->shape[0] = raw->shape[0] = is_packed(call)
                                      ? sl_dim_sub(call->symbols, call->in[OFFSETS]->shape[0], 1)
                                      : hidden->shape[0];
    y->shape[1] = raw->shape[1] = hidden->shape[2];
    if (!call->symbols && y->shape[0] > 0)
        call->scratch_bytes = (size_t)sl_dim_mul(NULL, room_for(y->shape[1]),
                                                 call->threads * (int64_t)sizeof(double));
    return SL_OK;
}

static int pool_map_axis(const sl_call *call, int input, int axis) {
    if (axis == 0) return 0;
    bool apart = input == HIDDEN && axis == 2 && !call->attr[SL_POOL_NORMALIZE].integer;
    return apart ? 1 : SL_AXIS_MIXED;
}

static void add_token(const sl_reduce_kernels *kernels, double *sums, const sl_tensor *hidden,
                      int64_t token, double weight) {
    int64_t width = hidden->shape[2], at = token * width;
    if (hidden->dtype == SL_F32)
        kernels->add_weighted(sums, (const float *)hidden->data + at, width, weight);
    else
        for (int64_t i = 0; i < width; i++) sums[i] += weight * sl_tensor_real(hidden, at + i);
}

/* Adds up the row's tokens, weighted by the mask, and returns the sum of the weights. */
static double add_row(const sl_call *call, double *sums, int64_t row) {
    const sl_reduce_kernels *kernels = sl_variant_best(sl_reduce_variants);
    bool first_only = call->attr[SL_POOL_MODE].integer == SL_POOL_CLS;
    int64_t tokens = call->in[MASK]->shape[1];
    const int64_t *span = is_packed(call) ? (const int64_t *)call->in[OFFSETS]->data + row
                                          : (const int64_t[]){row * tokens, (row + 1) * tokens};
    double total = 0;
    for (int64_t token = span[0]; token < span[1]; token++) {
        double weight = sl_tensor_real(call->in[MASK], token);
        if (weight == 0) continue;
        add_token(kernels, sums, call->in[HIDDEN], token, first_only ? 1 : weight);
        if (first_only) return 1;
        total += weight;
    }
    return total;
}

static void store_row(const sl_tensor *out, int64_t row, double *sums, double factor) {
    const int64_t width = out->shape[1];
    for (int64_t i = 0; i < width; i++) sums[i] *= factor;
    sl_convert_array(out->dtype,
                     (char *)out->data + (size_t)(row * width) * sl_dtype_size(out->dtype), SL_F64,
                     sums, width);
}

static void pool_rows(void *context, int64_t first, int64_t end, int thread) {
    const sl_call *call = context;
    const int64_t width = call->out[SL_POOL_Y]->shape[1];
    double *sums = (double *)call->scratch + thread * room_for(width);
    for (int64_t row = first; row < end; row++) {
        for (int64_t i = 0; i < width; i++) sums[i] = 0;
        store_row(call->out[SL_POOL_RAW], row, sums,
                  1 / fmax(add_row(call, sums, row), least_weight));
        double norm = 1;
        if (call->attr[SL_POOL_NORMALIZE].integer) {
            double squares = 0;
            for (int64_t i = 0; i < width; i++) squares += sums[i] * sums[i];
            norm = sqrt(squares);
        }
        store_row(call->out[SL_POOL_Y], row, sums, 1 / (norm < least_norm ? least_norm : norm));
    }
}

static sl_code pool_run(sl_call *call) {
    const sl_dim *shape = call->in[HIDDEN]->shape;
    int64_t rows = call->out[0]->shape[0];
    double tokens = call->attr[SL_POOL_MODE].integer == SL_POOL_CLS
                        ? 1
                        : (double)(shape[0] * shape[1]) / (double)rows;
    sl_parallel(call->threads, rows, (1 + 0.1 * tokens) * (double)shape[2], pool_rows, call);
    return SL_OK;
}

#define PORTS                                                                                      \
    {"hidden", SL_FLOATS, SL_PORT_T}, { "mask", SL_NUMBERS | SL_TYPE(SL_BOOL) }

static const sl_port outputs[] = {{"y", 0, SL_PORT_T}, {"raw", 0, SL_PORT_T}, {0}};

static const sl_attribute attributes[] = {
    {"mode", SL_ATTR_CHOICE, "The mean weighted by the mask, or the first token that it keeps.",
     .choices = (const char *const[]){"mean", "cls", NULL}},
    {"normalize", SL_ATTR_BOOL, "Scale each row of y to length 1; raw is never scaled."},
    {0},
};

const sl_op sl_op_pool = {
    .name = "pool",
    .summary = "One vector for each row, from its tokens' vectors; masked tokens are never read.",
    .inputs = (const sl_port[]){PORTS, {0}},
    .outputs = outputs,
    .attributes = attributes,
    .reshape = pool_reshape,
    .map_axis = pool_map_axis,
    .run = pool_run,
};

const sl_op sl_op_packed_pool = {
    .name = "pool",
    .summary = "The same on packed values.",
    .inputs = (const sl_port[]){PORTS, {"offsets", SL_TYPE(SL_I64)}, {0}},
    .outputs = outputs,
    .attributes = attributes,
    .flags = SL_OP_INTERNAL | SL_OP_PACKED,
    .reshape = pool_reshape,
    .run = pool_run,
};
