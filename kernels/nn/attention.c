#include "kernels/nn/attention.h"

#include <math.h>
#include <string.h>

/* Queries at a time: their scores stay near the L1 cache, and they repay reading K and V. */
enum { QUERIES = 24 };

static int64_t whole_vectors(int64_t count) {
    return sl_dim_mul(NULL, sl_gemm_parts(count, SL_GEMM_OVERREAD), SL_GEMM_OVERREAD);
}

/* Scratch holds K^T, then V, then the scores. */
static int64_t packed_floats(int64_t keys, int64_t depth) {
    return sl_dim_mul(NULL, whole_vectors(keys), whole_vectors(depth));
}

size_t sl_attention_scratch_bytes(int64_t keys, int64_t depth) {
    int64_t floats = sl_dim_add(NULL, sl_dim_mul(NULL, packed_floats(keys, depth), 2),
                                sl_dim_mul(NULL, whole_vectors(keys), QUERIES));
    return (size_t)sl_dim_mul(NULL, floats, sizeof(float));
}

/* The right-hand side of a product: in panels, each of which is row-major, or where it lies. */
typedef struct {
    const float *data;
    int64_t depth, columns;
    int64_t stride; /* 0 for panels */
} operand;

static operand pack(const sl_gemm_kernels *gemm, float *to, sl_matrix from, int64_t depth,
                    int64_t columns) {
    for (int64_t column = 0; column < columns; column += gemm->panel_width) {
        int64_t width = SL_MIN(columns - column, gemm->panel_width);
        gemm->pack(to + column * depth, sl_gemm_parts(width, gemm->lanes) * gemm->lanes,
                   sl_matrix_from(from, 0, column), depth, width);
    }
    return (operand){to, depth, columns, 0};
}

/* `block` has its rows, A and C. */
static void multiply(const sl_gemm_kernels *gemm, sl_gemm_block block, operand b,
                     sl_epilogue epilogue) {
    float *c = block.c;
    block.depth = b.depth;
    for (int64_t column = 0; column < b.columns; column += gemm->panel_width) {
        sl_epilogue own = sl_epilogue_from(epilogue, 0, column);
        block.width = (int)SL_MIN(b.columns - column, gemm->panel_width);
        block.b = b.data + (b.stride ? column : column * b.depth);
        block.b_stride =
            b.stride ? b.stride : sl_gemm_parts(block.width, gemm->lanes) * gemm->lanes;
        block.c = c + column;
        block.epilogue = &own;
        gemm->multiply(&block);
    }
}

static bool is_blind(const sl_attention_head *head, int64_t query) {
    for (int64_t key = 0; key < head->keys; key++)
        if ((head->key_bias ? head->key_bias[key] : 0) +
                (head->bias ? head->bias[query * head->bias_stride + key] : 0) !=
            -INFINITY)
            return false;
    return true;
}

void sl_attention_run(const sl_attention_head *head, void *scratch) {
    const sl_gemm_kernels *gemm = head->gemm;
    const int64_t keys = head->keys, depth = head->depth;
    float *packed_k = scratch, *packed_v = packed_k + packed_floats(keys, depth);
    float *scores = packed_v + packed_floats(keys, depth);
    operand k = pack(gemm, packed_k, (sl_matrix){head->k, 1, head->kv_stride}, depth, keys);
    operand v = {head->v, keys, depth, head->kv_stride};
    if (head->queries > QUERIES || depth % gemm->lanes != 0)
        v = pack(gemm, packed_v, (sl_matrix){head->v, head->kv_stride, 1}, keys, depth);

    for (int64_t first = 0; first < head->queries; first += QUERIES) {
        int64_t rows = SL_MIN(head->queries - first, QUERIES);
        sl_epilogue biases = {.alpha = head->scale,
                              .bias = head->key_bias,
                              .residual = head->bias,
                              .residual_stride = head->bias_stride};
        multiply(gemm,
                 (sl_gemm_block){.rows = rows,
                                 .a = head->q + first * head->q_stride,
                                 .a_stride = head->q_stride,
                                 .c = scores,
                                 .c_stride = keys},
                 k, sl_epilogue_from(biases, first, 0));
        head->softmax->rows(scores, scores, rows, keys, false);
        for (int64_t row = 0; head->zeroing && row < rows; row++)
            if (isnan(scores[row * keys]) &&
                (head->zeroing == SL_ZERO_NAN || is_blind(head, first + row)))
                memset(scores + row * keys, 0, (size_t)keys * sizeof(float));
        multiply(gemm,
                 (sl_gemm_block){.rows = rows,
                                 .a = scores,
                                 .a_stride = keys,
                                 .c = head->out + first * head->out_stride,
                                 .c_stride = head->out_stride},
                 v, (sl_epilogue){.alpha = 1});
    }
}
