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

/* x P(x), with P the normal distribution, within 1e-6 plus rounding. That equals
 * max(x, 0) - |x| P(-|x|), and log2 P(-|x|) is nearly a polynomial, so it takes no division. */
SL_INLINE vf vf_gelu(vf x) {
    vf a = vf_min(vf_abs(x), vf_set(16)); /* the tail is 0 from here on, and inf * 0 is not */
    vf log2_tail = VF_POLYNOMIAL(a, -1, -1.1510005f, -0.459595829f, -0.0521466322f, 0.00719871838f,
                                 -0.000488102145f); /* on 0..6, falling ever after */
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
