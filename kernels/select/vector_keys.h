/* What selection adds to kernels/vector.h: integer lanes, and masks with a bit per lane. */
#pragma once

#include "kernels/vector.h"

SL_INLINE vi vi_set(int32_t x) { return x + (vi){0}; }
SL_INLINE vi vi_lane_numbers(void) {
    vi numbers;
    for (int i = 0; i < SL_LANES; i++) numbers[i] = i;
    return numbers;
}
/* The first `lanes` words, then zeros. */
SL_INLINE vi vi_get(const void *words, int64_t at, int lanes) {
    return (vi)vf_get((const float *)words + at, lanes, 0);
}
SL_INLINE unsigned sl_first_lanes(int lanes) { return (1u << lanes) - 1; }

/* vi_above has a bit for each lane where a > b, and vi_tally adds 1 to those lanes of `count`.
 * vi_pack stores the chosen lanes side by side, and may write a whole vector. */
#if SL_LANES == 16 && defined(__AVX512F__)

SL_INLINE vi vi_max(vi a, vi b) { return (vi)_mm512_max_epi32((__m512i)a, (__m512i)b); }
SL_INLINE vi vi_min(vi a, vi b) { return (vi)_mm512_min_epi32((__m512i)a, (__m512i)b); }
SL_INLINE int32_t vi_largest(vi v) { return _mm512_reduce_max_epi32((__m512i)v); }
SL_INLINE unsigned vi_above(vi a, vi b) {
    return sl_mask_bits(_mm512_cmpgt_epi32_mask((__m512i)a, (__m512i)b));
}
SL_INLINE vi vi_tally(vi count, vi a, vi b) {
    __mmask16 above = _mm512_cmpgt_epi32_mask((__m512i)a, (__m512i)b);
    return (vi)_mm512_mask_add_epi32((__m512i)count, above, (__m512i)count, _mm512_set1_epi32(1));
}
/* Through a register, since compressing straight to memory is microcoded on some CPUs. */
SL_INLINE void vi_pack(int32_t *to, vi v, unsigned chosen) {
    _mm512_storeu_si512(to, _mm512_mask_compress_epi32((__m512i)v, (__mmask16)chosen, (__m512i)v));
}

#else

#if SL_LANES == 8
SL_INLINE vi vi_max(vi a, vi b) { return (vi)_mm256_max_epi32((__m256i)a, (__m256i)b); }
SL_INLINE vi vi_min(vi a, vi b) { return (vi)_mm256_min_epi32((__m256i)a, (__m256i)b); }
#else
SL_INLINE vi vi_max(vi a, vi b) { return (vi)vf_select(a > b, (vf)a, (vf)b); }
SL_INLINE vi vi_min(vi a, vi b) { return (vi)vf_select(a < b, (vf)a, (vf)b); }
#endif
SL_INLINE int32_t vi_largest(vi v) {
#pragma GCC unroll 4
    for (int step = SL_LANES / 2; step; step /= 2)
        v = vi_max(v, (vi)vf_pick((vf)v, (vf)v, vi_lane_numbers() ^ step));
    return v[0];
}
SL_INLINE unsigned vi_above(vi a, vi b) { return vi_bits(a > b); }
SL_INLINE vi vi_tally(vi count, vi a, vi b) { return count - (a > b); }
SL_INLINE void vi_pack(int32_t *to, vi v, unsigned chosen) {
    if (chosen == sl_first_lanes(SL_LANES))
        memcpy(to, &v, sizeof v);
    else
        for (; chosen; chosen &= chosen - 1) *to++ = v[__builtin_ctz(chosen)];
}

#endif
