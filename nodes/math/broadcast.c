#include "nodes/math/broadcast.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>

#include "engine/parallel.h"
#include "kernels/math/convert.h"

enum {
    BLOCK_BYTES = 8192, /* of an operand at its widest, so that all of them stay in L1 */
    LONG_ROW = 256,     /* repays a call of its own; shorter rows are laid end to end */
    AXES = SL_MAX_RANK + 2,
};

/* The output after merging axes, innermost first. Axis 0 is its columns and axis 1 its rows. */
typedef struct {
    const sl_broadcast *job;
    int rank;
    int64_t shape[AXES], strides[SL_BLOCK_OPERANDS][AXES];
    int64_t tile[AXES], tiles[AXES]; /* a block's extent on each axis, and how many cover it */
    size_t sizes[SL_BLOCK_OPERANDS], out_size;
    atomic_bool failed;
} layout;

/* An operand's block, where that has to be built. It serves again if the next starts there too. */
typedef struct {
    alignas(64) char data[BLOCK_BYTES];
    const char *source;
    int64_t count;
} staging;

static void merge_axes(layout *plan) {
    const sl_tensor *out = plan->job->out;
    int64_t strides[SL_BLOCK_OPERANDS][SL_MAX_RANK] = {0};
    for (int k = 0; k < SL_BLOCK_OPERANDS; k++) {
        if (!plan->job->in[k]) continue;
        sl_broadcast_strides(plan->job->in[k], out->rank, strides[k]);
        plan->sizes[k] = sl_dtype_size(plan->job->in[k]->dtype);
    }
    for (int axis = out->rank - 1; axis >= 0; axis--) {
        if (out->shape[axis] == 1) continue;
        int last = plan->rank - 1;
        bool joins = last >= 0;
        for (int k = 0; joins && k < SL_BLOCK_OPERANDS; k++)
            joins = strides[k][axis] == plan->strides[k][last] * plan->shape[last];
        if (joins) {
            plan->shape[last] *= out->shape[axis];
            continue;
        }
        for (int k = 0; k < SL_BLOCK_OPERANDS; k++) plan->strides[k][last + 1] = strides[k][axis];
        plan->shape[plan->rank++] = out->shape[axis];
    }
    while (plan->rank < 2) plan->shape[plan->rank++] = 1;
}

/* Returns the number of blocks. */
static int64_t choose_tiles(layout *plan) {
    size_t widest = sizeof(double);
    for (int k = 0; k < SL_BLOCK_OPERANDS; k++) widest = SL_MAX(widest, plan->sizes[k]);
    int64_t most = BLOCK_BYTES / (int64_t)widest, columns = plan->shape[0], count = 1;
    for (int axis = 2; axis < plan->rank; axis++) plan->tile[axis] = 1;
    plan->tile[0] = SL_MIN(columns, most);
    plan->tile[1] = columns >= LONG_ROW ? 1 : SL_MIN(plan->shape[1], most / columns);
    for (int axis = 0; axis < plan->rank; axis++)
        count *= plan->tiles[axis] = (plan->shape[axis] + plan->tile[axis] - 1) / plan->tile[axis];
    return count;
}

/* Writes each of `count` elements `times` over. A constant size makes it a typed loop. */
static inline __attribute__((always_inline)) void repeat_each(char *restrict to,
                                                              const char *restrict from,
                                                              int64_t count, int64_t times,
                                                              size_t size) {
    for (int64_t i = 0; i < count; i++, from += size)
        for (int64_t t = 0; t < times; t++, to += size) memcpy(to, from, size);
}

static void stretch(char *to, const char *from, int64_t count, int64_t times, size_t size) {
    switch (size) {
    case 1: repeat_each(to, from, count, times, 1); break;
    case 4: repeat_each(to, from, count, times, 4); break;
    case 8: repeat_each(to, from, count, times, 8); break;
    default: repeat_each(to, from, count, times, size); break;
    }
}

/* Fills `total` bytes with copies of their first `bytes`, doubling each time. */
static void cycle(char *data, size_t bytes, size_t total) {
    for (; bytes < total; bytes *= 2) memcpy(data + bytes, data, SL_MIN(bytes, total - bytes));
}

/* A dense block of rows x columns from operand k, whose part of it starts at `source`. */
static const void *stage(const layout *plan, int k, staging *room, const char *source, int64_t rows,
                         int64_t columns) {
    sl_dtype stored = plan->job->in[k]->dtype, type = plan->job->type ? plan->job->type : stored;
    bool down = plan->strides[k][1] != 0, across = plan->strides[k][0] != 0;
    int64_t count = rows * columns, own = (down ? rows : 1) * (across ? columns : 1);
    if (own == count && type == stored) return source;
    if (room->source == source && room->count >= count) return room->data;
    room->source = source;
    room->count = count;

    size_t size = sl_dtype_size(type);
    if (down && own < count) {
        alignas(64) char converted[BLOCK_BYTES];
        sl_convert_array(type, converted, stored, source, own);
        stretch(room->data, converted, own, count / own, size);
    } else {
        sl_convert_array(type, room->data, stored, source, own);
        cycle(room->data, (size_t)own * size, (size_t)count * size);
    }
    return room->data;
}

static bool run_block(const layout *plan, sl_block *block, const int64_t at[], staging rooms[]) {
    const sl_broadcast *job = plan->job;
    int64_t columns = SL_MIN(plan->tile[0], plan->shape[0] - at[0]);
    int64_t rows = SL_MIN(plan->tile[1], plan->shape[1] - at[1]);
    block->count = rows * columns;
    block->scalar = SL_NO_SCALAR;
    for (int k = 0; k < SL_BLOCK_OPERANDS; k++) {
        if (!job->in[k]) continue;
        const int64_t *strides = plan->strides[k];
        const char *source = job->in[k]->data;
        for (int a = 0; a < plan->rank; a++)
            source += (size_t)(at[a] * strides[a]) * plan->sizes[k];
        bool scalar =
            job->takes_scalar && !block->scalar && !strides[0] && (rows == 1 || !strides[1]);
        if (scalar) block->scalar = k == 0 ? SL_SCALAR_A : SL_SCALAR_B;
        block->in[k] = stage(plan, k, &rooms[k], source, scalar ? 1 : rows, scalar ? 1 : columns);
    }

    int64_t offset = 0;
    for (int a = plan->rank - 1; a >= 0; a--) offset = offset * plan->shape[a] + at[a];
    char *out = (char *)job->out->data + (size_t)offset * plan->out_size;
    sl_dtype stored = job->out->dtype;
    bool direct = !job->type || job->type == stored || stored == SL_BOOL;
    block->out = direct ? out : rooms[SL_BLOCK_OPERANDS].data;
    if (!job->kernel(block)) return false;
    if (!direct) sl_convert_array(stored, out, job->type, block->out, block->count);
    return true;
}

static void run_blocks(void *context, int64_t first, int64_t end, int thread) {
    (void)thread;
    layout *plan = context;
    staging rooms[SL_BLOCK_OPERANDS + 1];
    for (int k = 0; k < SL_BLOCK_OPERANDS; k++) rooms[k].source = NULL, rooms[k].count = 0;
    sl_block block = plan->job->block;
    block.element_size = plan->out_size;

    int64_t at[AXES] = {0}, rest = first;
    for (int a = 0; rest && a < plan->rank; rest /= plan->tiles[a++])
        at[a] = rest % plan->tiles[a] * plan->tile[a];
    for (int64_t i = first; i < end; i++) {
        if (!run_block(plan, &block, at, rooms)) atomic_store(&plan->failed, true);
        for (int a = 0; a < plan->rank && (at[a] += plan->tile[a]) >= plan->shape[a]; a++)
            at[a] = 0;
    }
}

bool sl_broadcast_run(const sl_broadcast *job, int threads) {
    if (sl_tensor_count(job->out) == 0) return true;
    layout plan = {.job = job, .out_size = sl_dtype_size(job->out->dtype)};
    merge_axes(&plan);
    int64_t blocks = choose_tiles(&plan);
    double block_ns = job->element_ns * (double)(plan.tile[0] * plan.tile[1]);
    sl_parallel(threads, blocks, block_ns, run_blocks, &plan);
    return !atomic_load(&plan.failed);
}
