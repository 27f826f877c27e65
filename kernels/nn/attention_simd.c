/* Attention with a query in each lane. The softmax then runs down the lanes and never across them,
 * and K and V are read where they lie, one broadcast at a time. Only Q and the result are
 * transposed. */
#include <float.h>

#include "engine/status.h"
#include "kernels/math/vector_math.h"
#include "kernels/nn/attention.h"
#include "kernels/nn/tiles.h"

enum {
    MOST_VECTORS = SL_LANES / 4, /* of queries in a group */
    MOST_ROWS = SL_ATTENTION_SLACK,
    CHUNK = 32, /* keys whose weights and values stay in the L1 cache while the depth is covered */
};

/* Each row of `columns` and `scores` has a lane for every query of the group. */
typedef struct {
    const sl_attention_head *head;
    int64_t first, count; /* its queries */
    vf *columns;          /* a row for each number of the depth: of Q, and later of the result */
    vf *scores;           /* a row for each key */
} group;

typedef vf tile_sums[MOST_ROWS][MOST_VECTORS];

/* Eight sums keep two FMA units busy. */
SL_INLINE int tile_rows(int vectors) { return vectors == 1 ? MOST_ROWS : MOST_ROWS / 2; }

/* `rows` and `vectors` are constants once their functions are inlined. */
#define EACH_ROW UNROLL for (ptrdiff_t i = 0; i < rows; i++)
#define EACH_VECTOR UNROLL for (ptrdiff_t j = 0; j < vectors; j++)

/* Lanes past the last query repeat it. */
static void into_lanes(vf *to, int vectors, const float *from, int64_t stride, int64_t queries,
                       int64_t length) {
    for (int64_t first = 0; first < queries; first += SL_LANES, to++) {
        SL_EACH_VECTOR(at, lanes, length, {
            vf square[SL_LANES];
            const float *row = from + first * stride + at;
            UNROLL for (int i = 0; i < SL_LANES; i++) {
                square[i] = vf_get(row, lanes, 0);
                row += first + i + 1 < queries ? stride : 0;
            }
            vf_transpose(square);
            UNROLL for (int i = 0; i < SL_LANES; i++) {
                if (i < lanes) to[(at + i) * vectors] = square[i];
            }
        });
    }
}

static void out_of_lanes(const group *g, int vectors, const vf factors[]) {
    const int64_t stride = g->head->out_stride, depth = g->head->depth;
    for (int64_t j = 0; j < vectors; j++) {
        const int64_t queries = g->count - j * SL_LANES;
        float *out = g->head->out + (g->first + j * SL_LANES) * stride;
        SL_EACH_VECTOR(at, lanes, depth, {
            vf square[SL_LANES];
            UNROLL for (int i = 0; i < SL_LANES; i++) square[i] =
                i < lanes ? g->columns[(at + i) * vectors + j] * factors[j] : vf_set(0);
            vf_transpose(square);
            UNROLL for (int i = 0; i < SL_LANES; i++) {
                if (i < queries) vf_put(out + i * stride + at, square[i], lanes);
            }
        });
    }
}

/* Numbers of K or V: `count` lines, `apart` from each other, in each of which they lie `step`
 * apart.
 */
typedef struct {
    const float *data;
    int64_t count, apart, step;
} lines;

/* Adds the first lines, each times the rows of `panel`. Sums past the last line repeat it. */
SL_INLINE void add_products(tile_sums sums, int vectors, lines a, const vf *panel, int64_t length) {
    const int rows = tile_rows(vectors);
    const float *line[MOST_ROWS];
    EACH_ROW line[i] = a.data + SL_MIN(i, a.count - 1) * a.apart;
    for (int64_t k = 0, at = 0; k < length; k++, at += a.step, panel += vectors) {
        EACH_ROW EACH_VECTOR sums[i][j] = vf_fma(vf_set(line[i][at]), panel[j], sums[i][j]);
    }
}

/* Where there is a bias for each query, the scores hold it beforehand. */
SL_INLINE void score(const group *g, int vectors, vf out_largest[]) {
    const sl_attention_head *head = g->head;
    const int rows = tile_rows(vectors);
    const int64_t keys = head->keys, stride = head->kv_stride;
    EACH_VECTOR out_largest[j] = vf_set(-FLT_MAX);
    for (int64_t key = 0; key < keys; key += rows) {
        tile_sums sums;
        EACH_ROW EACH_VECTOR sums[i][j] = vf_set(0);
        add_products(sums, vectors, (lines){head->k + key * stride, keys - key, stride, 1},
                     g->columns, head->depth);
        EACH_ROW {
            const int64_t own = SL_MIN(key + i, keys - 1);
            const vf key_bias = vf_set(head->key_bias ? head->key_bias[own] : 0);
            EACH_VECTOR sums[i][j] = vf_fma(sums[i][j], vf_set(head->scale), key_bias);
            if (head->bias) EACH_VECTOR sums[i][j] += g->scores[own * vectors + j];
            EACH_VECTOR out_largest[j] = vf_max(sums[i][j], out_largest[j]);
        }
        EACH_ROW EACH_VECTOR g->scores[(key + i) * vectors + j] = sums[i][j];
    }
}

/* Adds the values of some keys to the result, with the weights that stand in their scores. */
SL_INLINE void mix(const group *g, int vectors, int64_t first, int64_t count) {
    const sl_attention_head *head = g->head;
    const int rows = tile_rows(vectors);
    const float *v = head->v + first * head->kv_stride;
    for (int64_t at = 0; at < head->depth; at += rows) {
        vf *result = g->columns + at * vectors;
        tile_sums sums;
        EACH_ROW EACH_VECTOR sums[i][j] = first ? result[i * vectors + j] : vf_set(0);
        add_products(sums, vectors, (lines){v + at, head->depth - at, 1, head->kv_stride},
                     g->scores + first * vectors, count);
        EACH_ROW EACH_VECTOR result[i * vectors + j] = sums[i][j];
    }
}

/* `undefined` has a bit for each lane, from query `first` of the group on, whose weights are NaN.
 */
static void mend(const group *g, int64_t first, unsigned undefined) {
    for (int64_t i = 0; i < SL_MIN(g->count - first, SL_LANES); i++)
        if (undefined >> i & 1) sl_attention_mend(g->head, g->first + first + i);
}

/* Weights are divided by their total only in the result, which has fewer numbers. */
SL_INLINE void attend(const group *g, int vectors) {
    const sl_attention_head *head = g->head;
    into_lanes(g->columns, vectors, head->q + g->first * head->q_stride, head->q_stride, g->count,
               head->depth);
    if (head->bias)
        into_lanes(g->scores, vectors, head->bias + g->first * head->bias_stride, head->bias_stride,
                   g->count, head->keys);
    vf largest[MOST_VECTORS], totals[MOST_VECTORS] = {0}, factors[MOST_VECTORS];
    score(g, vectors, largest);
    for (int64_t first = 0; first < head->keys; first += CHUNK) {
        const int64_t count = SL_MIN(head->keys - first, CHUNK);
        vf *row = g->scores + first * vectors;
        for (int64_t key = 0; key < count; key++, row += vectors)
            EACH_VECTOR totals[j] += row[j] = vf_exp_nonpositive(row[j] - largest[j]);
        mix(g, vectors, first, count);
    }
    EACH_VECTOR factors[j] = 1 / totals[j];
    out_of_lanes(g, vectors, factors);
    if (head->zeroing) EACH_VECTOR mend(g, j * SL_LANES, ~vi_bits(totals[j] > 0));
}

static void run(const sl_attention_head *head, void *scratch) {
    group g = {head, .columns = scratch};
    g.scores = g.columns + (head->depth + SL_ATTENTION_SLACK) * MOST_VECTORS;
    for (; g.first < head->queries; g.first += g.count) {
        g.count = SL_MIN(head->queries - g.first, (int64_t)MOST_VECTORS * SL_LANES);
        switch ((g.count + SL_LANES - 1) / SL_LANES) {
        case 1: attend(&g, 1); break;
#if SL_LANES == 16
        case 2: attend(&g, 2); break;
        case 3: attend(&g, 3); break;
#endif
        default: attend(&g, MOST_VECTORS); break;
        }
    }
}

const sl_attention_kernels SL_SIMD(sl_attention) = {run};
