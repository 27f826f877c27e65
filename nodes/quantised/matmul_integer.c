#include <string.h>

#include "engine/parallel.h"
#include "kernels/nn/gemm.h"
#include "kernels/nn/integer.h"
#include "nodes/quantised/ops.h"

enum { A, B, A_ZERO, B_ZERO };
enum { BLOCK_ROWS = 96 }; /* of A: they stay in the L2 cache while the panels pass */

/* A vector is a row on the left and a column on the right. */
static sl_dim rows_of(const sl_tensor *a) { return a->rank > 1 ? a->shape[a->rank - 2] : 1; }
static sl_dim columns_of(const sl_tensor *b) { return b->rank > 1 ? b->shape[b->rank - 1] : 1; }
static sl_dim depth_of(const sl_tensor *b) { return b->shape[SL_MAX(b->rank - 2, 0)]; }

static sl_tensor batch_axes(const sl_tensor *t) {
    sl_tensor axes = sl_tensor_shaped(t->dtype, SL_MAX(t->rank - 2, 0), t->shape);
    sl_tensor_attach(&axes, t->data);
    return axes;
}

static int64_t pairs_of(const sl_tensor *b) { return (depth_of(b) + 1) / 2; }

static int64_t panels_of(const sl_tensor *b, const sl_integer_kernels *kernels) {
    return (columns_of(b) + kernels->panel_width - 1) / kernels->panel_width;
}

/* Of one matrix. */
static size_t packed_bytes(const sl_tensor *b) {
    const sl_integer_kernels *kernels = sl_variant_best(sl_integer_variants);
    const sl_dim sides[] = {panels_of(b, kernels), kernels->panel_width, pairs_of(b), 4};
    return (size_t)sl_dim_product(NULL, sides, 4);
}

/* A zero point is one number, or has one for each line: of a matrix, or of all the matrices. */
static sl_code check_zero(const sl_call *call, int input, sl_dim lines) {
    const sl_tensor *zero = call->in[A_ZERO + input], *of = call->in[input];
    if (!zero) return SL_OK;
    const sl_dim count = sl_dim_product(call->symbols, zero->shape, zero->rank);
    const sl_dim matrices = sl_dim_product(call->symbols, of->shape, SL_MAX(of->rank - 2, 0));
    if (!sl_dim_differ(call->symbols, count, 1) || !sl_dim_differ(call->symbols, count, lines) ||
        !sl_dim_differ(call->symbols, count, sl_dim_mul(call->symbols, matrices, lines)))
        return SL_OK;
    return sl_fail(call->st, SL_INVALID_INPUT,
                   "%s_zero_point has shape %s; expected one number, or one for each %s of %s",
                   input ? "b" : "a", sl_shape_text(call->symbols, zero).text,
                   input ? "column" : "row", sl_shape_text(call->symbols, of).text);
}

static sl_code retype(sl_call *call) {
    for (int input = A; input <= B; input++) {
        const sl_tensor *zero = call->in[A_ZERO + input];
        if (zero && zero->dtype != call->in[input]->dtype)
            return sl_fail(call->st, SL_INVALID_INPUT, "%s_zero_point is %s; expected %s",
                           input ? "b" : "a", sl_dtype_name(zero->dtype),
                           sl_dtype_name(call->in[input]->dtype));
    }
    return SL_OK;
}

/* Scratch holds a block of A for each thread, and then B unless it is packed already. */
static size_t block_bytes(const sl_call *call) {
    const sl_tensor *a = call->in[A];
    const sl_dim rows = SL_MIN(sl_dim_product(NULL, a->shape, a->rank - 1), BLOCK_ROWS);
    return (size_t)sl_dim_product(NULL, (sl_dim[]){rows, pairs_of(call->in[B]), 4}, 3);
}

static sl_code reshape(sl_call *call) {
    const sl_tensor *a = call->in[A], *b = call->in[B];
    if (!a->rank || !b->rank || sl_dim_differ(call->symbols, a->shape[a->rank - 1], depth_of(b)))
        return sl_fail(call->st, SL_INVALID_INPUT, "a %s and b %s cannot be multiplied",
                       sl_shape_text(call->symbols, a).text, sl_shape_text(call->symbols, b).text);
    SL_TRY(check_zero(call, A, rows_of(a)));
    SL_TRY(check_zero(call, B, columns_of(b)));
    sl_tensor *c = call->out[0];
    c->rank = 0;
    for (int input = A; input <= B; input++) {
        sl_tensor axes = *call->in[input];
        axes.rank = SL_MAX(axes.rank - 2, 0);
        if (sl_broadcast_shape(call, c, &axes) != SL_OK)
            return sl_context(call->st, "the axes before the matrices");
    }
    if (a->rank > 1) c->shape[c->rank++] = rows_of(a);
    if (b->rank > 1) c->shape[c->rank++] = columns_of(b);
    if (!call->symbols)
        call->scratch_bytes =
            (size_t)sl_dim_add(NULL, sl_dim_mul(NULL, (sl_dim)block_bytes(call), call->threads),
                               call->state ? 0 : (sl_dim)packed_bytes(b));
    return SL_OK;
}

static int map_axis(const sl_call *call, int input, int axis) {
    const sl_tensor *zero = call->in[A_ZERO];
    const bool alike = !zero || sl_dim_product(call->symbols, zero->shape, zero->rank) == 1;
    return input == A && axis < call->in[A]->rank - 1 && call->in[B]->rank <= 2 && alike
               ? axis
               : SL_AXIS_MIXED;
}

static int zero_of(const sl_tensor *zero, int64_t line) {
    return zero ? (int)sl_tensor_integer(zero, line % sl_tensor_count(zero)) : 0;
}

/* Flipping the top bit makes an int8 a uint8 that is 128 larger. */
static int flip_of(const sl_tensor *t) { return t->dtype == SL_I8 ? 128 : 0; }

static void pack(const sl_call *call, int64_t matrix, int16_t *to) {
    const sl_integer_kernels *kernels = sl_variant_best(sl_integer_variants);
    const sl_tensor *b = call->in[B];
    const int64_t depth = depth_of(b), columns = columns_of(b), width = kernels->panel_width;
    const uint8_t *from = (const uint8_t *)b->data + matrix * depth * columns;
    const int flip = flip_of(b);
    memset(to, 0, packed_bytes(b));
    for (int64_t j = 0; j < columns; j++) {
        const int zero = zero_of(call->in[B_ZERO], matrix * columns + j) + flip;
        int16_t *column = to + (j / width * pairs_of(b) * width + j % width) * 2;
        for (int64_t k = 0; k < depth; k++)
            column[k / 2 * 2 * width + k % 2] = (int16_t)((from[k * columns + j] ^ flip) - zero);
    }
}

static sl_code prepare(sl_call *call) {
    const sl_tensor *b = call->in[B], *zero = call->in[B_ZERO];
    if (!b->data || b->rank != 2 || !sl_tensor_count(b) || (zero && !zero->data)) return SL_OK;
    SL_TRY(check_zero(call, B, columns_of(b)));
    sl_buffer *packed = call->state = sl_buffer_create(packed_bytes(b));
    if (!packed) return sl_no_memory(call->st);
    pack(call, 0, packed->data);
    call->absorbed = 1u << B;
    return SL_OK;
}

static void destroy(void *state) { sl_buffer_release(state); }

static void each_weight(const void *state, sl_buffer_visitor *visit, void *context) {
    visit(context, (sl_buffer *)state);
}

/* One product. An item is one panel for one block of rows. */
typedef struct {
    const sl_call *call;
    const sl_integer_kernels *kernels;
    const int16_t *packed;
    int64_t first_row, rows, panels; /* first_row counts through all of A's matrices */
    int32_t *c;
} job;

static void widen_rows(const sl_call *call, int64_t first, int64_t count, int16_t *restrict to) {
    const int64_t depth = depth_of(call->in[B]);
    const uint8_t *restrict from = (const uint8_t *)call->in[A]->data + first * depth;
    const int flip = flip_of(call->in[A]);
    for (int64_t row = first; row < first + count; row++, from += depth, to += depth) {
        const int zero = zero_of(call->in[A_ZERO], row) + flip;
        for (int64_t k = 0; k < depth; k++) to[k] = (int16_t)((from[k] ^ flip) - zero);
        if (depth % 2) to++[depth] = 0;
    }
}

static void multiply_some(void *context, int64_t first, int64_t end, int thread) {
    const job *j = context;
    const int64_t columns = columns_of(j->call->in[B]), width = j->kernels->panel_width;
    int16_t *a = (int16_t *)((char *)j->call->scratch + block_bytes(j->call) * (size_t)thread);
    sl_integer_block block = {a, .pairs = pairs_of(j->call->in[B]), .c_stride = columns};
    for (int64_t item = first; item < end; item++) {
        const int64_t row = item / j->panels * BLOCK_ROWS, column = item % j->panels * width;
        block.rows = SL_MIN(BLOCK_ROWS, j->rows - row);
        if (item == first || column == 0) widen_rows(j->call, j->first_row + row, block.rows, a);
        block.panel = j->packed + column * block.pairs * 2;
        block.c = j->c + row * columns + column;
        block.width = (int)SL_MIN(width, columns - column);
        j->kernels->multiply(&block);
    }
}

/* With one matrix on the right, all of A's are one tall matrix. */
static sl_gemm_batch batch_of(const sl_call *call) {
    const sl_tensor a = batch_axes(call->in[A]), b = batch_axes(call->in[B]);
    sl_gemm_batch batch = {.rank = b.rank ? SL_MAX(a.rank, b.rank) : 0};
    if (!batch.rank) return batch;
    memcpy(batch.shape, call->out[0]->shape, sizeof batch.shape);
    sl_broadcast_strides(&a, batch.rank, batch.a_strides);
    sl_broadcast_strides(&b, batch.rank, batch.b_strides);
    return batch;
}

static sl_code run(sl_call *call) {
    const sl_tensor *a = call->in[A], *b = call->in[B];
    const sl_gemm_batch batch = batch_of(call);
    if (depth_of(b) == 0) {
        memset(call->out[0]->data, 0, (size_t)sl_tensor_bytes(call->out[0]));
        return SL_OK;
    }
    int16_t *packed =
        call->state ? ((sl_buffer *)call->state)->data
                    : (void *)((char *)call->scratch + block_bytes(call) * (size_t)call->threads);
    job j = {call, sl_variant_best(sl_integer_variants), packed, .c = call->out[0]->data};
    j.rows = batch.rank ? rows_of(a) : sl_dim_product(NULL, a->shape, a->rank - 1);
    j.panels = panels_of(b, j.kernels);
    const double item_ns = 0.15 * (double)(SL_MIN(j.rows, BLOCK_ROWS) * depth_of(b));
    for (int64_t i = 0; i < sl_gemm_batch_count(&batch); i++, j.c += j.rows * columns_of(b)) {
        int64_t left, right;
        sl_gemm_batch_offsets(&batch, i, &left, &right);
        if (!call->state) pack(call, right, packed);
        j.first_row = left * j.rows;
        sl_parallel(call->threads, (j.rows + BLOCK_ROWS - 1) / BLOCK_ROWS * j.panels, item_ns,
                    multiply_some, &j);
    }
    return SL_OK;
}

static const sl_port inputs[] = {
    [A] = {"a", SL_BYTE_INTEGERS},
    [B] = {"b", SL_BYTE_INTEGERS},
    [A_ZERO] = {"a_zero_point", SL_BYTE_INTEGERS, SL_PORT_OPTIONAL},
    [B_ZERO] = {"b_zero_point", SL_BYTE_INTEGERS, SL_PORT_OPTIONAL},
    {0},
};

const sl_op sl_op_mat_mul_integer = {
    .name = "mat_mul_integer",
    .summary = "The exact matrix product of 8-bit integers less their zero points, in int32.",
    .onnx = "MatMulInteger",
    .inputs = inputs,
    .outputs = (const sl_port[]){{"y", SL_TYPE(SL_I32)}, {0}},
    .retype = retype,
    .reshape = reshape,
    .map_axis = map_axis,
    .prepare = prepare,
    .destroy = destroy,
    .each_weight = each_weight,
    .run = run,
};
