/* In float32, the lines of x that a line of windows sees are first folded into one, in whole
 * vectors, and the windows then slide along that. Other types and places go tap by tap. */
#include "kernels/spatial/pool.h"

#include <math.h>
#include <string.h>

#include "engine/dim.h"
#include "engine/parallel.h"
#include "kernels/math/elementwise.h"

enum { LAST = SL_SLIDING_AXES - 1, FEW_CHANNELS = 16 };

/* A line of outputs along the last axis. */
typedef struct {
    int64_t plane, out[SL_SLIDING_AXES];
    sl_interval taps[SL_SLIDING_AXES];
} line;

static bool folds_lines(const sl_pool *p) { return p->dtype == SL_F32 && p->kind < SL_POOL_PLACE; }
static int64_t line_size(const sl_pool *p) { return p->axes[LAST].in * p->channels; }

size_t sl_pool_scratch_bytes(const sl_pool *p) {
    const int64_t each = 2 * (int64_t)sizeof(float) * p->threads;
    return folds_lines(p) ? (size_t)sl_dim_mul(NULL, line_size(p), each) : 0;
}

static void move_to(const sl_pool *p, line *l, int axis, int64_t out) {
    l->out[axis] = out;
    l->taps[axis] = sl_taps_inside(&p->axes[axis], out);
}

static line line_at(const sl_pool *p, int64_t index) {
    line l = {index / p->axes[1].out / p->axes[0].out};
    move_to(p, &l, 0, index / p->axes[1].out % p->axes[0].out);
    move_to(p, &l, 1, index % p->axes[1].out);
    return l;
}

/* In elements of x. */
static int64_t line_start(const sl_pool *p, const line *l, int64_t deep, int64_t down) {
    const int64_t layer = l->plane * p->axes[0].in + sl_tap_at(&p->axes[0], l->out[0], deep);
    return (layer * p->axes[1].in + sl_tap_at(&p->axes[1], l->out[1], down)) * line_size(p);
}

/* How many taps count towards a mean. Those past the padding, which rounding up adds, do not in
 * PyTorch, where models come from, and do in ONNX's reference. PyTorch has no dilated mean. */
static double counted(const sl_pool *p, const line *l, int a) {
    const sl_sliding_axis *axis = &p->axes[a];
    sl_interval taps = l->taps[a];
    if (p->kind == SL_POOL_PADDED_MEAN && axis->dilation > 1) return (double)axis->taps;
    if (p->kind == SL_POOL_PADDED_MEAN)
        taps = sl_steps_inside(l->out[a] * axis->stride, axis->dilation, axis->taps,
                               axis->before + axis->in + axis->after);
    return (double)(taps.end - taps.first);
}

static double divisor(const sl_pool *p, const line *l) {
    return counted(p, l, 0) * counted(p, l, 1) * counted(p, l, LAST);
}

/* Float32 */

static void fill(float *to, float number, int64_t count) {
    for (int64_t i = 0; i < count; i++) to[i] = number;
}

static float neutral(const sl_pool *p) { return p->kind == SL_POOL_MAX ? -INFINITY : 0; }

static const float *fold_lines(const sl_pool *p, const line *l, sl_binary_kernel *fold,
                               float *room) {
    const float *folded = NULL;
    for (int64_t deep = l->taps[0].first; p->x && deep < l->taps[0].end; deep++) {
        for (int64_t down = l->taps[1].first; down < l->taps[1].end; down++) {
            const float *next = (const float *)p->x + line_start(p, l, deep, down);
            if (folded) fold(room, folded, next, line_size(p), SL_NO_SCALAR);
            folded = folded ? room : next;
        }
    }
    if (!folded) fill(room, neutral(p), line_size(p));
    return folded ? folded : room;
}

static float fold_numbers(const sl_pool *p, const line *l, const float *x) {
    const sl_sliding_axis *axis = &p->axes[LAST];
    float largest = -INFINITY;
    double sum = 0;
    bool unordered = false;
    for (int64_t tap = l->taps[LAST].first; tap < l->taps[LAST].end; tap++) {
        const float number = x[sl_tap_at(axis, l->out[LAST], tap)];
        largest = number > largest ? number : largest;
        unordered |= isnan(number);
        sum += number;
    }
    if (p->kind == SL_POOL_MAX) return unordered ? NAN : largest;
    return (float)(sum / divisor(p, l));
}

/* Folds the window at l's output, and those that start in the next `count` - 1 positions. */
static void fold_channels(const sl_pool *p, const line *l, const float *x, int64_t count,
                          const sl_elementwise_kernels *kernels, float *y) {
    sl_binary_kernel *fold =
        kernels->binary[p->kind == SL_POOL_MAX ? SL_BINARY_MAX : SL_BINARY_ADD];
    const sl_interval taps = l->taps[LAST];
    const int64_t size = count * p->channels;
    if (taps.end <= taps.first) fill(y, neutral(p), size);
    const float *folded = y;
    for (int64_t tap = taps.first; tap < taps.end; tap++) {
        const float *next = x + sl_tap_at(&p->axes[LAST], l->out[LAST], tap) * p->channels;
        if (tap > taps.first) fold(y, folded, next, size, SL_NO_SCALAR);
        folded = tap > taps.first ? y : next;
    }
    if (folded != y) memcpy(y, folded, (size_t)size * sizeof(float));
    if (p->kind == SL_POOL_MAX) return;
    kernels->binary[SL_BINARY_DIV](y, y, &(float){(float)divisor(p, l)}, size, SL_SCALAR_B);
}

/* The outputs that see no padding along the last axis, if they are best folded in one go. With few
 * channels that even repays computing the windows that a stride of 2 skips. */
static sl_interval folded_together(const sl_pool *p) {
    const sl_sliding_axis *axis = &p->axes[LAST];
    if (p->channels == 1 || axis->stride > (p->channels <= FEW_CHANNELS ? 2 : 1))
        return (sl_interval){0, 0};
    return sl_outputs_inside(axis, 0, axis->out);
}

static void fold_outputs(const sl_pool *p, const line *l, const float *x, int64_t count,
                         const sl_elementwise_kernels *kernels, float *y, float *room) {
    if (count == 1 || !room || p->axes[LAST].stride == 1) {
        fold_channels(p, l, x, count, kernels, y);
        return;
    }
    fold_channels(p, l, x, 2 * count - 1, kernels, room);
    for (int64_t at = 0; at < count * p->channels; at += p->channels)
        memcpy(y + at, room + 2 * at, (size_t)p->channels * sizeof(float));
}

static void pool_floats(void *context, int64_t first, int64_t end, int thread) {
    const sl_pool *p = context;
    const sl_elementwise_kernels *kernels = sl_variant_best(sl_elementwise_variants);
    sl_binary_kernel *fold =
        kernels->binary[p->kind == SL_POOL_MAX ? SL_BINARY_MAX : SL_BINARY_ADD];
    float *room = line_size(p) ? (float *)p->scratch + 2 * line_size(p) * thread : NULL;
    const sl_interval together = folded_together(p);
    float *y = (float *)p->y + first * p->axes[LAST].out * p->channels;
    for (int64_t index = first; index < end; index++) {
        line l = line_at(p, index);
        const float *x = room ? fold_lines(p, &l, fold, room) : &(float){0};
        for (int64_t out = 0, count; out < p->axes[LAST].out;
             out += count, y += count * p->channels) {
            count = out == together.first ? SL_MAX(together.end - out, 1) : 1;
            move_to(p, &l, LAST, out);
            if (p->channels == 1)
                *y = fold_numbers(p, &l, x);
            else
                fold_outputs(p, &l, x, count, kernels, y, room ? room + line_size(p) : NULL);
        }
    }
}

/* Any type */

typedef struct {
    double sum, largest;
    int64_t place;
} summary;

static summary summarise(const sl_pool *p, const line *l, int64_t channel) {
    summary s = {0, -INFINITY, -1};
    for (int64_t deep = l->taps[0].first; deep < l->taps[0].end; deep++) {
        for (int64_t down = l->taps[1].first; down < l->taps[1].end; down++) {
            for (int64_t tap = l->taps[LAST].first; tap < l->taps[LAST].end; tap++) {
                const int64_t place = line_start(p, l, deep, down) + channel +
                                      sl_tap_at(&p->axes[LAST], l->out[LAST], tap) * p->channels;
                const double number = sl_load_real(p->dtype, p->x, place);
                s.sum += number;
                if (s.place >= 0 && (number <= s.largest || isnan(s.largest))) continue;
                s.largest = number;
                s.place = place;
            }
        }
    }
    return s;
}

static int64_t reverse(const sl_pool *p, int64_t place) {
    int64_t within = 0, size = 1;
    for (int a = LAST; a >= 0; a--) {
        within = within * p->axes[a].in + place % p->axes[a].in;
        place /= p->axes[a].in;
        size *= p->axes[a].in;
    }
    return place * size + within;
}

static void store(const sl_pool *p, const line *l, summary s, int64_t at) {
    if (p->kind == SL_POOL_REVERSED_PLACE && s.place >= 0) s.place = reverse(p, s.place);
    if (p->kind >= SL_POOL_PLACE)
        ((int64_t *)p->y)[at] = s.place;
    else
        sl_store_real(p->dtype, p->y, at,
                      p->kind == SL_POOL_MAX ? s.largest : s.sum / divisor(p, l));
}

static void pool_any(void *context, int64_t first, int64_t end, int thread) {
    (void)thread;
    const sl_pool *p = context;
    int64_t at = first * p->axes[LAST].out * p->channels;
    for (int64_t index = first; index < end; index++) {
        line l = line_at(p, index);
        for (int64_t out = 0; out < p->axes[LAST].out; out++) {
            move_to(p, &l, LAST, out);
            for (int64_t c = 0; c < p->channels; c++) store(p, &l, summarise(p, &l, c), at++);
        }
    }
}

void sl_pool_run(const sl_pool *p) {
    const bool vectors = folds_lines(p) && p->channels > 1;
    double line_ns = (double)p->axes[LAST].out * (double)p->channels * (vectors ? 0.1 : 1);
    for (int a = 0; a <= LAST; a++) line_ns *= (double)p->axes[a].taps;
    sl_parallel(p->threads, p->planes * p->axes[0].out * p->axes[1].out, line_ns,
                folds_lines(p) ? pool_floats : pool_any, (void *)p);
}
