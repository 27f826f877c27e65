/* arg_max and arg_min. Every type is compared through int64 keys, of which the greatest wins. */
#include <string.h>

#include "engine/graph.h"
#include "engine/parallel.h"
#include "kernels/math/convert.h"
#include "kernels/math/reduce.h"
#include "nodes/math/lines.h"
#include "nodes/math/ops.h"

enum { AXIS, KEEPDIMS, SELECT_LAST_INDEX };
enum { BLOCK = 256 };

typedef struct {
    const sl_tensor *x;
    int64_t *y;
    sl_lines lines;
    sl_fold fold; /* SL_FOLD_MAX or SL_FOLD_MIN */
    bool last;
    const sl_reduce_kernels *kernels;
} job;

static sl_code reshape(sl_call *call) {
    const sl_tensor *x = call->in[0];
    sl_tensor *y = call->out[0];
    int along;
    SL_TRY(sl_call_axis(call, call->attr[AXIS].integer, x->rank, &along));
    if (x->shape[along] == 0)
        return sl_fail(call->st, SL_INVALID_INPUT, "axis %d of %s has no element to choose", along,
                       sl_shape_text(call->symbols, x).text);
    y->rank = 0;
    for (int axis = 0; axis < x->rank; axis++)
        if (axis != along || call->attr[KEEPDIMS].integer)
            y->shape[y->rank++] = axis == along ? 1 : x->shape[axis];
    return SL_OK;
}

static int map_axis(const sl_call *call, int input, int axis) {
    const int rank = call->in[input]->rank, along = (int)(call->attr[AXIS].integer + rank) % rank;
    if (axis == along) return SL_AXIS_MIXED;
    return axis - (axis > along && !call->attr[KEEPDIMS].integer);
}

/* NaN wins either way, and both zeros share a key. */
static int64_t real_key(double x, sl_fold fold) {
    int64_t bits;
    memcpy(&bits, &x, sizeof bits);
    const int64_t size = bits & INT64_MAX;
    return isnan(x) ? INT64_MAX : (bits < 0) == (fold == SL_FOLD_MAX) ? -size : size;
}

static void load_keys(const job *work, int64_t at, int64_t n, int64_t keys[BLOCK]) {
    const sl_dtype dtype = work->x->dtype;
    const char *from = (const char *)work->x->data + (size_t)at * sl_dtype_size(dtype);
    if (sl_dtype_in(dtype, SL_FLOATS)) {
        double reals[BLOCK];
        sl_convert_array(SL_F64, reals, dtype, from, n);
        for (int64_t i = 0; i < n; i++) keys[i] = real_key(reals[i], work->fold);
        return;
    }
    sl_convert_array(SL_I64, keys, dtype, from, n);
    for (int64_t i = 0; work->fold == SL_FOLD_MIN && i < n; i++) keys[i] = ~keys[i];
}

typedef struct {
    int64_t key, index;
} leader;

static const leader nobody = {INT64_MIN, 0};

static void challenge(leader *best, int64_t key, int64_t index, bool last) {
    if (key > best->key || (last && key == best->key)) *best = (leader){key, index};
}

/* Where the block of a float32 line starts that holds its winner, found at the speed of memory. */
static int64_t winning_block(const job *work, const float *line) {
    leader best = nobody;
    for (int64_t t = 0; t < work->lines.length; t += BLOCK) {
        double extreme = work->kernels->row(work->fold, sl_fold_start(work->fold), line + t,
                                            SL_MIN(BLOCK, work->lines.length - t));
        challenge(&best, real_key(extreme, work->fold), t, work->last);
    }
    return best.index;
}

static void along_rows(void *context, int64_t first, int64_t end, int thread) {
    (void)thread;
    const job *work = context;
    const int64_t length = work->lines.length;
    const float *floats = work->x->dtype == SL_F32 && length > BLOCK ? work->x->data : NULL;
    for (int64_t row = first; row < end; row++) {
        const int64_t start = floats ? winning_block(work, floats + row * length) : 0;
        leader best = nobody;
        for (int64_t t = start; t < length && (!floats || t == start); t += BLOCK) {
            int64_t keys[BLOCK], n = SL_MIN(BLOCK, length - t);
            load_keys(work, row * length + t, n, keys);
            for (int64_t i = 0; i < n; i++) challenge(&best, keys[i], t + i, work->last);
        }
        work->y[row] = best.index;
    }
}

static void down_columns(void *context, int64_t first, int64_t end, int thread) {
    (void)thread;
    const job *work = context;
    const sl_lines results = {work->lines.outer, 1, work->lines.inner};
    for (int64_t s = first; s < end; s++) {
        const sl_strip strip = sl_strip_at(work->lines, BLOCK, s);
        leader best[BLOCK];
        for (int64_t i = 0; i < strip.count; i++) best[i] = nobody;
        for (int64_t t = 0; t < work->lines.length; t++) {
            int64_t keys[BLOCK];
            load_keys(work, strip.first + t * work->lines.inner, strip.count, keys);
            for (int64_t i = 0; i < strip.count; i++) challenge(&best[i], keys[i], t, work->last);
        }
        int64_t *y = work->y + sl_strip_at(results, BLOCK, s).first;
        for (int64_t i = 0; i < strip.count; i++) y[i] = best[i].index;
    }
}

static sl_code run(sl_call *call) {
    job work = {call->in[0],
                call->out[0]->data,
                sl_lines_along(call->in[0], call->attr[AXIS].integer),
                *(const sl_fold *)call->node->op->detail,
                call->attr[SELECT_LAST_INDEX].integer,
                sl_variant_best(sl_reduce_variants)};
    const sl_lines lines = work.lines;
    sl_parallel(call->threads, sl_strip_count(lines, BLOCK),
                10 + 0.5 * (double)(lines.length * SL_MIN(lines.inner, BLOCK)),
                lines.inner == 1 ? along_rows : down_columns, &work);
    return SL_OK;
}

static const sl_attribute attributes[] = {
    {"axis", SL_ATTR_INTEGER, "The axis to choose along."},
    {"keepdims", SL_ATTR_BOOL, "Keep that axis, with size 1.", {.integer = 1}},
    {"select_last_index", SL_ATTR_BOOL, "Ties go to the higher index, instead of the lower."},
    {0},
};

#define EXTREME(name_, onnx_, which, fold)                                                         \
    const sl_op sl_op_##name_ = {                                                                  \
        .name = #name_,                                                                            \
        .summary = "The index of the " which " number along an axis; NaN wins.",                   \
        .onnx = (onnx_),                                                                           \
        .inputs = (const sl_port[]){{"x", SL_NUMBERS}, {0}},                                       \
        .outputs = (const sl_port[]){{"indices", SL_TYPE(SL_I64)}, {0}},                           \
        .attributes = attributes,                                                                  \
        .detail = &(const sl_fold){fold},                                                          \
        .reshape = reshape,                                                                        \
        .map_axis = map_axis,                                                                      \
        .run = run,                                                                                \
    }

EXTREME(arg_max, "ArgMax", "largest", SL_FOLD_MAX);
EXTREME(arg_min, "ArgMin", "smallest", SL_FOLD_MIN);
