/* Adds looked-up rows and dense terms from the left, straight from the tables, and may normalise
 * each row while it is still in the cache. */
#include "nodes/nn/lookup_sum.h"

#include <assert.h>
#include <string.h>

#include "engine/parallel.h"
#include "kernels/math/elementwise.h"
#include "kernels/math/norm.h"
#include "nodes/nn/ops.h"
#include "nodes/tensor/gather.h"

enum { MOST_TERMS = SL_LOOKUP_SUM_MOST_TERMS, MOST_ROWS = 64 };

typedef struct {
    const sl_term *what;
    const sl_tensor *numbers, *ids; /* a table and its ids, or a dense term and NULL */
    int64_t strides[SL_MAX_RANK];   /* in the ids or the dense term, for the output's axes */
} term;

typedef struct {
    term terms[MOST_TERMS];
    int count;
    unsigned singles; /* the dense terms that have one number for a row */
    int rank;         /* of the grid of rows, without axes of one entry */
    int64_t shape[SL_MAX_RANK];
    float *y;
    const float *zeros;
    sl_norm norm; /* without a gain, it gives the width alone */
} job;

static int list_terms(const sl_call *call, term terms[]) {
    int count, input = SL_LOOKUP_SUM_FIRST;
    const sl_term *what = sl_lookup_sum_terms(call->attr, &count);
    for (int t = 0; t < count; t++) {
        terms[t].what = &what[t];
        terms[t].numbers = call->in[input++];
        terms[t].ids = what[t].kind == SL_TERM_DENSE ? NULL : call->in[input++];
    }
    return count;
}

/* The shape that the term would have as a tensor, with strides that count ids for a look-up. */
static sl_tensor spelt_out(const term *t) {
    if (!t->ids) return *t->numbers;
    sl_tensor rows = *t->ids;
    assert(rows.rank < SL_MAX_RANK);
    rows.shape[rows.rank++] = t->numbers->shape[1];
    return rows;
}

static sl_code lookup_sum_reshape(sl_call *call) {
    term terms[MOST_TERMS];
    sl_tensor *y = call->out[0];
    y->rank = 0;
    for (int t = 0, count = list_terms(call, terms); t < count; t++) {
        sl_tensor shape = spelt_out(&terms[t]);
        SL_TRY(sl_broadcast_shape(call, y, &shape));
        if (terms[t].what->kind == SL_TERM_PADDED_IDS)
            call->scratch_bytes = (size_t)terms[t].numbers->shape[1] * sizeof(float);
    }
    return SL_OK;
}

static int lookup_sum_map_axis(const sl_call *call, int input, int axis) {
    const int last = call->out[0]->rank - 1;
    int mapped = sl_broadcast_axis(call, input, axis), count, at = SL_LOOKUP_SUM_FIRST;
    const sl_term *what = sl_lookup_sum_terms(call->attr, &count);
    for (int t = 0; t < count; t++, at++) {
        if (what[t].kind == SL_TERM_DENSE) continue;
        if (input == at && axis == 0) return SL_AXIS_MIXED;
        if (input == ++at) mapped--;
    }
    return mapped == last && call->in[SL_LOOKUP_SUM_GAIN] ? SL_AXIS_MIXED : mapped;
}

static int64_t id_at(const sl_tensor *ids, int64_t at) {
    return ids->dtype == SL_I64 ? ((const int64_t *)ids->data)[at]
                                : ((const int32_t *)ids->data)[at];
}

static bool is_padding(const term *t, int64_t id) {
    return t->what->kind == SL_TERM_PADDED_IDS && id == t->what->padding;
}

/* In the words of the look-up that the term stands for. */
static sl_code refuse_id(const sl_call *call, const term *t, int64_t id, int64_t size) {
    sl_refuse_index(call->st, t->what->kind != SL_TERM_GATHER, id, 0, size);
    return sl_context(call->st, "node '%.*s'", (int)t->what->name_bytes,
                      call->attr[SL_LOOKUP_SUM_NAMES].text + t->what->name_at);
}

static sl_code check_ids(const sl_call *call, const term *t) {
    const int64_t size = t->numbers->shape[0], low = t->what->kind == SL_TERM_GATHER ? -size : 0;
    for (int64_t at = 0, count = sl_tensor_count(t->ids); at < count; at++) {
        int64_t id = id_at(t->ids, at);
        if ((id < low || id >= size) && !is_padding(t, id)) return refuse_id(call, t, id, size);
    }
    return SL_OK;
}

/* Points at the term's part of `count` rows, from `at` on along the grid's last axis. */
static void find_rows(const job *work, const term *t, const int64_t at[], int64_t count,
                      const float *rows[]) {
    const float *numbers = t->numbers->data;
    int64_t offset = 0, step = t->strides[work->rank - 1];
    for (int a = 0; a < work->rank; a++) offset += at[a] * t->strides[a];
    for (int64_t r = 0; r < count; r++, offset += step, rows += work->count) {
        if (!t->ids) {
            *rows = numbers + offset;
            continue;
        }
        int64_t id = id_at(t->ids, offset), entry = id < 0 ? id + t->numbers->shape[0] : id;
        *rows = is_padding(t, id) ? work->zeros : numbers + entry * work->norm.width;
    }
}

static void sum_rows(void *context, int64_t first, int64_t end, int thread) {
    (void)thread;
    const job *work = context;
    const sl_elementwise_kernels *adder = sl_variant_best(sl_elementwise_variants);
    const sl_norm_kernels *normaliser = sl_variant_best(sl_norm_variants);
    const int64_t width = work->norm.width, most = SL_MIN(MOST_ROWS, sl_norm_cached_rows(width));
    const int inner = work->rank - 1;
    int64_t at[SL_MAX_RANK] = {0}, rest = first;
    for (int a = inner; a >= 0; rest /= work->shape[a--]) at[a] = rest % work->shape[a];
    for (int64_t row = first, count; row < end; row += count) {
        const float *rows[MOST_ROWS * MOST_TERMS];
        count = SL_MIN(SL_MIN(most, end - row), work->shape[inner] - at[inner]);
        for (int t = 0; t < work->count; t++) find_rows(work, &work->terms[t], at, count, rows + t);
        float *y = work->y + row * width;
        adder->sum_rows(y, &(sl_addends){rows, work->count, work->singles}, count, width);
        if (work->norm.gain) normaliser->layer_norm(y, y, count, &work->norm);
        at[inner] += count;
        for (int a = inner; a > 0 && at[a] == work->shape[a]; at[--a]++) at[a] = 0;
    }
}

static void lay_out_rows(job *work, const sl_tensor *y) {
    for (int t = 0; t < work->count; t++) {
        term *one = &work->terms[t];
        sl_tensor shape = spelt_out(one);
        sl_broadcast_strides(&shape, y->rank, one->strides);
        if (!one->ids && !one->strides[y->rank - 1]) work->singles |= 1u << t;
    }
    for (int a = 0; a + 1 < y->rank; a++) {
        if (y->shape[a] == 1) continue;
        for (int t = 0; t < work->count; t++)
            work->terms[t].strides[work->rank] = work->terms[t].strides[a];
        work->shape[work->rank++] = y->shape[a];
    }
    if (work->rank == 0) work->shape[work->rank++] = 1;
}

static sl_code lookup_sum_run(sl_call *call) {
    const sl_tensor *y = call->out[0];
    const sl_tensor *gain = call->in[SL_LOOKUP_SUM_GAIN], *bias = call->in[SL_LOOKUP_SUM_BIAS];
    const int64_t width = y->shape[y->rank - 1];
    job work = {.y = y->data, .zeros = call->scratch};
    work.norm = (sl_norm){width, gain ? gain->data : NULL, bias ? bias->data : NULL,
                          (float)call->attr[SL_LOOKUP_SUM_EPSILON].real};
    work.count = list_terms(call, work.terms);
    for (int t = 0; t < work.count; t++)
        if (work.terms[t].ids) SL_TRY(check_ids(call, &work.terms[t]));
    if (call->scratch_bytes) memset(call->scratch, 0, call->scratch_bytes);
    lay_out_rows(&work, y);
    double row_ns =
        work.count * (1 + SL_STREAM_NS * (double)width) + (gain ? sl_norm_row_ns(width) : 0);
    sl_parallel(call->threads, sl_tensor_count(y) / width, row_ns, sum_rows, &work);
    return SL_OK;
}

static const sl_port inputs[] = {
    {"gain", SL_TYPE(SL_F32), SL_PORT_OPTIONAL},
    {"bias", SL_TYPE(SL_F32), SL_PORT_OPTIONAL},
    {"terms", SL_TYPE(SL_F32) | SL_INDICES, SL_PORT_MANY},
    {0},
};

static const sl_attribute attributes[] = {
    {"terms", SL_ATTR_INTEGERS, "What each term is.", .required = true},
    {"names", SL_ATTR_TEXT, "The look-ups' own names, end to end.", .required = true},
    {"epsilon", SL_ATTR_REAL, "Added to the variance."},
    {0},
};

const sl_op sl_op_lookup_sum = {
    .name = "lookup_sum",
    .summary = "The sum of looked-up rows and other terms, with an optional layer norm.",
    .inputs = inputs,
    .outputs = (const sl_port[]){{"y", SL_TYPE(SL_F32)}, {0}},
    .attributes = attributes,
    .flags = SL_OP_INTERNAL,
    .reshape = lookup_sum_reshape,
    .map_axis = lookup_sum_map_axis,
    .run = lookup_sum_run,
};
