#include "kernels/select/top_k.h"

#include <string.h>

#include "kernels/select/keys.h"
#include "kernels/select/sort.h"

enum {
    LEAST_BLOCK = 16,
    MOST_BLOCK = 512,
    LEAST_BLOCKED = 512, /* a shorter line is as quickly filtered whole */
    LEAST_SPARSITY = 64, /* and so is one with fewer numbers than this for each that is wanted */
};

/* The parts of the scratch. */
typedef struct {
    sl_ranking blocks, candidates;
    void *sorting;
    float *rescaled;   /* one block */
    int32_t *words;    /* the line's keys, for types other than float32 */
    sl_ranking result; /* for 64-bit types, as is the next */
    int32_t *tied;
    size_t bytes;
} room;

/* Finding the exact threshold costs more than carrying a few entries too many. */
static int64_t most_blocks(int64_t k) { return k + k / 8 + (k > 1); }
static int64_t most_sorted(int64_t k) { return k + k / 16 + 8; }

static void *take(room *r, char *scratch, size_t bytes) {
    void *part = scratch ? scratch + r->bytes : NULL;
    r->bytes += (bytes + 63) / 64 * 64;
    return part;
}

static sl_ranking take_ranking(room *r, char *scratch, int64_t count) {
    size_t bytes = (size_t)(count + SL_RANKING_SLACK) * sizeof(int32_t);
    int32_t *keys = take(r, scratch, bytes);
    return (sl_ranking){keys, take(r, scratch, bytes)};
}

static bool is_wide(sl_dtype dtype) { return dtype == SL_F64 || dtype == SL_I64; }

/* With no scratch, it only counts the bytes. */
static inline void lay_out(room *r, const sl_top_k_plan *plan, char *scratch) {
    const int64_t n = plan->length, block = plan->block;
    r->bytes = 0;
    r->candidates = take_ranking(r, scratch, block ? most_blocks(plan->k) * block : n);
    r->sorting = take(r, scratch, sl_ranking_sort_bytes(most_sorted(plan->k)));
    r->blocks = take_ranking(r, scratch, block ? n / block + 1 : 0);
    r->rescaled = take(r, scratch, MOST_BLOCK * sizeof(float));
    r->words = take(r, scratch, plan->dtype == SL_F32 ? 0 : (size_t)n * sizeof(int32_t));
    r->result = take_ranking(r, scratch, is_wide(plan->dtype) ? plan->k : 0);
    r->tied = take(r, scratch, is_wide(plan->dtype) ? (size_t)n * sizeof(int32_t) : 0);
}

/* The list of blocks shrinks with their size, and the k that are read again grow with it. */
static int64_t block_for(int64_t length, int64_t k) {
    if (length < LEAST_BLOCKED || length / k < LEAST_SPARSITY) return 0;
    int64_t block = LEAST_BLOCK;
    while (block < MOST_BLOCK && block * block <= 3 * (length / k)) block *= 2;
    return block;
}

sl_top_k_plan sl_top_k_plan_for(sl_dtype dtype, bool largest, int64_t length, int64_t k) {
    sl_top_k_plan plan = {
        sl_variant_best(sl_select_variants), dtype, largest, length, k, block_for(length, k)};
    room r;
    lay_out(&r, &plan, NULL);
    plan.scratch_bytes = r.bytes;
    double element_ns = (plan.block ? 0.05 : 0.3) + (dtype == SL_F32  ? 0
                                                     : is_wide(dtype) ? 1
                                                                      : 0.2);
    plan.line_ns = 40 + element_ns * (double)length + (plan.block ? 30 : 6) * (double)k;
    return plan;
}

/* One line of words on its way through the filter. */
typedef struct {
    const sl_top_k_plan *plan;
    const float *words;
    int64_t n, line;
    sl_order order;
} source;

static void collect(const source *s, room *r, int64_t first, int64_t count, int32_t least) {
    const sl_rescale *rescale = &s->plan->rescale;
    const float *words = s->words + first;
    if (rescale->apply) {
        rescale->apply(rescale->context, s->line, r->rescaled, words, count);
        words = r->rescaled;
    }
    s->plan->kernels->collect(&r->candidates, words, count, (int32_t)first, least, s->order);
}

static void collect_all(const source *s, room *r) {
    const sl_rescale *rescale = &s->plan->rescale;
    if (rescale->begin) rescale->begin(rescale->context, s->line, s->words, s->n);
    for (int64_t first = 0; first < s->n; first += MOST_BLOCK)
        collect(s, r, first, SL_MIN(MOST_BLOCK, s->n - first), INT32_MIN);
}

static void collect_best_blocks(const source *s, room *r, int64_t k) {
    const sl_select_kernels *kernels = s->plan->kernels;
    const sl_rescale *rescale = &s->plan->rescale;
    const int64_t block = s->plan->block, count = (s->n - 1) / block + 1;
    float *bests = (float *)r->blocks.keys; /* their keys overwrite them */
    kernels->bests(bests, s->words, s->n, block, s->order);
    if (rescale->begin) rescale->begin(rescale->context, s->line, bests, count);
    if (rescale->apply) rescale->apply(rescale->context, s->line, bests, bests, count);
    r->blocks.count = 0;
    kernels->collect(&r->blocks, bests, count, 0, INT32_MIN, s->order);
    int32_t least = sl_ranking_trim(kernels, &r->blocks, k, most_blocks(k));
    for (int64_t i = 0; i < r->blocks.count; i++) {
        int64_t first = r->blocks.places[i] * block;
        collect(s, r, first, SL_MIN(block, s->n - first), least);
    }
}

static sl_ranking rank(const source *s, room *r, int64_t k) {
    r->candidates.count = 0;
    if (s->plan->block)
        collect_best_blocks(s, r, k);
    else
        collect_all(s, r);
    sl_ranking_trim(s->plan->kernels, &r->candidates, k, k == 1 ? 1 : most_sorted(k));
    sl_ranking_sort(s->plan->kernels, &r->candidates, r->sorting);
    return (sl_ranking){r->candidates.keys, r->candidates.places, k};
}

static void sort_by_half(const sl_top_k_plan *plan, const void *x, room *r,
                         int32_t (*half)(int64_t)) {
    for (int64_t i = 0; i < r->result.count; i++)
        r->result.keys[i] = half(sl_wide_key(plan->dtype, plan->largest, x, r->result.places[i]));
    sl_ranking_sort(plan->kernels, &r->result, r->sorting);
}

/* The high halves of 64-bit keys settle who is in, except among those that tie with the last. */
static sl_ranking settle_low_halves(source *s, room *r, const void *x, sl_ranking high) {
    const sl_top_k_plan *plan = s->plan;
    const int32_t last = high.keys[high.count - 1];
    r->result.count = plan->kernels->count_above(high.keys, high.count, last);
    memcpy(r->result.places, high.places, (size_t)r->result.count * sizeof(int32_t));
    sort_by_half(plan, x, r, sl_low_half);
    sort_by_half(plan, x, r, sl_high_half);

    int64_t tied = 0;
    for (int32_t i = 0; i < s->n; i++) {
        if (r->words[i] != last) continue;
        r->words[tied] = sl_low_half(sl_wide_key(plan->dtype, plan->largest, x, i));
        r->tied[tied++] = i;
    }
    s->n = tied;
    sl_ranking low = rank(s, r, high.count - r->result.count);
    for (int64_t i = 0; i < low.count; i++) {
        r->result.keys[r->result.count] = last;
        r->result.places[r->result.count++] = r->tied[low.places[i]];
    }
    return r->result;
}

sl_ranking sl_top_k(const sl_top_k_plan *plan, const void *x, int64_t n, int64_t line,
                    void *scratch) {
    room r;
    lay_out(&r, plan, scratch);
    source s = {plan, x, n, line, plan->largest ? SL_LARGEST_FLOATS : SL_SMALLEST_FLOATS};
    if (plan->dtype != SL_F32) {
        sl_make_keys(r.words, plan->dtype, plan->largest, x, n);
        s.words = (const float *)r.words;
        s.order = SL_LARGEST_KEYS;
    }
    sl_ranking best = rank(&s, &r, SL_MIN(plan->k, n));
    return is_wide(plan->dtype) ? settle_low_halves(&s, &r, x, best) : best;
}
