/* Elementary functions on vectors, for *_simd.c files. Each passes NaN on, and gives its limit for
 * infinite and huge arguments. The coefficients are minimax fits over the stated ranges. */
#pragma once

#include "kernels/vector.h"

#define SL_LOG2_E 1.44269504f
#define SL_LN_2 0.693147181f

SL_INLINE vf vf_horner(vf x, const float coefficients[], int count) {
    vf sum = vf_set(coefficients[count - 1]);
#pragma GCC unroll 16
    for (int i = count - 2; i >= 0; i--) sum = vf_fma(sum, x, vf_set(coefficients[i]));
    return sum;
}

/* The polynomial in x with these coefficients, the constant one first. */
#define VF_POLYNOMIAL(x, ...)                                                                      \
    vf_horner(x, (const float[]){__VA_ARGS__}, sizeof((float[]){__VA_ARGS__}) / sizeof(float))

/* `magnitude`, which is not negative, with the sign of x. */
SL_INLINE vf vf_with_sign(vf magnitude, vf x) { return (vf)((vi)magnitude | ((vi)x & INT32_MIN)); }

/* 2^x for x below 128, within 2e-7 of its size. It gives 0 instead of a subnormal number, which
 * some CPUs take a hundred cycles to make. */
SL_INLINE vf vf_exp2(vf x) {
    vf power = VF_POLYNOMIAL(vf_fraction(x), 1, 0.693151295f, 0.240164444f, 0.0557999387f,
                             0.00901699718f, 0.00186714588f); /* on 0..1 */
    return vf_scale(power, x);
}

/* e^x for x <= 0, as a softmax needs it: within 2e-7, and within 2e-7 + 8e-8 |x| of its size. */
SL_INLINE vf vf_exp_nonpositive(vf x) { return vf_exp2(x * SL_LOG2_E); }

/* e^x for any x, within 5e-7 of its size. */
SL_INLINE vf vf_exp(vf x) {
    x = vf_min(vf_set(89), vf_max(vf_set(-105), x));
    vf n = vf_floor(vf_fma(x, vf_set(SL_LOG2_E), vf_set(0.5f)));
    vf power = VF_POLYNOMIAL(vf_fma(n, vf_set(-SL_LN_2), x), 1, 0.999999702f, 0.499991477f,
                             0.166676372f, 0.0418981202f, 0.0082902927f); /* within ln(2)/2 of 0 */
    /* Two steps, since 2^n itself is out of range at both ends. */
    vf half = vf_floor(n * 0.5f);
    return vf_scale(vf_scale(power, half), n - half);
}

/* The natural logarithm, within 3e-7 of its size. */
SL_INLINE vf vf_log(vf x) {
    const int32_t root_half = 0x3f3504f3, fraction = 0x7fffff; /* the bits of sqrt(1/2); a mask */
    vi tiny = x < 0x1p-126f;
    vi bits = (vi)vf_abs(vf_select(tiny, x * 0x1p24f, x)) - root_half;
    vf exponent = __builtin_convertvector((bits >> 23) - (tiny & 24), vf);
    /* log m = 2 atanh((m - 1) / (m + 1)), whose series is short for m in sqrt(1/2)..sqrt(2). */
    vf m = (vf)((bits & fraction) + root_half), s = (m - 1) / (m + 1);
    vf series = s * VF_POLYNOMIAL(s * s, 2, 2.0f / 3, 2.0f / 5, 2.0f / 7, 2.0f / 9);
    vf result = vf_select(x < __builtin_inff(), vf_fma(exponent, vf_set(SL_LN_2), series), x);
    result = vf_select(x == 0, vf_set(-__builtin_inff()), result);
    return vf_select(x < 0, vf_set(__builtin_nanf("")), result);
}

/* e^x - 1, within 2e-6 of its size. */
SL_INLINE vf vf_expm1(vf x) {
    vf near =
        x * VF_POLYNOMIAL(x, 1, 1.0f / 2, 1.0f / 6, 1.0f / 24, 1.0f / 120, 1.0f / 720, 1.0f / 5040);
    return vf_select(vf_abs(x) < 0.4f, near, vf_exp(x) - 1);
}

/* log(1 + x), within 5e-7 of its size. The quotient makes up for the rounding of 1 + x. */
SL_INLINE vf vf_log1p(vf x) {
    vf rounded = 1 + x;
    vi unchanged = (rounded == 1) | (x == __builtin_inff());
    return vf_select(unchanged, x, vf_log(rounded) * (x / (rounded - 1)));
}

/* To the nearest whole number, halves to the even one. From 2^23 on, every float is whole. */
SL_INLINE vf vf_round(vf x) {
    vf a = vf_abs(x);
    return vf_with_sign(vf_select(a < 0x1p23f, (a + 0x1p23f) - 0x1p23f, a), x);
}

/* Within 2e-7 of its size. It takes off quarter turns, with pi / 2 in three parts. Where there are
 * too many of those to count in float32, that lane goes to the C library. */
SL_INLINE vf vf_sin_or_cos(vf x, bool cosine) {
    const vi far = ~(vf_abs(x) < 1e5f);
    const vf a = vf_select(far, vf_set(0), vf_abs(x)), turns = vf_round(a * 0.636619772f);
    vf r = vf_fma(turns, vf_set(-0x1.921fb6p0f), a);
    r = vf_fma(turns, vf_set(0x1.777a5cp-25f), r);
    r = vf_fma(turns, vf_set(0x1.ee59dap-50f), r);
    const vf square = r * r;
    vf odd = VF_POLYNOMIAL(square, -1.0f / 6, 1.0f / 120, -1.0f / 5040, 1.0f / 362880);
    vf even =
        VF_POLYNOMIAL(square, 1, -0.5f, 1.0f / 24, -1.0f / 720, 1.0f / 40320, -1.0f / 3628800);
    const vi quarter = __builtin_convertvector(turns, vi) + (int32_t)cosine;
    const vi negated = ((quarter & 2) != 0) ^ (cosine ? (vi){0} : (vi)x);
    vf y = vf_select((quarter & 1) != 0, even, vf_fma(odd, square * r, r));
    y = (vf)((vi)y ^ (negated & INT32_MIN));
    for (unsigned lanes = vi_bits(far); lanes; lanes &= lanes - 1) {
        const int i = __builtin_ctz(lanes);
        y[i] = cosine ? __builtin_cosf(x[i]) : __builtin_sinf(x[i]);
    }
    return y;
}

/* x min(max(x + 3, 0), 6) / 6, within 2e-7 of its size. */
SL_INLINE vf vf_hard_swish(vf x) {
    x = vf_max(vf_set(-3), x);
    return x * vf_min(vf_set(1), (x + 3) * (1.0f / 6));
}

/* Within 6e-7 of its size. */
SL_INLINE vf vf_erf(vf x) {
    vf a = vf_min(vf_set(5), vf_abs(x));
    vf near = a * VF_POLYNOMIAL(a * a, 1.12837899f, -0.376107752f, 0.112460718f, -0.0244010556f);
    vf log2_erfc = VF_POLYNOMIAL(a, -0.000400006655f, -1.62547696f, -0.923978329f, -0.142879441f,
                                 0.0267401896f, -0.00242087478f); /* on 0.5..4 */
    return vf_with_sign(vf_select(a < 0.5f, near, 1 - vf_exp2(log2_erfc)), x);
}

/* Within 5e-7 of its size. */
SL_INLINE vf vf_tanh(vf x) {
    vf a = vf_abs(x), e = vf_exp2(a * (-2 * SL_LOG2_E));
    vf near = a * VF_POLYNOMIAL(a * a, 1, -0.333319008f, 0.132780179f, -0.0478115603f);
    return vf_with_sign(vf_select(a < 0.4f, near, (1 - e) / (1 + e)), x);
}

/* As accurate as vf_exp_nonpositive. */
SL_INLINE vf vf_sigmoid(vf x) {
    vf e = vf_exp2(vf_abs(x) * -SL_LOG2_E);
    return vf_select(x < 0, e, vf_set(1)) / (1 + e);
}

/* x P(x), with P the normal distribution, within 1e-6 plus rounding, and within 2e-8 plus 2e-4 of
 * its size. That equals max(x, 0) - |x| P(-|x|), and log2 P(-|x|) is nearly a polynomial, so it
 * takes no division. */
SL_INLINE vf vf_gelu(vf x) {
    vf a = vf_min(vf_abs(x), vf_set(16)); /* the tail is 0 from here on, and inf * 0 is not */
    vf log2_tail = VF_POLYNOMIAL(a, -1, -1.15107322f, -0.459213734f, -0.0528267659f, 0.00773027958f,
                                 -0.000674893381f, 0.000024f); /* on 0..6, falling up to 16 */
    /* The tail is small, so 3e-6 of it is enough: one term fewer than vf_exp2. */
    vf power = VF_POLYNOMIAL(vf_fraction(log2_tail), 1, 0.693044841f, 0.241280332f, 0.052242212f,
                             0.0134268478f);
    return vf_fma(-a, vf_scale(power, log2_tail), vf_max(vf_set(0), x));
}

/* x (1 + tanh(sqrt(2/pi) (x + 0.044715 x^3))) / 2, within 1e-7 plus rounding. */
SL_INLINE vf vf_gelu_tanh(vf x) {
    const float slope = -2 * 0.797884561f * SL_LOG2_E;
    vf a = vf_min(vf_abs(x), vf_set(16));
    vf e = vf_exp2(a * VF_POLYNOMIAL(a * a, slope, slope * 0.044715f));
    return vf_fma(-a, e / (1 + e), vf_max(vf_set(0), x));
}
