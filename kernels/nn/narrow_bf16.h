/* What narrow_simd.c does for bfloat16. */
#pragma once

#include "kernels/nn/narrow.h"
#include "kernels/vector.h"

#define FORMAT_NAME "bf16"
enum { PER_WORD = 2 };
typedef vf sum_vector;

SL_INLINE sum_vector first_sum(const sl_row_scale *row, const uint32_t *totals) {
    (void)row, (void)totals;
    return vf_set(0);
}

/* In both branches: `round_both` gives all of `first` and then all of `second`, and `interleave`
 * makes each word of that one number of each. */
#if SL_EMULATE_AVX512

typedef union {
    vi words;
    uint16_t halves[PER_WORD * SL_LANES];
} narrowed;

SL_INLINE sum_vector add_words(sum_vector sum, vi a, vi b) {
    typedef uint32_t bits __attribute__((vector_size(sizeof(vf))));
    sum = vf_fma((vf)((bits)a >> 16 << 16), (vf)((bits)b >> 16 << 16), sum);
    return vf_fma((vf)((bits)a << 16), (vf)((bits)b << 16), sum);
}

static vi round_both(vf first, vf second) {
    narrowed to;
    for (int i = 0; i < SL_LANES; i++) {
        to.halves[i] = sl_f32_to_bf16(first[i]);
        to.halves[SL_LANES + i] = sl_f32_to_bf16(second[i]);
    }
    return to.words;
}

static vi interleave(vi words) {
    narrowed from = {words}, to;
    for (int i = 0; i < PER_WORD * SL_LANES; i++)
        to.halves[i] = from.halves[i % PER_WORD * SL_LANES + i / PER_WORD];
    return to.words;
}

#else

SL_INLINE sum_vector add_words(sum_vector sum, vi a, vi b) {
    return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
}

SL_INLINE vi round_both(vf first, vf second) { return (vi)_mm512_cvtne2ps_pbh(second, first); }

SL_INLINE vi interleave(vi words) {
    const vi lanes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const vi pairs = lanes | (lanes + SL_LANES) << 16;
    return (vi)_mm512_permutexvar_epi16((__m512i)pairs, (__m512i)words);
}

#endif

SL_INLINE vf column_factor(vf factor, const uint32_t *scales) {
    (void)scales;
    return factor;
}

SL_INLINE vf scale_sum(sum_vector sum, const sl_row_scale *row, vf factor, vf before) {
    (void)row;
    return vf_fma(sum, factor, before);
}

/* Adding x * 0 makes NaN of an infinity. */
SL_INLINE vi to_bf16(vf first, vf second) {
    return round_both(vf_fma(first, vf_set(0), first), vf_fma(second, vf_set(0), second));
}

SL_INLINE void put_words(uint32_t *to, vi words) { memcpy(to, &words, sizeof words); }

static void narrow_panel(uint32_t *panel, const float *from, int64_t depth, int stride) {
    panel += (ptrdiff_t)SL_PANEL_HEAD * stride;
    for (int64_t k = 0; k < depth; k += PER_WORD, panel += stride) {
        for (int j = 0; j < stride; j += SL_LANES) {
            const float *at = from + k * stride + j;
            put_words(panel + j, interleave(to_bf16(vf_load(at), vf_load(at + stride))));
        }
    }
}

static void narrow_rows(const sl_narrow_rows *to, const float *from, int64_t from_stride) {
    const int64_t depth = to->depth, step = (int64_t)PER_WORD * SL_LANES;
    for (int64_t i = 0; i < to->count; i++, from += from_stride) {
        uint32_t *words = to->words + i * to->stride;
        int64_t k = 0;
        for (; k + step <= depth; k += step, words += SL_LANES)
            put_words(words, to_bf16(vf_load(from + k), vf_load(from + k + SL_LANES)));
        if (k == depth) continue;
        const int some = (int)SL_MIN(depth - k, SL_LANES), rest = (int)(depth - k) - some;
        put_words(words,
                  to_bf16(vf_load_part(from + k, some, 0), vf_load_part(from + k + some, rest, 0)));
    }
}
