#include "nodes/math/tiling.h"

#include <stdlib.h>

#include "engine/op.h"
#include "kernels/copy/copy.h"

/* All in floats. */
enum {
    LINE = 16,
    LONG_RUN = 256,      /* repays its calls; shorter rows are laid end to end */
    SMALL_BOX = 2048,    /* its buffers stay in the first-level cache */
    CROSSED_BOX = 65536, /* with an operand across the output; its buffer stays in the second */
    CROSSED_RUN = 32,    /* neighbours that are read together from such an operand */
};
enum { MOST_REUSES = 8 };

static int64_t pieces(int64_t size, int64_t piece) { return (size + piece - 1) / piece; }

static bool carries_on(const sl_tiling *t, const sl_tiled_axis *inner, const sl_tiled_axis *outer) {
    for (int k = 0; k < t->count; k++)
        if (outer->in[k] != inner->in[k] * inner->size) return false;
    return true;
}

static void merge_axes(sl_tiling *t, const sl_tensor *out, const sl_tensor in[]) {
    int64_t strides[SL_TILED_OPERANDS][SL_MAX_RANK], stride = 1;
    for (int k = 0; k < t->count; k++) sl_broadcast_strides(&in[k], out->rank, strides[k]);
    t->rank = 0;
    for (int a = out->rank - 1; a >= 0; stride *= out->shape[a--]) {
        if (out->shape[a] == 1) continue;
        sl_tiled_axis *axis = &t->axes[t->rank];
        axis->size = out->shape[a];
        axis->out = stride;
        for (int k = 0; k < t->count; k++) axis->in[k] = strides[k][a];
        if (t->rank > 0 && carries_on(t, axis - 1, axis))
            axis[-1].size *= axis->size;
        else
            t->rank++;
    }
    if (t->rank > 0) return;
    t->axes[t->rank++] = (sl_tiled_axis){.size = 1, .out = 1};
    for (int k = 0; k < t->count; k++) t->axes[0].in[k] = 1;
}

/* Of the axes not in `done`, the one along which operand k's elements lie closest; or -1. */
static int closest_axis(const sl_tiling *t, int k, unsigned done) {
    int best = -1;
    for (int a = 0; a < t->rank; a++) {
        if (done >> a & 1 || !t->axes[a].in[k]) continue;
        if (best < 0 || llabs(t->axes[a].in[k]) < llabs(t->axes[best].in[k])) best = a;
    }
    return best;
}

/* Whether the output's order would take operand k's elements a few at a time from far apart. */
static bool lies_across(const sl_tiling *t, int k) {
    unsigned done = 0;
    int64_t covered = 1;
    for (int a = 0; a < t->rank && covered < CROSSED_RUN; a++) {
        if (!t->axes[a].in[k]) continue;
        if (closest_axis(t, k, done) != a) return true;
        done |= 1u << a;
        covered *= t->axes[a].size;
    }
    return false;
}

static int64_t box_floats(const sl_tiling *t) {
    int64_t floats = 1;
    for (int a = 0; a < t->rank; a++) floats *= t->axes[a].extent;
    return floats;
}

/* Widens the box until it holds `length` neighbouring elements of operand k. */
static void cover(sl_tiling *t, int k, int64_t length) {
    unsigned done = 0;
    for (int a; length > 1 && (a = closest_axis(t, k, done)) >= 0; done |= 1u << a) {
        sl_tiled_axis *axis = &t->axes[a];
        axis->extent = SL_MAX(axis->extent, SL_MIN(axis->size, length));
        length = pieces(length, axis->size);
    }
}

/* Widens the box in the output's order, up to `most` elements. */
static void fill(sl_tiling *t, int64_t most) {
    for (int a = 0; a < t->rank; a++) {
        sl_tiled_axis *axis = &t->axes[a];
        int64_t room = most / (box_floats(t) / axis->extent);
        if (room > LINE && room < axis->size) room -= room % LINE;
        axis->extent = SL_MAX(axis->extent, SL_MIN(axis->size, room));
        if (axis->extent < axis->size) return;
    }
}

/* Returns whether any operand lies across the output. */
static bool choose_box(sl_tiling *t, int64_t share) {
    unsigned across = 0;
    for (int k = 0; k < t->count; k++) across |= (unsigned)lies_across(t, k) << k;
    int64_t most = SMALL_BOX;
    if (across) most = SL_MAX(SL_MIN(CROSSED_BOX / __builtin_popcount(across), share), 2 * most);
    /* Operands that cross in different ways each get less, so that the output keeps its share. */
    for (int64_t length = CROSSED_RUN;; length /= 2) {
        for (int a = 0; a < t->rank; a++) t->axes[a].extent = 1;
        for (int k = 0; k < t->count; k++)
            if (across >> k & 1) cover(t, k, length);
        if (box_floats(t) / t->axes[0].extent * SL_MAX(t->axes[0].extent, length) <= most) break;
    }
    fill(t, most);
    return across != 0;
}

static sl_reading choose_reading(const sl_tiling *t, int k) {
    bool dense = true, same = true;
    for (int a = 0; a < t->run_rank; a++) {
        dense &= t->axes[a].in[k] == t->axes[a].out;
        same &= t->axes[a].in[k] == 0;
    }
    return dense ? SL_READ_IN_PLACE : same ? SL_READ_ONE : SL_READ_BUFFERED;
}

static void lay_out_buffer(sl_tiling *t, int k) {
    int64_t floats = 1;
    for (int a = 0; a < t->rank; a++) {
        sl_tiled_axis *axis = &t->axes[a];
        bool repeats = a >= t->run_rank && !axis->in[k];
        axis->step[k] = repeats ? 0 : floats;
        if (!repeats) floats *= axis->extent;
        /* An odd number of lines from run to run spreads a column over all the cache's sets. */
        if (a + 1 >= t->run_rank && floats >= 4L * LINE) floats = (pieces(floats, LINE) | 1) * LINE;
    }
    t->buffer_at[k] = t->buffer_floats;
    t->buffer_floats += pieces(floats, LINE) * LINE;
}

static void choose_readings(sl_tiling *t) {
    const sl_tiled_axis *last = t->axes;
    for (t->run_rank = 1; t->run_rank < t->rank; t->run_rank++, last++)
        if (last->extent < last->size || last->out * last->size >= LONG_RUN) break;
    bool varies = false;
    t->buffer_floats = 0;
    for (int k = 0; k < t->count; k++) {
        t->reading[k] = choose_reading(t, k);
        varies |= t->reading[k] != SL_READ_ONE;
        if (k == t->count - 1 && !varies) t->reading[k] = SL_READ_BUFFERED;
        for (int a = 0; a < t->rank; a++) t->axes[a].step[k] = t->axes[a].in[k];
        if (t->reading[k] == SL_READ_BUFFERED) lay_out_buffer(t, k);
    }
}

/* Along an axis that every buffer is broadcast over, a longer box saves copies and takes no room.
 */
static void reuse_buffers(sl_tiling *t) {
    for (int a = t->run_rank; a < t->rank; a++) {
        sl_tiled_axis *axis = &t->axes[a];
        bool shared = true;
        for (int k = 0; k < t->count; k++)
            shared &= t->reading[k] != SL_READ_BUFFERED || !axis->in[k];
        if (shared) axis->extent = SL_MAX(axis->extent, SL_MIN(axis->size, MOST_REUSES));
    }
}

void sl_tiling_init(sl_tiling *t, const sl_tensor *out, const sl_tensor in[], int count,
                    int threads) {
    t->count = count;
    t->exceeds_caches = sl_tensor_bytes(out) >= SL_COPY_STREAMED_BYTES;
    for (int k = 0; k < count; k++) t->data[k] = in[k].data;
    merge_axes(t, out, in);
    bool crossed = choose_box(t, threads > 1 ? sl_tensor_count(out) / (4L * threads) : INT64_MAX);
    choose_readings(t);
    if (crossed) reuse_buffers(t);
    t->box_floats = box_floats(t);
    t->boxes = 1;
    for (int a = 0; a < t->rank; a++) t->boxes *= pieces(t->axes[a].size, t->axes[a].extent);
}

typedef struct {
    int64_t extents[SL_MAX_RANK]; /* less than the axes' at the far edges */
    bool whole;
    float *y;
    const float *in[SL_TILED_OPERANDS];
} box;

static void locate(const sl_tiling *t, const int64_t at[], float *y, box *b) {
    b->whole = true;
    b->y = y;
    for (int k = 0; k < t->count; k++) b->in[k] = t->data[k];
    for (int a = 0; a < t->rank; a++) {
        const sl_tiled_axis *axis = &t->axes[a];
        b->extents[a] = SL_MIN(axis->extent, axis->size - at[a]);
        b->whole &= b->extents[a] == axis->extent;
        b->y += at[a] * axis->out;
        for (int k = 0; k < t->count; k++) b->in[k] += at[a] * axis->in[k];
    }
}

static void copy_to_buffer(const sl_tiling *t, const box *b, int k, float *to) {
    sl_copy copy = {
        .to = to, .from = b->in[k], .element_bytes = sizeof(float), .cold = t->exceeds_caches};
    for (int a = t->rank - 1; a >= 0; a--)
        if (t->axes[a].step[k])
            copy.axes[copy.rank++] =
                (sl_copy_axis){b->extents[a], t->axes[a].step[k], t->axes[a].in[k]};
    sl_copy_run(&copy, 1);
}

static void move(const sl_tiling *t, box *b, int a, int64_t steps) {
    b->y += steps * t->axes[a].out;
    for (int k = 0; k < t->count; k++) b->in[k] += steps * t->axes[a].step[k];
}

static void run_box(const sl_tiling *t, box *b, sl_run_kernel *kernel, void *context) {
    int64_t n = t->axes[t->run_rank - 1].out * b->extents[t->run_rank - 1];
    int64_t at[SL_MAX_RANK] = {0};
    for (;;) {
        kernel(context, b->y, b->in, n);
        int a = t->run_rank;
        for (; a < t->rank && at[a] + 1 == b->extents[a]; at[a++] = 0) move(t, b, a, -at[a]);
        if (a >= t->rank) return;
        at[a]++;
        move(t, b, a, 1);
    }
}

void sl_tiling_run(const sl_tiling *t, float *y, int64_t first, int64_t end, float *buffer,
                   sl_run_kernel *kernel, void *context) {
    int64_t at[SL_MAX_RANK] = {0}, rest = first;
    for (int a = 0; rest && a < t->rank; a++) {
        int64_t along = pieces(t->axes[a].size, t->axes[a].extent);
        at[a] = rest % along * t->axes[a].extent;
        rest /= along;
    }
    /* Where each buffer's whole box came from: it serves again if the next starts there too. */
    const float *held[SL_TILED_OPERANDS] = {0};
    for (int64_t i = first; i < end; i++) {
        box b;
        locate(t, at, y, &b);
        for (int k = 0; k < t->count; k++) {
            if (t->reading[k] != SL_READ_BUFFERED) continue;
            if (held[k] != b.in[k]) {
                copy_to_buffer(t, &b, k, buffer + t->buffer_at[k]);
                held[k] = b.whole ? b.in[k] : NULL;
            }
            b.in[k] = buffer + t->buffer_at[k];
        }
        run_box(t, &b, kernel, context);
        for (int a = 0; a < t->rank && (at[a] += t->axes[a].extent) >= t->axes[a].size; a++)
            at[a] = 0;
    }
}
