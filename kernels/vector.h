/* The thin vector layer under every *_simd.c file, which meson compiles once per instruction set
 * with SL_ISA and SL_LANES defined. +, -, *, /, comparisons and shifts are the compiler's own.
 * The last branch spells 16 lanes without AVX-512, so that a CPU that lacks it can test wide code.
 */
#pragma once

#include <immintrin.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define SL_PASTE_(a, b) a##_##b
#define SL_PASTE(a, b) SL_PASTE_(a, b)
#define SL_SIMD(name) SL_PASTE(name, SL_ISA)
#define SL_INLINE static inline __attribute__((always_inline))

typedef float vf __attribute__((vector_size(SL_LANES * 4)));
typedef int32_t vi
    __attribute__((vector_size(SL_LANES * 4))); /* comparisons give 0 or -1 per lane */

SL_INLINE vf vf_load(const float *from) {
    vf v;
    memcpy(&v, from, sizeof v);
    return v;
}
SL_INLINE void vf_store(float *to, vf v) { memcpy(to, &v, sizeof v); }
SL_INLINE vf vf_abs(vf a) { return (vf)((vi)a & INT32_MAX); }
SL_INLINE vf vf_select(vi mask, vf yes, vf no) { return (vf)((mask & (vi)yes) | (~mask & (vi)no)); }

/* Lane i is lane from[i] of a and b laid end to end. */
SL_INLINE vf vf_pick(vf a, vf b, vi from) {
#ifdef __clang__
    vf picked;
    for (int i = 0; i < SL_LANES; i++) picked[i] = (from[i] < SL_LANES ? a : b)[from[i] % SL_LANES];
    return picked;
#else
    return __builtin_shuffle(a, b, from);
#endif
}

/* In all branches: vf_fma is a * b + c. vf_max and vf_min give b where either is NaN. The _part
 * functions touch only the first n lanes, 0 <= n <= SL_LANES. vi_bits has a bit per true lane. */
#if SL_LANES == 8

SL_INLINE vf vf_set(float x) { return _mm256_set1_ps(x); }
SL_INLINE vf vf_fma(vf a, vf b, vf c) { return _mm256_fmadd_ps(a, b, c); }
SL_INLINE vf vf_max(vf a, vf b) { return _mm256_max_ps(a, b); }
SL_INLINE vf vf_min(vf a, vf b) { return _mm256_min_ps(a, b); }
SL_INLINE vf vf_sqrt(vf a) { return _mm256_sqrt_ps(a); }
SL_INLINE vf vf_floor(vf a) { return _mm256_floor_ps(a); }
SL_INLINE unsigned vi_bits(vi mask) { return (unsigned)_mm256_movemask_ps((vf)mask); }
SL_INLINE vi vi_first(int n) { return (vi){0, 1, 2, 3, 4, 5, 6, 7} < n; }
SL_INLINE vf vf_load_part(const float *from, int n, float rest) {
    return vf_select(vi_first(n), _mm256_maskload_ps(from, (__m256i)vi_first(n)), vf_set(rest));
}
SL_INLINE void vf_store_part(float *to, vf v, int n) {
    _mm256_maskstore_ps(to, (__m256i)vi_first(n), v);
}
SL_INLINE float vf_sum(vf v) {
    __m128 half = _mm256_castps256_ps128(v) + _mm256_extractf128_ps(v, 1);
    half += _mm_movehl_ps(half, half);
    return half[0] + half[1];
}
SL_INLINE float vf_largest(vf v) {
    __m128 half = _mm_max_ps(_mm256_castps256_ps128(v), _mm256_extractf128_ps(v, 1));
    half = _mm_max_ps(half, _mm_movehl_ps(half, half));
    return _mm_max_ss(half, _mm_movehdup_ps(half))[0];
}

#elif defined(__AVX512F__)

SL_INLINE vf vf_set(float x) { return _mm512_set1_ps(x); }
SL_INLINE vf vf_fma(vf a, vf b, vf c) { return _mm512_fmadd_ps(a, b, c); }
SL_INLINE vf vf_max(vf a, vf b) { return _mm512_max_ps(a, b); }
SL_INLINE vf vf_min(vf a, vf b) { return _mm512_min_ps(a, b); }
SL_INLINE vf vf_sqrt(vf a) { return _mm512_sqrt_ps(a); }
SL_INLINE vf vf_floor(vf a) { return _mm512_floor_ps(a); }
/* Every mask becomes a number through this. gcc 12 may spill a comparison that it widened as 16
 * bits and reload it as 32, so the widening is kept apart. */
SL_INLINE unsigned sl_mask_bits(__mmask16 mask) {
    __asm__("" : "+k"(mask));
    return mask;
}
SL_INLINE unsigned vi_bits(vi mask) { return sl_mask_bits(_mm512_movepi32_mask((__m512i)mask)); }
SL_INLINE vf vf_load_part(const float *from, int n, float rest) {
    return _mm512_mask_loadu_ps(vf_set(rest), (__mmask16)((1u << n) - 1), from);
}
SL_INLINE void vf_store_part(float *to, vf v, int n) {
    _mm512_mask_storeu_ps(to, (__mmask16)((1u << n) - 1), v);
}
SL_INLINE float vf_sum(vf v) { return _mm512_reduce_add_ps(v); }
SL_INLINE float vf_largest(vf v) { return _mm512_reduce_max_ps(v); }

#else

SL_INLINE vf vf_set(float x) { return x - (vf){0}; }
SL_INLINE vf vf_fma(vf a, vf b, vf c) {
    for (int i = 0; i < SL_LANES; i++) c[i] = __builtin_fmaf(a[i], b[i], c[i]);
    return c;
}
SL_INLINE vf vf_max(vf a, vf b) { return vf_select(a > b, a, b); }
SL_INLINE vf vf_min(vf a, vf b) { return vf_select(a < b, a, b); }
SL_INLINE vf vf_sqrt(vf a) {
    for (int i = 0; i < SL_LANES; i++) a[i] = __builtin_sqrtf(a[i]);
    return a;
}
SL_INLINE vf vf_floor(vf a) {
    for (int i = 0; i < SL_LANES; i++) a[i] = __builtin_floorf(a[i]);
    return a;
}
SL_INLINE unsigned vi_bits(vi mask) {
    unsigned bits = 0;
    for (int i = 0; i < SL_LANES; i++) bits |= (unsigned)(mask[i] < 0) << i;
    return bits;
}
SL_INLINE vf vf_load_part(const float *from, int n, float rest) {
    vf v = vf_set(rest);
    for (int i = 0; i < n; i++) v[i] = from[i];
    return v;
}
SL_INLINE void vf_store_part(float *to, vf v, int n) {
    for (int i = 0; i < n; i++) to[i] = v[i];
}
SL_INLINE float vf_sum(vf v) {
    for (int i = 1; i < SL_LANES; i++) v[0] += v[i];
    return v[0];
}
SL_INLINE float vf_largest(vf v) {
    for (int i = 1; i < SL_LANES; i++) v[0] = v[0] > v[i] ? v[0] : v[i];
    return v[0];
}

#endif

/* The two halves of an exponential, for x below 128, -inf included. vf_fraction is x - floor(x), or
 * some finite number for -inf. vf_scale is a * 2^floor(x), or a * 0 where x is below -126. */
#if SL_LANES == 16 && defined(__AVX512F__)

SL_INLINE vf vf_fraction(vf x) { return _mm512_reduce_ps(x, _MM_FROUND_FLOOR); }
SL_INLINE vf vf_scale(vf a, vf x) {
    return _mm512_maskz_scalef_ps(_mm512_cmp_ps_mask(x, vf_set(-126), _CMP_NLT_UQ), a, x);
}

#else

SL_INLINE vf vf_fraction(vf x) {
    x = vf_max(vf_set(-127), x);
    return x - vf_floor(x);
}
SL_INLINE vf vf_scale(vf a, vf x) {
    typedef uint32_t bits __attribute__((vector_size(sizeof(vf))));
    /* Adding 2^23 leaves the biased exponent in the lowest bits. */
    return a * (vf)((bits)(vf_floor(vf_max(vf_set(-127), x)) + (0x1p23f + 127)) << 23);
}

#endif

/* NaN stays. */
SL_INLINE vf vf_hold(vf x, vf lowest, vf highest) { return vf_min(highest, vf_max(lowest, x)); }

/* Runs the statement on each vector of n elements, with `at` its start and `lanes` its length. That
 * is a constant for all but the last, so vf_get and vf_put are masked there alone. */
#define SL_EACH_VECTOR(at, lanes, n, ...)                                                          \
    do {                                                                                           \
        int64_t at = 0;                                                                            \
        for (const int lanes = SL_LANES; (at) + SL_LANES <= (n); (at) += SL_LANES) __VA_ARGS__;    \
        const int lanes = (int)((n) - (at));                                                       \
        if (lanes) __VA_ARGS__;                                                                    \
    } while (0)

SL_INLINE vf vf_get(const float *from, int lanes, float rest) {
    return lanes == SL_LANES ? vf_load(from) : vf_load_part(from, lanes, rest);
}
SL_INLINE void vf_put(float *to, vf v, int lanes) {
    if (lanes == SL_LANES)
        vf_store(to, v);
    else
        vf_store_part(to, v, lanes);
}
