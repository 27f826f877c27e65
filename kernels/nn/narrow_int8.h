/* What narrow_simd.c does for int8: unsigned bytes of A times signed bytes of the weights. */
#pragma once

#include "kernels/nn/narrow.h"
#include "kernels/vector.h"

#define FORMAT_NAME "int8"
enum { PER_WORD = 4 };
typedef vi sum_vector;

#if SL_LANES == 16
typedef __m512i native;
#define NATIVE(name) _mm512_##name
#define DOT_BYTES _mm512_dpbusd_epi32
#define PACKED_ORDER 0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15
#define PERMUTE_WORDS(words, order) _mm512_permutexvar_epi32(order, words)
#else
typedef __m256i native;
#define NATIVE(name) _mm256_##name
#if SL_EMULATE_AVX512
SL_INLINE native emulated_dot(native sum, native a, native b) {
    vi total = (vi)sum;
    for (int i = 0; i < PER_WORD; i++) {
        const vi byte = (vi)b >> 8 * i & 0xff;
        total += ((vi)a >> 8 * i & 0xff) * ((byte ^ 0x80) - 0x80);
    }
    return (native)total;
}
#define DOT_BYTES emulated_dot
#else
#define DOT_BYTES _mm256_dpbusd_avx_epi32
#endif
#define PACKED_ORDER 0, 4, 1, 5, 2, 6, 3, 7
#define PERMUTE_WORDS _mm256_permutevar8x32_epi32
#endif

/* A column's total is minus the sum of its weights, so this takes the zero point off. */
SL_INLINE sum_vector first_sum(const sl_row_scale *row, const uint32_t *totals) {
    return (vi)vf_load((const float *)totals) * row->zero;
}

SL_INLINE sum_vector add_words(sum_vector sum, vi a, vi b) {
    return (vi)DOT_BYTES((native)sum, (native)a, (native)b);
}

SL_INLINE vf column_factor(vf factor, const uint32_t *scales) {
    return factor * vf_load((const float *)scales);
}

SL_INLINE vf scale_sum(sum_vector sum, const sl_row_scale *row, vf factor, vf before) {
    return vf_fma(__builtin_convertvector(sum, vf), factor * row->scale, before);
}

static void narrow_columns(uint32_t *panel, const float *from, int64_t depth, int64_t stride) {
    vf largest = vf_set(0), poison = vf_set(0);
    for (int64_t k = 0; k < depth; k++) {
        const vf x = vf_load(from + k * stride);
        largest = vf_max(vf_abs(x), largest);
        poison = vf_fma(x, vf_set(0), poison);
    }
    const vf scale = largest / 127 + poison;
    const vi usable = scale >= FLT_MIN;
    const vf inverse = 1 / vf_select(usable, scale, vf_set(1));
    vi total = {0};
    for (int64_t k = 0; k < depth; k += PER_WORD) {
        typedef uint32_t bits __attribute__((vector_size(sizeof(vf))));
        bits word = {0};
        for (int i = 0; i < PER_WORD; i++) {
            const vi q =
                (vi)NATIVE(cvtps_epi32)(vf_load(from + (k + i) * stride) * inverse) & usable;
            word |= (bits)(q & 0xff) << 8 * i;
            total -= q;
        }
        memcpy(panel + (SL_PANEL_HEAD + k / PER_WORD) * stride, &word, sizeof word);
    }
    memcpy(panel + SL_PANEL_SCALES * stride, &scale, sizeof scale);
    memcpy(panel + SL_PANEL_TOTALS * stride, &total, sizeof total);
}

static void narrow_panel(uint32_t *panel, const float *from, int64_t depth, int stride) {
    for (int j = 0; j < stride; j += SL_LANES) narrow_columns(panel + j, from + j, depth, stride);
}

enum { STEP = PER_WORD * SL_LANES }; /* numbers that fill a vector of bytes */

#define EACH_QUARTER _Pragma("GCC unroll 4") for (ptrdiff_t q = 0; q < PER_WORD; q++)

/* The STEP numbers at `from`, with zeros after the first `count`. */
SL_INLINE void load_step(vf x[PER_WORD], const float *from, int64_t count) {
    EACH_QUARTER {
        const int64_t before = SL_MIN(q * SL_LANES, count);
        x[q] = vf_get(from + before, (int)SL_MIN(count - before, SL_LANES), 0);
    }
}

typedef struct {
    vf lowest, highest;
    vf poison; /* NaN once a number was not finite */
} range;

SL_INLINE void widen(range *r, const float *from, int64_t count) {
    vf x[PER_WORD];
    load_step(x, from, count);
    r->lowest = vf_min(r->lowest, vf_min(vf_min(x[0], x[1]), vf_min(x[2], x[3])));
    r->highest = vf_max(r->highest, vf_max(vf_max(x[0], x[1]), vf_max(x[2], x[3])));
    vf poison = x[0] * 0;
    for (int q = 1; q < PER_WORD; q++) poison = vf_fma(x[q], vf_set(0), poison);
    r->poison += poison;
}

SL_INLINE float measure_row(sl_row_scale *out_scale, const float *from, int64_t depth) {
    range r = {0};
    int64_t k = 0;
    for (; k + STEP <= depth; k += STEP) widen(&r, from + k, STEP);
    if (k < depth) widen(&r, from + k, depth - k);
    float inverse;
    *out_scale = sl_row_scale_for(-vf_largest(-r.lowest), vf_largest(r.highest),
                                  !vi_bits(r.poison != 0), &inverse);
    return inverse;
}

/* The packing instructions saturate, and work within each 128 bits. */
SL_INLINE void narrow_step(uint32_t *to, const float *from, int64_t count, vf inverse, vf zero) {
    vf x[PER_WORD];
    native whole[PER_WORD];
    load_step(x, from, count);
    EACH_QUARTER whole[q] = NATIVE(cvtps_epi32)(vf_fma(x[q], inverse, zero));
    native bytes = NATIVE(packus_epi16)(NATIVE(packs_epi32)(whole[0], whole[1]),
                                        NATIVE(packs_epi32)(whole[2], whole[3]));
    bytes = PERMUTE_WORDS(bytes, ((native)(vi){PACKED_ORDER}));
    memcpy(to, &bytes, sizeof bytes);
}

/* Measuring runs a row ahead, so that nothing waits for its reductions and division. */
static void narrow_rows(const sl_narrow_rows *to, const float *from, int64_t from_stride) {
    const int64_t depth = to->depth;
    float next = measure_row(&to->scales[0], from, depth);
    for (int64_t i = 0; i < to->count; i++, from += from_stride) {
        const vf inverse = vf_set(next), zero = vf_set((float)to->scales[i].zero);
        if (i + 1 < to->count) next = measure_row(&to->scales[i + 1], from + from_stride, depth);
        uint32_t *words = to->words + i * to->stride;
        int64_t k = 0;
        for (; k + STEP <= depth; k += STEP, words += SL_LANES)
            narrow_step(words, from + k, STEP, inverse, zero);
        if (k < depth) narrow_step(words, from + k, depth - k, inverse, zero);
    }
}
