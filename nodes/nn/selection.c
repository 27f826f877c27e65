#include "nodes/nn/selection.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "engine/parallel.h"
#include "kernels/copy/copy.h"
#include "kernels/select/keys.h"

enum {
    CACHE_LINE = 64,
    TILE_BYTES = 16384, /* of short lines that are loaded together and stay in the first cache */
    MOST_CUTS = 64,
};
static const double least_piece_ns = 5000, merge_ns = 1.5; /* the latter for each piece and place */

const sl_port sl_selection_outputs[] = {
    {"values", 0, SL_PORT_T},
    {"indices", SL_TYPE(SL_I64)},
    {0},
};

sl_code sl_selection_shape(sl_call *call, int64_t axis) {
    const sl_tensor *x = call->in[SL_SELECTION_X], *given = call->in[SL_SELECTION_K];
    sl_symbols *symbols = call->symbols;
    int at;
    SL_TRY(sl_call_axis(call, axis, x->rank, &at));
    if (sl_tensor_count(given) != 1)
        return sl_fail(call->st, SL_INVALID_INPUT, "'k' has shape %s; expected one number",
                       sl_shape_text(symbols, given).text);
    sl_dim k = sl_tensor_integer(given, 0), length = x->shape[at];
    bool known = sl_dim_known(symbols, length);
    if (sl_dim_known(symbols, k) && (k < 0 || (known && k > length)))
        return sl_fail(call->st, SL_INVALID_INPUT,
                       "k is %" PRId64 "; expected 0 to %s, the size of axis %d", k,
                       sl_dim_text(symbols, length).text, at);
    if (known && length > SL_TOP_K_LONGEST)
        return sl_fail(call->st, SL_TOO_LARGE, "axis %d has size %" PRId64 "; the limit is %d", at,
                       length, SL_TOP_K_LONGEST);
    for (int i = 0; i < 2; i++) {
        call->out[i]->rank = x->rank;
        memcpy(call->out[i]->shape, x->shape, sizeof x->shape);
        call->out[i]->shape[at] = k;
    }
    return SL_OK;
}

/* A winner within its piece. */
typedef struct {
    int64_t key, place;
} finalist;

static size_t whole_cache_lines(int64_t bytes) {
    return (size_t)(bytes + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
}

static int64_t element_bytes(const sl_selection *s) { return (int64_t)sl_dtype_size(s->x->dtype); }

/* Strips of lines. Those along the last axis count as neighbours too. */
static sl_lines side_by_side(const sl_selection *s) {
    return s->lines.inner > 1 ? s->lines : (sl_lines){1, 1, s->lines.outer};
}

static int64_t strip_count(const sl_selection *s) {
    return sl_strip_count(side_by_side(s), SL_MAX(s->tile, 1));
}

/* Elements from one loaded line to the next. The gap keeps columns out of each other's cache sets.
 */
static int64_t tile_pitch(const sl_selection *s) {
    return s->plan.length + (s->load ? 0 : CACHE_LINE / element_bytes(s));
}

static size_t slot_bytes(const sl_selection *s) {
    return s->plan.scratch_bytes + whole_cache_lines(s->tile * tile_pitch(s) * element_bytes(s));
}

static size_t finalist_bytes(const sl_selection *s) {
    int64_t count = s->cuts > 1 ? s->lines.outer * s->lines.inner * s->cuts * (s->plan.k + 1) : 0;
    return whole_cache_lines(count * (int64_t)sizeof(finalist));
}

static void size_scratch(sl_selection *s, const sl_call *call) {
    int64_t slots = SL_MIN(call->threads, strip_count(s) * s->cuts);
    s->scratch_bytes = finalist_bytes(s) + (size_t)slots * slot_bytes(s);
}

static double strip_ns(const sl_selection *s) {
    return (s->plan.line_ns + s->more_ns * (double)s->plan.length) * (double)SL_MAX(s->tile, 1);
}

static sl_top_k_plan plan_for_cuts(const sl_selection *s, int64_t cuts) {
    int64_t piece = (s->lines.length - 1) / cuts + 1;
    return sl_top_k_plan_for(s->x->dtype, s->plan.largest, piece, SL_MIN(s->k, piece));
}

/* Takes the number of pieces with which the team should finish first. */
static void cut(sl_selection *s, int threads) {
    const int64_t strips = strip_count(s);
    if (threads == 1 || strips >= 4L * threads) return;
    double best_ns = ceil((double)strips / threads) * strip_ns(s);
    sl_selection trial = *s;
    for (trial.cuts = 2; trial.cuts <= SL_MIN(threads, MOST_CUTS); trial.cuts++) {
        trial.plan = plan_for_cuts(s, trial.cuts);
        if (strip_ns(&trial) < least_piece_ns) break;
        if ((trial.cuts - 1) * trial.plan.length >= s->lines.length) break;
        double ns = ceil((double)(strips * trial.cuts) / threads) * strip_ns(&trial) +
                    ceil((double)(s->lines.outer * s->lines.inner) / threads) * merge_ns *
                        (double)(s->k * trial.cuts);
        if (ns >= 0.9 * best_ns) continue;
        best_ns = ns;
        *s = trial;
    }
}

sl_selection sl_selection_of(const sl_call *call, int64_t axis, bool largest, bool may_cut) {
    const sl_tensor *x = call->in[SL_SELECTION_X];
    sl_selection s = {x,
                      call->out[0],
                      call->out[1],
                      sl_lines_along(x, axis),
                      sl_tensor_integer(call->in[SL_SELECTION_K], 0),
                      .cuts = 1};
    s.plan = sl_top_k_plan_for(x->dtype, largest, s.lines.length, s.k);
    if (s.lines.inner > 1) {
        s.tile = SL_MIN(s.lines.inner, CACHE_LINE / element_bytes(&s));
        s.more_ns = 0.2;
    }
    if (may_cut) cut(&s, call->threads);
    size_scratch(&s, call);
    return s;
}

void sl_selection_load_with(sl_selection *s, const sl_call *call,
                            void (*load)(void *, void *, int64_t, int64_t), void *context) {
    s->load = load;
    s->context = context;
    s->tile = SL_MIN(s->lines.outer, TILE_BYTES / (s->lines.length * element_bytes(s)) + 1);
    size_scratch(s, call);
}

typedef struct {
    const sl_selection *s;
    finalist *finalists; /* for each line and piece: plan.k, ended by a negative place */
    char *slots;
    size_t slot_bytes;
    bool slot_per_item; /* where there are fewer of those than threads */
    int64_t bytes;      /* of an element */
} job;

static inline void copy_element(void *to, const void *from, int64_t bytes) {
    switch (bytes) {
    case 1: memcpy(to, from, 1); break;
    case 2: memcpy(to, from, 2); break;
    case 4: memcpy(to, from, 4); break;
    default: memcpy(to, from, 8);
    }
}

/* Where a line starts, in a tensor with `length` elements in each. */
static int64_t line_start(const sl_selection *s, int64_t line, int64_t length) {
    const int64_t inner = s->lines.inner;
    return inner == 1 ? line * length : line / inner * length * inner + line % inner;
}

static void rescale_values(const sl_selection *s, int64_t line) {
    const sl_rescale *rescale = &s->plan.rescale;
    if (!rescale->apply) return;
    float *values = (float *)s->values->data + line * s->k;
    rescale->apply(rescale->context, line, values, values, s->k);
}

static void write_line(const job *work, int64_t line, const char *x, sl_ranking best) {
    const sl_selection *s = work->s;
    const int64_t start = line_start(s, line, s->k), step = s->lines.inner, bytes = work->bytes;
    char *values = (char *)s->values->data + start * bytes;
    int64_t *indices = (int64_t *)s->indices->data + start;
    for (int64_t i = 0; i < best.count; i++) {
        copy_element(values + i * step * bytes, x + best.places[i] * bytes, bytes);
        indices[i * step] = best.places[i];
    }
    rescale_values(s, line);
}

static void note_finalists(const job *work, int64_t line, int64_t piece, const char *x,
                           sl_ranking best) {
    const sl_top_k_plan *plan = &work->s->plan;
    finalist *to = work->finalists + (line * work->s->cuts + piece) * (plan->k + 1);
    for (int64_t i = 0; i < best.count; i++) {
        int64_t key = work->bytes == 8 ? sl_wide_key(plan->dtype, plan->largest, x, best.places[i])
                                       : best.keys[i];
        to[i] = (finalist){key, piece * plan->length + best.places[i]};
    }
    to[best.count] = (finalist){0, -1};
}

/* Returns the strip's first line, dense. The others follow at tile_pitch. */
static const char *load_strip(const job *work, sl_strip strip, int64_t first, int64_t n,
                              void *tile) {
    const sl_selection *s = work->s;
    int64_t at = line_start(s, strip.first, s->lines.length) + first * s->lines.inner;
    const char *x = (const char *)s->x->data + at * work->bytes;
    if (!s->tile) return x;
    if (s->load)
        s->load(s->context, tile, strip.first, strip.count);
    else
        sl_copy_run(&(sl_copy){tile,
                               x,
                               (size_t)work->bytes,
                               2,
                               {{strip.count, tile_pitch(s), 1}, {n, 1, s->lines.inner}}},
                    1);
    return tile;
}

/* With a length of 1, a strip's first element is the number of its first line. */
static sl_strip strip_of_lines(const sl_selection *s, int64_t index) {
    if (!s->tile) return (sl_strip){index, 1};
    sl_lines lines = side_by_side(s);
    lines.length = 1;
    return sl_strip_at(lines, s->tile, index);
}

static void rank_strips(void *context, int64_t first, int64_t end, int thread) {
    const job *work = context;
    const sl_selection *s = work->s;
    char *slot = work->slots + (size_t)(work->slot_per_item ? first : thread) * work->slot_bytes;
    const int64_t pitch = tile_pitch(s) * work->bytes;
    for (int64_t item = first; item < end; item++) {
        sl_strip strip = strip_of_lines(s, item / s->cuts);
        int64_t piece = item % s->cuts, start = piece * s->plan.length;
        int64_t n = SL_MIN(s->plan.length, s->lines.length - start);
        const char *x = load_strip(work, strip, start, n, slot + s->plan.scratch_bytes);
        for (int64_t i = 0; i < strip.count; i++) {
            sl_ranking best = sl_top_k(&s->plan, x + i * pitch, n, strip.first + i, slot);
            if (s->cuts == 1)
                write_line(work, strip.first + i, x + i * pitch, best);
            else
                note_finalists(work, strip.first + i, piece, x + i * pitch, best);
        }
    }
}

/* Takes the best of the pieces' next finalists. Of equals, the earlier piece has the lower index.
 */
static int64_t take_best(const finalist *next[], int64_t cuts) {
    int64_t best = 0;
    for (int64_t i = 1; i < cuts; i++) {
        bool better = (next[best]->place < 0) | (next[i]->key > next[best]->key);
        best = better & (next[i]->place >= 0) ? i : best;
    }
    return next[best]++->place;
}

static void merge_pieces(void *context, int64_t first, int64_t end, int thread) {
    (void)thread;
    const job *work = context;
    const sl_selection *s = work->s;
    const int64_t step = s->lines.inner, bytes = work->bytes;
    for (int64_t line = first; line < end; line++) {
        const finalist *next[MOST_CUTS] = {work->finalists + line * s->cuts * (s->plan.k + 1)};
        for (int64_t i = 1; i < s->cuts; i++) next[i] = next[i - 1] + s->plan.k + 1;
        const char *x = (const char *)s->x->data + line_start(s, line, s->lines.length) * bytes;
        for (int64_t i = 0, at = line_start(s, line, s->k); i < s->k; i++, at += step) {
            int64_t place = take_best(next, s->cuts);
            copy_element((char *)s->values->data + at * bytes, x + place * step * bytes, bytes);
            ((int64_t *)s->indices->data)[at] = place;
        }
        rescale_values(s, line);
    }
}

void sl_selection_run(const sl_selection *s, const sl_call *call) {
    const int64_t items = strip_count(s) * s->cuts;
    job work = {s,
                call->scratch,
                (char *)call->scratch + finalist_bytes(s),
                slot_bytes(s),
                items < call->threads,
                element_bytes(s)};
    sl_parallel(call->threads, items, strip_ns(s), rank_strips, &work);
    if (s->cuts > 1)
        sl_parallel(call->threads, s->lines.outer * s->lines.inner,
                    merge_ns * (double)(s->k * s->cuts), merge_pieces, &work);
}
