/* To integers and back, with a given scale: for the whole tensor, for each entry of an axis, or for
 * each block of that axis. */
#include "engine/parallel.h"
#include "kernels/math/convert.h"
#include "kernels/nn/integer.h"
#include "nodes/quantised/ops.h"

enum { X, SCALE, ZERO_POINT };
enum { AXIS, BLOCK_SIZE, OUTPUT_DTYPE };
enum { QUANTISED = SL_BYTE_INTEGERS | SL_TYPE(SL_I16) };

static bool is_single(const sl_call *call, const sl_tensor *t) {
    return sl_dim_product(call->symbols, t->shape, t->rank) == 1;
}

/* Of the scale, or the zero point. */
static sl_code check_factor(const sl_call *call, int input) {
    const sl_tensor *x = call->in[X], *have = call->in[input];
    if (!have || (is_single(call, have) && is_single(call, call->in[SCALE]))) return SL_OK;
    /* A size that is still open may turn out to be 1. */
    if (!sl_dim_known(call->symbols, sl_dim_product(call->symbols, have->shape, have->rank)))
        return SL_OK;
    const int64_t block = call->attr[BLOCK_SIZE].integer;
    int axis;
    SL_TRY(sl_call_axis(call, call->attr[AXIS].integer, x->rank, &axis));
    sl_tensor want = block ? *x : sl_tensor_shaped(SL_F32, 1, &x->shape[axis]);
    if (block && !sl_dim_known(call->symbols, x->shape[axis])) return SL_OK;
    if (block) want.shape[axis] = x->shape[axis] / block + (x->shape[axis] % block != 0);
    bool fits = have->rank == want.rank && (input == SCALE || !is_single(call, call->in[SCALE]));
    for (int i = 0; fits && i < want.rank; i++)
        fits = !sl_dim_differ(call->symbols, have->shape[i], want.shape[i]);
    if (fits) return SL_OK;
    return sl_fail(call->st, SL_INVALID_INPUT,
                   "the %s has shape %s; expected %s, or one number for both it and the %s",
                   input == SCALE ? "scale" : "zero point", sl_shape_text(call->symbols, have).text,
                   sl_shape_text(call->symbols, &want).text,
                   input == SCALE ? "zero point" : "scale");
}

static sl_code reshape(sl_call *call) {
    if (call->attr[BLOCK_SIZE].integer < 0)
        return sl_fail(call->st, SL_INVALID_INPUT, "block_size is %lld; expected 0 or more",
                       (long long)call->attr[BLOCK_SIZE].integer);
    SL_TRY(check_factor(call, SCALE));
    SL_TRY(check_factor(call, ZERO_POINT));
    return sl_same_shape(call);
}

static int map_axis(const sl_call *call, int input, int axis) {
    if (input != X) return SL_AXIS_MIXED;
    if (is_single(call, call->in[SCALE])) return axis;
    const int64_t along = call->attr[AXIS].integer;
    const bool varies =
        call->attr[BLOCK_SIZE].integer || along == axis || along + call->in[X]->rank == axis;
    return varies ? SL_AXIS_MIXED : axis;
}

/* Does `count` elements from `at` on, which share a scale and a zero point. */
typedef void converter(const sl_call *call, int64_t at, int64_t count, double scale, int64_t zero);

/* x is seen as [outer, length, inner]. */
typedef struct {
    const sl_call *call;
    converter *convert;
    int64_t length, inner, block;
} job;

static void convert_some(void *context, int64_t at, int64_t end, int thread) {
    (void)thread;
    const job *j = context;
    const sl_tensor *zero = j->call->in[ZERO_POINT];
    while (at < end) {
        const int64_t line = at / j->inner, within = at % j->inner;
        int64_t index = line % j->length, count = SL_MIN(j->inner - within, end - at);
        if (j->block) {
            const int64_t blocks = (j->length - 1) / j->block + 1;
            count = j->inner > 1
                        ? 1
                        : SL_MIN(SL_MIN(j->block - index % j->block, j->length - index), end - at);
            index = (line / j->length * blocks + index / j->block) * j->inner + within;
        }
        j->convert(j->call, at, count, sl_tensor_real(j->call->in[SCALE], index),
                   zero ? sl_tensor_integer(zero, index) : 0);
        at += count;
    }
}

static sl_code run_with(sl_call *call, converter *convert) {
    const sl_tensor *x = call->in[X];
    job j = {call, convert, 1, sl_tensor_count(x)};
    if (!is_single(call, call->in[SCALE])) {
        int axis;
        SL_TRY(sl_call_axis(call, call->attr[AXIS].integer, x->rank, &axis));
        j.length = x->shape[axis];
        j.inner = sl_dim_product(NULL, x->shape + axis + 1, x->rank - axis - 1);
        j.block = call->attr[BLOCK_SIZE].integer;
    }
    sl_parallel(call->threads, sl_tensor_count(x), j.inner > 1 && !j.block ? 0.5 : 20, convert_some,
                &j);
    return SL_OK;
}

static void quantise(const sl_call *call, int64_t at, int64_t count, double scale, int64_t zero) {
    const sl_tensor *x = call->in[X], *y = call->out[0];
    const int32_t lowest = y->dtype == SL_U8 ? 0 : y->dtype == SL_I8 ? INT8_MIN : INT16_MIN;
    const sl_quantum quantum = {(float)scale, (int32_t)zero, lowest,
                                lowest ? -lowest - 1 : UINT8_MAX};
    if (x->dtype == SL_F32 && y->dtype != SL_I16 && count > 1) {
        const sl_integer_kernels *kernels = sl_variant_best(sl_integer_variants);
        kernels->quantise_bytes((uint8_t *)y->data + at, (const float *)x->data + at, count,
                                quantum);
        return;
    }
    for (int64_t i = at; i < at + count; i++)
        sl_store_integer(y->dtype, y->data, i, sl_quantise((float)sl_tensor_real(x, i), quantum));
}

static void dequantise(const sl_call *call, int64_t at, int64_t count, double scale, int64_t zero) {
    const sl_tensor *x = call->in[X], *y = call->out[0];
    if (y->dtype == SL_F32 && x->dtype != SL_I32 && count > 1) {
        float *to = (float *)y->data + at;
        sl_convert_array(SL_F32, to, x->dtype,
                         (const char *)x->data + (size_t)at * sl_dtype_size(x->dtype), count);
        for (int64_t i = 0; i < count; i++) to[i] = (to[i] - (float)zero) * (float)scale;
        return;
    }
    for (int64_t i = at; i < at + count; i++)
        sl_store_real(y->dtype, y->data, i, (float)(sl_tensor_integer(x, i) - zero) * scale);
}

static sl_code quantise_run(sl_call *call) { return run_with(call, quantise); }
static sl_code dequantise_run(sl_call *call) { return run_with(call, dequantise); }

static sl_code quantise_retype(sl_call *call) {
    const sl_tensor *zero = call->in[ZERO_POINT];
    sl_dtype to = (sl_dtype)call->attr[OUTPUT_DTYPE].integer;
    if (!to) to = zero ? zero->dtype : SL_U8;
    if (!sl_dtype_in(to, QUANTISED) || (zero && zero->dtype != to))
        return sl_fail(call->st, SL_INVALID_INPUT, "output_dtype is %s; expected %s",
                       sl_dtype_name(to), zero ? "the zero point's type" : "int8, uint8 or int16");
    call->out[0]->dtype = to;
    return SL_OK;
}

static sl_code dequantise_retype(sl_call *call) {
    const sl_dtype to = (sl_dtype)call->attr[OUTPUT_DTYPE].integer;
    if (to && !sl_dtype_in(to, SL_FLOATS))
        return sl_fail(call->st, SL_INVALID_INPUT, "output_dtype is %s; expected a float type",
                       sl_dtype_name(to));
    call->out[0]->dtype = to ? to : call->in[SCALE]->dtype;
    return SL_OK;
}

static const sl_attribute attributes[] = {
    [AXIS] = {"axis", SL_ATTR_INTEGER, "Along which several scales lie.", {.integer = 1}},
    [BLOCK_SIZE] = {"block_size", SL_ATTR_INTEGER,
                    "How many entries of the axis share a scale, if the scale has x's rank."},
    [OUTPUT_DTYPE] = {"output_dtype", SL_ATTR_DTYPE,
                      "The output's type, where the operands do not give it."},
    {0},
};

#define LINEAR                                                                                     \
    .outputs = (const sl_port[]){{"y"}, {0}}, .attributes = attributes, .reshape = reshape,        \
    .map_axis = map_axis

const sl_op sl_op_quantize_linear = {
    .name = "quantize_linear",
    .summary = "x / scale, rounded to even, plus zero_point, saturating.",
    .onnx = "QuantizeLinear",
    .inputs = (const sl_port[]){{"x", SL_FLOATS | SL_TYPE(SL_I32)},
                                {"scale", SL_FLOATS | SL_TYPE(SL_I32)},
                                {"zero_point", QUANTISED, SL_PORT_OPTIONAL},
                                {0}},
    .retype = quantise_retype,
    .run = quantise_run,
    LINEAR,
};

const sl_op sl_op_dequantize_linear = {
    .name = "dequantize_linear",
    .summary = "(x - zero_point) * scale.",
    .onnx = "DequantizeLinear",
    .inputs =
        (const sl_port[]){{"x", QUANTISED | SL_TYPE(SL_I32), SL_PORT_T},
                          {"scale", SL_FLOATS},
                          {"zero_point", QUANTISED | SL_TYPE(SL_I32), SL_PORT_T | SL_PORT_OPTIONAL},
                          {0}},
    .retype = dequantise_retype,
    .run = dequantise_run,
    LINEAR,
};
