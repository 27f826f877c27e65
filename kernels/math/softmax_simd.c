#include <assert.h>
#include <float.h>
#include <math.h>

#include "engine/status.h"
#include "kernels/math/softmax.h"
#include "kernels/math/vector_math.h"

enum {
    BUFFER = 2048, /* elements of a group of short rows, which stays in the first cache */
    AHEAD = 1536,  /* elements that are prefetched */
    LINE = 16,     /* elements in a cache line */
    NARROWEST_STREAMED = 512,
    BAND = 256, /* columns that take each pass together */
    LOW = 8,    /* columns no taller than this go a vector at a time, in registers */
};

/* Lane r of the result is the sum, or the maximum, of vector r. Halving all the vectors together
 * takes three instructions each, and none waits for another. */
SL_INLINE vf fold_each(const vf vectors[SL_LANES], bool add) {
    vf v[SL_LANES];
    vi lane;
#pragma GCC unroll 16
    for (int i = 0; i < SL_LANES; i++) v[i] = vectors[i], lane[i] = i;
#pragma GCC unroll 4
    for (int half = SL_LANES / 2; half; half /= 2) {
        vi upper = (lane & half) != 0, low = lane + (upper & (SL_LANES - half));
#pragma GCC unroll 8
        for (int i = 0; i < half; i++) {
            vf a = vf_pick(v[i], v[i + half], low);
            vf b = vf_pick(v[i], v[i + half], low + half);
            v[i] = add ? a + b : vf_max(a, b);
        }
    }
    return v[0];
}

SL_INLINE vf lane_maxima(const float *x, int64_t n) {
    vf even = vf_set(-FLT_MAX), odd = even;
    for (; n >= 2L * SL_LANES; n -= 2L * SL_LANES, x += 2L * SL_LANES) {
        even = vf_max(vf_load(x), even);
        odd = vf_max(vf_load(x + SL_LANES), odd);
    }
    SL_EACH_VECTOR(i, lanes, n, even = vf_max(vf_get(x + i, lanes, -INFINITY), even));
    return vf_max(even, odd);
}

/* For logarithms, the elements that equal the maximum are counted instead of summed. */
SL_INLINE vf unless_peak(vf power, vf shifted, vf *peaks, bool log) {
    if (!log) return power;
    const vi is_peak = shifted == 0;
    *peaks += (vf)(is_peak & (vi)vf_set(1));
    return (vf)(~is_peak & (vi)power);
}

/* The sum of an sl_softmax_piece. */
SL_INLINE vf total(vf sum, vf peaks, bool log) { return log ? (peaks - 1) + sum : sum; }

/* Those of SL_LANES rows. */
SL_INLINE vf totals(const vf sums[SL_LANES], const vf peaks[SL_LANES], bool log) {
    return total(fold_each(sums, true), log ? fold_each(peaks, true) : vf_set(0), log);
}

SL_INLINE vf normaliser(vf sum, bool log) { return log ? vf_log1p(sum) : 1 / sum; }
SL_INLINE vf normalise(vf kept, vf by, bool log) { return log ? kept - by : kept * by; }

SL_INLINE void finish(float *y, const float *kept, int64_t n, vf by, bool log) {
    SL_EACH_VECTOR(i, lanes, n,
                   vf_put(y + i, normalise(vf_get(kept + i, lanes, 0), by, log), lanes));
}

/* To an aligned address, without reading the cache line first or keeping it. */
SL_INLINE void store_past_cache(float *to, vf v) {
#if SL_LANES == 8
    _mm256_stream_ps(to, v);
#elif defined(__AVX512F__)
    _mm512_stream_ps(to, v);
#else
    vf_store(to, v);
#endif
}

/* Three rows in one loop: a later row's maximum, this row's exponentials and an earlier row's
 * division. The exponentials fill the multipliers, and the reading and writing hide behind them. */
typedef struct {
    const float *later, *x, *kept_earlier;
    float *kept, *y_earlier; /* kept may be kept_earlier */
    vf shift, by_earlier;    /* shift is minus this row's maximum */
    vf maxima, sums, peaks;  /* so far: of the later row, and of this one */
} three_rows;

typedef enum { NO_EARLIER_ROW, CACHED, STREAMED } writing;

/* Only whole cache lines are streamed: `count` elements from `first`. */
typedef struct {
    int64_t first, count;
} whole_lines;

/* One vector of each row. The operands stand in the order that lets every load join its arithmetic.
 * A NaN may thus hide the row's maximum, but then the sum is NaN in any case. */
SL_INLINE void advance(three_rows *r, int64_t i, int lanes, whole_lines body, writing how,
                       bool log) {
    if (how == STREAMED) __builtin_prefetch(r->later + i + AHEAD, 0, 2);
    r->maxima = vf_max(r->maxima, vf_get(r->later + i, lanes, -FLT_MAX));
    vf shifted = r->shift + vf_get(r->x + i, lanes, -INFINITY);
    vf power = vf_exp_nonpositive(shifted);
    if (how == CACHED)
        vf_put(r->y_earlier + i,
               normalise(vf_get(r->kept_earlier + i, lanes, 0), r->by_earlier, log), lanes);
    if (how == STREAMED && i < body.count)
        store_past_cache(r->y_earlier + body.first + i,
                         normalise(vf_load(r->kept_earlier + body.first + i), r->by_earlier, log));
    vf_put(r->kept + i, log ? shifted : power, lanes);
    r->sums += unless_peak(power, shifted, &r->peaks, log);
}

SL_INLINE void overlap(three_rows r, int64_t n, vf *out_maxima, vf *out_sums, vf *out_peaks,
                       writing how, bool log) {
    const int64_t head = (int64_t)(-(uintptr_t)r.y_earlier / sizeof(float) % LINE);
    const whole_lines body = {head, (n - head) / LINE * LINE};
    const int64_t tail = head + body.count;
    if (how == STREAMED) {
        finish(r.y_earlier, r.kept_earlier, head, r.by_earlier, log);
        finish(r.y_earlier + tail, r.kept_earlier + tail, n - tail, r.by_earlier, log);
    }
    r.maxima = vf_set(-FLT_MAX);
    r.sums = r.peaks = vf_set(0);
    SL_EACH_VECTOR(i, lanes, n, advance(&r, i, lanes, body, how, log));
    *out_maxima = r.maxima;
    *out_sums = r.sums;
    if (log) *out_peaks = r.peaks;
}

/* The three rows lie a group apart, and a group's maxima and sums are folded together. Short rows
 * wait in a buffer of whole vectors: in y, a row's last vector would overlap the next row, and a
 * load that overlaps a recent store stalls. Long ones wait in `room`, or without that in y. */
typedef struct {
    int64_t n, pitch; /* a row's elements, and the distance between waiting rows */
    vf maxima[SL_LANES], sums[SL_LANES], peaks[SL_LANES];
    float shift[SL_LANES], by[SL_LANES];
} row_group;

/* Does `count` rows from r on. The later row stops at `last`. */
SL_INLINE void overlap_group(row_group *g, three_rows r, int64_t count, int64_t n,
                             const float *last, writing how, bool log) {
    const int64_t pitch = g->pitch;
    for (int64_t slot = 0;;) {
        r.shift = vf_set(g->shift[slot]);
        r.by_earlier = vf_set(g->by[slot]);
        overlap(r, n, &g->maxima[slot], &g->sums[slot], &g->peaks[slot], how, log);
        if (++slot == count) return;
        r.later += r.later < last ? n : 0;
        r.x += n;
        r.y_earlier += n;
        r.kept += pitch;
        r.kept_earlier += pitch;
    }
}

/* Where the compiler can tell which parts of a row's loop run, it keeps their constants and masks
 * in registers from row to row. Short rows would otherwise spend much of their time on those. */
SL_INLINE void overlap_any_group(row_group *g, three_rows r, int64_t count, const float *last,
                                 writing how, bool log) {
    const int64_t n = g->n, whole = n & -SL_LANES, rest = n & (SL_LANES - 1);
    if (how == CACHED && whole == 0 && rest > 0)
        overlap_group(g, r, count, rest, last, how, log);
    else if (how == CACHED && whole >= SL_LANES && rest == 0)
        overlap_group(g, r, count, whole, last, how, log);
    else
        overlap_group(g, r, count, n, last, how, log);
}

SL_INLINE void pipeline(float *y, const float *x, int64_t rows, int64_t n, float *room, writing how,
                        bool log) {
    row_group g = {n, (n + SL_LANES - 1) / SL_LANES * SL_LANES};
    const int64_t group = SL_MIN(SL_MIN(rows, SL_LANES), SL_MAX(BUFFER / g.pitch, 1));
    _Alignas(vf) float buffer[BUFFER];
    if (g.pitch <= BUFFER) room = buffer;
    const float *last = x + (rows - 1) * n;
    for (int64_t r = 0; r < group; r++) g.maxima[r] = lane_maxima(x + r * n, n);
    for (int64_t first = 0; first < rows + group; first += group) {
        const int64_t count = SL_MAX(SL_MIN(group, rows - first), 0);
        float *earlier = y + SL_MAX(first - group, 0) * n, *waiting = room ? room : earlier;
        if (first > 0) vf_store(g.by, normaliser(totals(g.sums, g.peaks, log), log));
        for (int64_t slot = count; slot < group && first - group + slot < rows; slot++)
            finish(earlier + slot * n, waiting + slot * g.pitch, n, vf_set(g.by[slot]), log);
        if (count == 0) return;
        vf_store(g.shift, -fold_each(g.maxima, false));
        three_rows three = {.later = x + SL_MIN(first + group, rows - 1) * n,
                            .x = x + first * n,
                            .kept_earlier = waiting,
                            .kept = room ? room : y + first * n,
                            .y_earlier = earlier};
        if (first == 0)
            overlap_any_group(&g, three, count, last, NO_EARLIER_ROW, log);
        else
            overlap_any_group(&g, three, count, last, how, log);
    }
}

static void along_rows(float *y, const float *x, int64_t rows, int64_t width, bool log) {
    if (log)
        pipeline(y, x, rows, width, NULL, CACHED, true);
    else
        pipeline(y, x, rows, width, NULL, CACHED, false);
}

static void stream_rows(float *y, const float *x, int64_t rows, int64_t width, bool log,
                        float *room) {
    if (width < NARROWEST_STREAMED)
        along_rows(y, x, rows, width, log);
    else if (log)
        pipeline(y, x, rows, width, room, STREAMED, true);
    else
        pipeline(y, x, rows, width, room, STREAMED, false);
    _mm_sfence(); /* no lock or release orders streamed stores */
}

static float largest_of(const float *x, int64_t n) { return vf_largest(lane_maxima(x, n)); }

SL_INLINE float sum_row(const float *x, int64_t n, float largest, const float *next, bool log) {
    vf sums = vf_set(0), peaks = sums;
    SL_EACH_VECTOR(i, lanes, n, {
        __builtin_prefetch(next + i, 0, 2);
        vf shifted = vf_get(x + i, lanes, -INFINITY) - largest;
        sums += unless_peak(vf_exp_nonpositive(shifted), shifted, &peaks, log);
    });
    return totals((const vf[SL_LANES]){sums}, (const vf[SL_LANES]){peaks}, log)[0];
}

static float sum_of(const float *x, int64_t n, float largest, const float *next, bool log) {
    return log ? sum_row(x, n, largest, next, true) : sum_row(x, n, largest, next, false);
}

/* Every step is monotonic: the polynomial has positive coefficients and stays below 2. */
static void apply(float *y, const float *x, int64_t n, sl_softmax_piece row, bool log) {
    const vf by = normaliser(vf_set(row.sum), log);
    SL_EACH_VECTOR(i, lanes, n, {
        vf shifted = vf_get(x + i, lanes, row.largest) - row.largest;
        vf_put(y + i, normalise(log ? shifted : vf_exp_nonpositive(shifted), by, log), lanes);
    });
}

/* Columns side by side, one to a lane: `width` elements at every `stride` before `end`. */
typedef struct {
    int64_t width, stride, end;
    int64_t period; /* if not 0, lanes this far apart belong to one column */
} band;

static void join_lanes(vf vectors[], band b, bool add) {
    float *lanes = (float *)vectors;
    for (int64_t i = b.width - 1; i >= b.period; i--) {
        float *into = &lanes[i - b.period];
        *into = add ? *into + lanes[i] : SL_MAX(*into, lanes[i]);
    }
    for (int64_t i = b.period; i < b.width; i++) lanes[i] = lanes[i - b.period];
}

/* Runs the statement on each vector of a band: number `v` of its row, at element `at`. */
#define EACH_OF_BAND(b, vectors, ...)                                                              \
    for (int64_t row = 0; row < (b).end; row += (b).stride) {                                      \
        const int64_t n = (b).period ? SL_MIN((b).width, (b).end - row) : (b).width;               \
        SL_EACH_VECTOR(i, lanes, n, {                                                              \
            const int64_t at = row + i, v = (vectors) > 1 ? i / SL_LANES : 0;                      \
            __VA_ARGS__;                                                                           \
        });                                                                                        \
    }

SL_INLINE void down_band(float *y, const float *x, band b, int64_t vectors, bool log) {
    vf largest[BAND / SL_LANES], sum[BAND / SL_LANES], lost[BAND / SL_LANES],
        peaks[BAND / SL_LANES];
    for (int64_t v = 0; v < vectors; v++)
        largest[v] = vf_set(-FLT_MAX), sum[v] = lost[v] = peaks[v] = (vf){0};
    EACH_OF_BAND(b, vectors, largest[v] = vf_max(vf_get(x + at, lanes, -INFINITY), largest[v]));
    if (b.period) join_lanes(largest, b, false);
    EACH_OF_BAND(b, vectors, {
        vf shifted = vf_get(x + at, lanes, -INFINITY) - largest[v];
        vf power = vf_exp_nonpositive(shifted);
        vf_put(y + at, log ? shifted : power, lanes);
        /* Kahan's sum, since a single lane adds up the whole column, however tall. */
        vf term = unless_peak(power, shifted, &peaks[v], log) - lost[v], next = sum[v] + term;
        lost[v] = (next - sum[v]) - term;
        sum[v] = next;
    });
    if (b.period) join_lanes(sum, b, true);
    if (b.period && log) join_lanes(peaks, b, true);
    for (int64_t v = 0; v < vectors; v++) sum[v] = normaliser(total(sum[v], peaks[v], log), log);
    EACH_OF_BAND(b, vectors,
                 vf_put(y + at, normalise(vf_get(y + at, lanes, 0), sum[v], log), lanes));
}

static void down_any_band(float *y, const float *x, band b, bool log) {
    const int64_t vectors = (b.width + SL_LANES - 1) / SL_LANES;
    assert(vectors > 0 && b.period >= 0);
    if (log)
        down_band(y, x, b, vectors, true);
    else
        down_band(y, x, b, vectors, false);
}

/* Tall columns go in wide bands, since one vector at a stride of a power of two keeps to a few
 * cache sets. A few columns that are all there is fill the lanes with several of their rows. */
static void down_columns(float *y, const float *x, int64_t columns, int64_t height, int64_t stride,
                         bool log) {
    const int64_t end = height * stride;
    if (columns == stride && stride < SL_LANES && height >= SL_LANES) {
        const int64_t width = stride * (height < BAND ? SL_LANES / stride : SL_LANES);
        down_any_band(y, x, (band){width, width, end, stride}, log);
    } else if (height <= LOW || columns < SL_LANES) {
        SL_EACH_VECTOR(c, lanes, columns,
                       down_band(y + c, x + c, (band){lanes, stride, end}, 1, log));
    } else {
        for (int64_t c = 0; c < columns; c += BAND)
            down_any_band(y + c, x + c, (band){SL_MIN(BAND, columns - c), stride, end}, log);
    }
}

const sl_softmax_kernels SL_SIMD(sl_softmax) = {along_rows, stream_rows, down_columns,
                                                largest_of, sum_of,      apply};
