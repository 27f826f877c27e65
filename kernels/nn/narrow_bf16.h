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

SL_INLINE sum_vector add_words(sum_vector sum, vi a, vi b) {
    return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
}

SL_INLINE vf column_factor(vf factor, const uint32_t *scales) {
    (void)scales;
    return factor;
}

SL_INLINE vf scale_sum(sum_vector sum, const sl_row_scale *row, vf factor, vf before) {
    (void)row;
    return vf_fma(sum, factor, before);
}

/* All of `first`, then all of `second`. Adding x * 0 makes NaN of an infinity. */
SL_INLINE __m512i to_bf16(vf first, vf second) {
    return (__m512i)_mm512_cvtne2ps_pbh(vf_fma(second, vf_set(0), second),
                                        vf_fma(first, vf_set(0), first));
}

static void narrow_panel(uint32_t *panel, const float *from, int64_t depth, int stride) {
    const vi lanes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const __m512i pairs = (__m512i)(lanes | (lanes + SL_LANES) << 16);
    panel += (ptrdiff_t)SL_PANEL_HEAD * stride;
    for (int64_t k = 0; k < depth; k += PER_WORD, panel += stride) {
        for (int j = 0; j < stride; j += SL_LANES) {
            const float *at = from + k * stride + j;
            __m512i halves = to_bf16(vf_load(at), vf_load(at + stride));
            _mm512_storeu_si512(panel + j, _mm512_permutexvar_epi16(pairs, halves));
        }
    }
}

static void narrow_rows(const sl_narrow_rows *to, const float *from, int64_t from_stride) {
    const int64_t depth = to->depth, step = (int64_t)PER_WORD * SL_LANES;
    for (int64_t i = 0; i < to->count; i++, from += from_stride) {
        uint32_t *words = to->words + i * to->stride;
        int64_t k = 0;
        for (; k + step <= depth; k += step, words += SL_LANES)
            _mm512_storeu_si512(words, to_bf16(vf_load(from + k), vf_load(from + k + SL_LANES)));
        if (k == depth) continue;
        const int some = (int)SL_MIN(depth - k, SL_LANES), rest = (int)(depth - k) - some;
        _mm512_storeu_si512(words, to_bf16(vf_load_part(from + k, some, 0),
                                           vf_load_part(from + k + some, rest, 0)));
    }
}
