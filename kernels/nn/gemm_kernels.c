/* The plain reference for the products' inner loops. */
#include "kernels/nn/gemm_kernels.h"

#include <math.h>

enum { PANEL_WIDTH = 16 };

static float activate(sl_activation activation, float x) {
    switch (activation) {
    case SL_ACTIVATION_RELU: return x < 0 ? 0 : x;
    case SL_ACTIVATION_GELU: return x == -INFINITY ? 0 : 0.5f * x * erfcf(-x * (float)M_SQRT1_2);
    case SL_ACTIVATION_GELU_TANH:
        if (x == -INFINITY) return 0;
        return 0.5f * x * (1 + tanhf(0.797884561f * (x + 0.044715f * x * x * x)));
    case SL_ACTIVATION_TANH: return tanhf(x);
    case SL_ACTIVATION_SIGMOID: return 1 / (1 + expf(-x));
    default: return x;
    }
}

static void finish(float *c, int64_t c_stride, int64_t rows, int64_t columns,
                   const sl_epilogue *e) {
    for (int64_t i = 0; i < rows; i++) {
        for (int64_t j = 0; j < columns; j++) {
            float factor = e->scale ? e->alpha * e->scale[j] : e->alpha;
            float x = factor * c[i * c_stride + j] + (e->bias ? e->bias[j] : 0);
            x = activate(e->activation, x);
            if (e->residual) x += e->residual[i * e->residual_stride + j];
            if (e->bounds && x < e->bounds[0]) x = e->bounds[0];
            if (e->bounds && x > e->bounds[1]) x = e->bounds[1];
            c[i * c_stride + j] = x;
        }
    }
}

static void multiply(const sl_gemm_block *block) {
    for (int64_t i = 0; i < block->rows; i++) {
        float sums[PANEL_WIDTH] = {0}, *c = block->c + i * block->c_stride;
        for (int j = 0; block->resume && j < block->width; j++) sums[j] = c[j];
        for (int64_t k = 0; k < block->depth; k++)
            for (int j = 0; j < block->width; j++)
                sums[j] += block->a[i * block->a_stride + k] * block->b[k * block->b_stride + j];
        for (int j = 0; j < block->width; j++) c[j] = sums[j];
    }
    if (block->epilogue)
        finish(block->c, block->c_stride, block->rows, block->width, block->epilogue);
}

static void pack(float *to, int64_t to_stride, sl_matrix from, int64_t rows, int64_t columns) {
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = 0; j < columns; j++)
            to[i * to_stride + j] = *sl_matrix_from(from, i, j).data;
}

const sl_gemm_kernels sl_gemm_c = {
    .lanes = 1,
    .panel_width = PANEL_WIDTH,
    .block_rows = 96,
    .block_depth = 256,
    .multiply = multiply,
    .pack = pack,
    .finish = finish,
};

SL_DEFINE_VARIANTS(sl_gemm_kernels, sl_gemm);

const sl_gemm_kernels *sl_gemm_best_kernels(void) { return sl_variant_best(sl_gemm_variants); }
