/* Products with constant weights in bfloat16 or int8: further backends of kernels/nn/gemm.h.
 *
 * Operands and results are float32. Weights are narrowed once, and A a block at a time, into words
 * of 32 bits that hold two or four neighbours along K. In int8 each column of the weights has its
 * own scale, and each row of A its own scale and zero point. So a row's result is the same to the
 * bit whatever rows and threads it is computed with. NaN or an infinity makes NaN of the whole row
 * of C, or in the weights of the whole column. */
#pragma once

#include <float.h>
#include <math.h>

#include "kernels/nn/gemm_kernels.h"

/* A longer K is cut evenly into blocks of at most this many words, each with its own scales, whose
 * sums meet in float32. That keeps a panel in the L2 cache, and int8 sums far from overflow. */
enum { SL_NARROW_WORDS = 768 };

/* A narrowed panel of the weights is rows of `stride` words: its width in whole vectors. */
enum { SL_PANEL_SCALES, SL_PANEL_TOTALS, SL_PANEL_HEAD }; /* the first rows; unused in bfloat16 */

/* In int8, a byte q of a row of A stands for (q - zero) * scale. */
typedef struct {
    float scale;
    int32_t zero;
} sl_row_scale;

/* Some narrowed rows of A. */
typedef struct {
    int64_t count, depth; /* both at least 1; depth counts numbers */
    uint32_t *words;
    int64_t stride; /* in words; a multiple of SL_GEMM_OVERREAD, all of which may be written */
    sl_row_scale *scales;
} sl_narrow_rows;

/* Those rows times one panel. */
typedef struct {
    const sl_narrow_rows *a;
    const uint32_t *panel;
    int width; /* 1 to panel_width */
    float *c;
    int64_t c_stride;
    bool resume, last;    /* whether other blocks of K came before, and whether none follows */
    sl_epilogue epilogue; /* starting at C's corner */
    const sl_gemm_kernels *floats; /* for the activation */
    const void *ahead;             /* memory to bring into the cache meanwhile */
    int64_t ahead_bytes;
} sl_narrow_block;

typedef struct {
    sl_gemm_backend backend; /* SL_NARROW_BACKEND */
    int per_word, lanes, panel_width;
    /* `from` is [depth, stride], with zeros below it up to a whole word. */
    void (*narrow_panel)(uint32_t *panel, const float *from, int64_t depth, int stride);
    void (*narrow_rows)(const sl_narrow_rows *to, const float *from, int64_t from_stride);
    void (*multiply)(const sl_narrow_block *block);
} sl_narrow_kernels;

extern const sl_narrow_kernels sl_narrow_bf16_c, sl_narrow_int8_c;
extern const sl_variant sl_narrow_bf16_variants[], sl_narrow_int8_variants[];

/* The best backend of such a table; NULL if that is the reference, which is far slower than
 * float32. */
const sl_gemm_backend *sl_narrow_best(const sl_variant variants[]);

/* For the kernels */

sl_code sl_narrow_pack(sl_gemm_weights *weights, sl_matrix from, sl_status *st);
sl_code sl_narrow_apply(const sl_gemm_weights *weights, const sl_gemm_rows *rows, sl_status *st);
size_t sl_narrow_scratch_bytes(const sl_gemm_weights *weights, int64_t m, int threads);
#define SL_NARROW_BACKEND(name)                                                                    \
    { name, sl_narrow_pack, sl_narrow_apply, sl_narrow_scratch_bytes }

/* Spreads 256 steps over lowest..highest, which includes 0, so that 0 is exact and a one-sided row
 * loses no bit. Sets what to multiply by: 0 for a row that is not finite or vanishingly small. */
static inline sl_row_scale sl_row_scale_for(float lowest, float highest, bool finite,
                                            float *out_inverse) {
    const float scale = (highest * 0.5f - lowest * 0.5f) * (2.0f / 255);
    *out_inverse = 0;
    if (!finite || scale < FLT_MIN) return (sl_row_scale){finite ? 0 : NAN, 0};
    *out_inverse = 1 / scale;
    return (sl_row_scale){scale, (int32_t)lrintf(-lowest * *out_inverse)};
}

/* What is left of a block's epilogue once its scaled sums and bias are in C. */
static inline void sl_narrow_activate(const sl_narrow_block *block, int64_t row, int64_t rows) {
    sl_epilogue rest = sl_epilogue_from(block->epilogue, row, 0);
    rest.alpha = 1;
    rest.scale = rest.bias = NULL;
    block->floats->finish(block->c + row * block->c_stride, block->c_stride, rows, block->width,
                          &rest);
}
