#include "kernels/nn/gemm_tuning.h"

#include <string.h>

#include "kernels/nn/gemm_kernels.h"

enum {
    TABLE_BITS = 10,
    TABLE_SIZE = 1 << TABLE_BITS,
    PROBES = 16,
    /* A way's first round pays for compiling, so it takes two to judge it. */
    FEWEST_ROUNDS = 2,
    MOST_ROUNDS = 8,
    PAGE_FLOATS = 1024,
};

static const double budget_ns = 3e6;
/* A sample is as many whole products as take sample_ns, or one cut down to longest_ns. */
static const double sample_ns = 120e3, longest_ns = 500e3;
/* Timings this short are noisy, so the usual way stays unless another is clearly faster. */
static const double clear_gain = 0.9;
/* A batch this long repays compiling for its shape even if the shape never comes again. */
static const double repays_compiling_ns = 20e6;

typedef struct {
    int64_t m, k, n, strides[4];
} exact_shape;

typedef struct {
    _Atomic uint64_t key; /* 0 while the bucket is vacant */
    atomic_bool ready;    /* the rest is written, and never changes again */
    exact_shape shape;    /* of the product that was timed */
    sl_gemm_timings timings;
} bucket;

static bucket table[TABLE_SIZE];
static atomic_bool switched_off;

void sl_gemm_set_tuning(bool on) { atomic_store(&switched_off, !on); }

/* Buckets */

static exact_shape shape_of(const sl_gemm_product *p) {
    return (exact_shape){
        p->m,
        p->k,
        p->n,
        {p->a.row_stride, p->a.column_stride, p->b.row_stride, p->b.column_stride}};
}

/* The exponent of the next power of two, in 6 bits. */
static uint64_t size_class(int64_t size) {
    return size > 1 ? 64 - (uint64_t)__builtin_clzll((uint64_t)size - 1) : 0;
}

static uint64_t layout_class(sl_matrix matrix, int64_t rows, int64_t columns) {
    if (matrix.column_stride == 1) return matrix.row_stride == columns ? 0 : 1;
    if (matrix.row_stride == 1) return matrix.column_stride == rows ? 2 : 3;
    return 4;
}

static uint64_t key_of(const sl_gemm_product *p) {
    const uint64_t fields[] = {
        size_class(sl_gemm_batch_count(&p->batch)),
        size_class(p->m),
        size_class(p->k),
        size_class(p->n),
        layout_class(p->a, p->m, p->k),
        layout_class(p->b, p->k, p->n),
    };
    uint64_t key = (uint64_t)p->threads;
    for (size_t i = 0; i < SL_COUNT_OF(fields); i++) key = key << 6 | fields[i];
    return key;
}

/* NULL if the table has no room. *out_claimed tells the one caller that must fill the bucket. */
static bucket *find_bucket(uint64_t key, bool *out_claimed) {
    const uint64_t home = key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - TABLE_BITS);
    for (uint64_t i = 0; i < PROBES; i++) {
        bucket *b = &table[(home + i) % TABLE_SIZE];
        uint64_t held = atomic_load(&b->key);
        *out_claimed = !held && atomic_compare_exchange_strong(&b->key, &held, key);
        if (*out_claimed || held == key) return b;
    }
    return NULL;
}

/* Timing */

/* The part of a batch that is timed: its inner axes, some steps along `axis`, and no more. */
typedef struct {
    sl_gemm_product product;
    int axis;
} sample;

static sample sample_of(const sl_gemm_product *whole) {
    sample s = {*whole};
    sl_gemm_product *p = &s.product;
    while (sl_gemm_guess_ns(p) > longest_ns * p->threads) {
        int64_t *side = p->m >= p->n ? &p->m : &p->n;
        if (p->k > *side) side = &p->k;
        *side = (*side + 1) / 2;
    }
    int64_t room = (int64_t)(sample_ns * p->threads / sl_gemm_guess_ns(p));
    for (int axis = p->batch.rank - 1; axis >= 0; axis--) {
        if (room >= 1) s.axis = axis;
        p->batch.shape[axis] = SL_MAX(1, SL_MIN(room, whole->batch.shape[axis]));
        room /= whole->batch.shape[axis];
    }
    return s;
}

/* Each trial takes the next part of the batch, so that it finds the caches as cold as the real run
 * does. */
static sl_gemm_product place_sample(const sl_gemm_product *whole, const sample *s, int64_t trial) {
    sl_gemm_product p = s->product;
    if (whole->batch.rank == 0) return p;
    const int64_t *shape = whole->batch.shape, step = p.batch.shape[s->axis];
    const int64_t steps = shape[s->axis] / step;
    const int64_t outer = trial / steps % sl_dim_product(NULL, shape, s->axis);
    const int64_t inner = sl_gemm_batch_count(&p.batch) / step;
    sl_gemm_product at =
        sl_gemm_product_from(*whole, (outer * shape[s->axis] + trial % steps * step) * inner);
    p.a = at.a;
    p.b = at.b;
    p.c = at.c;
    p.epilogue = at.epilogue;
    return p;
}

/* 0 if the way fails. Page faults in a new C are no way's fault, so they are taken first. */
static double time_once(const sl_gemm_way *way, const sl_gemm_product *p) {
    const int64_t rows = sl_gemm_batch_count(&p->batch) * p->m;
    const int64_t step = SL_MAX(1, PAGE_FLOATS / p->c_stride);
    for (int64_t row = 0; row < rows; row += step)
        for (int64_t column = 0; column < p->n; column += PAGE_FLOATS)
            p->c[row * p->c_stride + column] = 0;
    sl_status st;
    const int64_t start = sl_now_ns();
    return way->run(p, &st) == SL_OK ? (double)(sl_now_ns() - start + 1) : 0;
}

/* The ways take turns, and each keeps its best time, which noise can only have made worse. */
static sl_gemm_timings time_ways(const sl_gemm_product *whole) {
    const sample s = sample_of(whole);
    const sl_gemm_product *p = &s.product;
    sl_gemm_timings t = {.count = sl_gemm_batch_count(&p->batch), .m = p->m, .k = p->k, .n = p->n};
    const int64_t start = sl_now_ns();
    for (int round = 0; round < MOST_ROUNDS; round++) {
        if (round >= FEWEST_ROUNDS && (double)(sl_now_ns() - start) > budget_ns) break;
        for (int w = 0; w < SL_GEMM_WAYS; w++) {
            if (round ? t.ns[w] == 0 : !sl_gemm_ways[w]->accepts(whole)) continue;
            sl_gemm_product part = place_sample(whole, &s, round * SL_GEMM_WAYS + w);
            double ns = time_once(sl_gemm_ways[w], &part);
            t.ns[w] = round ? SL_MIN(t.ns[w], ns) : ns;
        }
    }
    return t;
}

/* Choosing */

static const sl_gemm_way *fastest(const bucket *b, const sl_gemm_product *p) {
    const sl_gemm_way *best = sl_gemm_usual_way(p);
    const exact_shape shape = shape_of(p);
    const double batch_ns = sl_gemm_guess_ns(p) * (double)sl_gemm_batch_count(&p->batch);
    const bool may_compile =
        memcmp(&shape, &b->shape, sizeof shape) == 0 || batch_ns > repays_compiling_ns * p->threads;
    double to_beat = 0;
    for (int w = 0; w < SL_GEMM_WAYS; w++)
        if (sl_gemm_ways[w] == best) to_beat = b->timings.ns[w] * clear_gain;
    for (int w = 0; w < SL_GEMM_WAYS; w++) {
        const sl_gemm_way *way = sl_gemm_ways[w];
        const double ns = b->timings.ns[w];
        if (ns == 0 || ns >= to_beat || (way->compiles && !may_compile) || !way->accepts(p))
            continue;
        best = way;
        to_beat = ns;
    }
    return best;
}

static const char *reason_not_to_time(const sl_gemm_product *p) {
    if (sl_gemm_forced()) return "SLUICE_GEMM is set";
    if (atomic_load(&switched_off)) return "tuning is off";
    if (sl_gemm_is_small(p) || sl_gemm_batch_count(&p->batch) == 0)
        return "the matrices are too small to repay a call into oneDNN";
    if (sl_matrix_is_dense(p->a, p->k) && sl_matrix_is_dense(p->b, p->n))
        return "nothing is transposed";
    return NULL;
}

/* The product's bucket with its timings, or NULL and a reason. */
static const bucket *timed_bucket(const sl_gemm_product *p, const char **out_reason) {
    *out_reason = reason_not_to_time(p);
    if (*out_reason) return NULL;
    bool claimed;
    bucket *b = find_bucket(key_of(p), &claimed);
    if (b && claimed) {
        b->shape = shape_of(p);
        b->timings = time_ways(p);
        atomic_store(&b->ready, true);
    }
    if (b && atomic_load(&b->ready)) return b;
    *out_reason = b ? "another thread is timing it" : "the table of timings is full";
    return NULL;
}

const sl_gemm_way *sl_gemm_choose_way(const sl_gemm_product *p, sl_gemm_timings *out_timings) {
    const char *reason;
    const bucket *b = timed_bucket(p, &reason);
    if (out_timings) *out_timings = b ? b->timings : (sl_gemm_timings){.untimed = reason};
    if (b) return fastest(b, p);
    bool repeatable = atomic_load(&switched_off) && sl_gemm_best_backend() == &sl_gemm_backend_own;
    return repeatable ? &sl_gemm_way_own : sl_gemm_usual_way(p);
}
