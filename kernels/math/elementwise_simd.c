#include "kernels/math/elementwise_list.h"
#include "kernels/math/vector_math.h"

SL_INLINE vf apply_unary(sl_unary function, vf x) {
    switch (function) {
    case SL_UNARY_NEG: return -x;
    case SL_UNARY_ABS: return vf_abs(x);
    case SL_UNARY_SQRT: return vf_sqrt(x);
    case SL_UNARY_RECIPROCAL: return 1 / x;
    case SL_UNARY_EXP: return vf_exp(x);
    case SL_UNARY_LOG: return vf_log(x);
    case SL_UNARY_ERF: return vf_erf(x);
    case SL_UNARY_TANH: return vf_tanh(x);
    case SL_UNARY_SIGMOID: return vf_sigmoid(x);
    case SL_UNARY_RELU: return vf_max(vf_set(0), x);
    case SL_UNARY_FLOOR: return vf_floor(x);
    case SL_UNARY_CEIL: return -vf_floor(-x);
    case SL_UNARY_SIGN: return vf_select((x < 0) | (x > 0), vf_with_sign(vf_set(1), x), vf_abs(x));
    case SL_UNARY_ROUND: return vf_round(x);
    case SL_UNARY_SIN: return vf_sin_or_cos(x, false);
    case SL_UNARY_COS: return vf_sin_or_cos(x, true);
    case SL_UNARY_EXPM1: return vf_expm1(x);
    case SL_UNARY_LOG1P: return vf_log1p(x);
    case SL_UNARY_SOFTPLUS: return vf_max(vf_set(0), x) + vf_log1p(vf_exp(-vf_abs(x)));
    case SL_UNARY_HARD_SWISH: return vf_hard_swish(x);
    case SL_UNARY_GELU: return vf_gelu(x);
    default: return vf_gelu_tanh(x);
    }
}

SL_INLINE vf apply_binary(sl_binary function, vf a, vf b) {
    switch (function) {
    case SL_BINARY_ADD: return a + b;
    case SL_BINARY_SUB: return a - b;
    case SL_BINARY_MUL: return a * b;
    case SL_BINARY_DIV: return a / b;
    case SL_BINARY_PRELU: return vf_select(a < 0, a * b, a);
    case SL_BINARY_ELU: return vf_select(a < 0, vf_expm1(a) * b, a);
    case SL_BINARY_MIN: return vf_select(a != a, a, vf_min(a, b));
    default: return vf_select(a != a, a, vf_max(a, b));
    }
}

SL_INLINE void unary(sl_unary function, float *y, const float *x, int64_t n) {
    SL_EACH_VECTOR(i, lanes, n,
                   vf_put(y + i, apply_unary(function, vf_get(x + i, lanes, 1)), lanes));
}

SL_INLINE void pairs(sl_binary function, float *y, const float *a, const float *b, int64_t n,
                     sl_scalar scalar) {
    vf one = vf_set(scalar == SL_SCALAR_A ? *a : scalar == SL_SCALAR_B ? *b : 0);
    SL_EACH_VECTOR(i, lanes, n, {
        vf left = scalar == SL_SCALAR_A ? one : vf_get(a + i, lanes, 1);
        vf right = scalar == SL_SCALAR_B ? one : vf_get(b + i, lanes, 1);
        vf_put(y + i, apply_binary(function, left, right), lanes);
    });
}

/* Variances square and the tanh form of GELU cubes; other powers are left to the C library. */
static void power(float *y, const float *a, const float *b, int64_t n, sl_scalar scalar) {
    if (scalar != SL_SCALAR_B || (*b != 2 && *b != 3)) {
        sl_elementwise_c.binary[SL_BINARY_POW](y, a, b, n, scalar);
        return;
    }
    bool cube = *b == 3;
    SL_EACH_VECTOR(i, lanes, n, {
        vf x = vf_get(a + i, lanes, 1);
        vf_put(y + i, cube ? x * x * x : x * x, lanes);
    });
}

SL_INLINE void binary(sl_binary function, float *y, const float *a, const float *b, int64_t n,
                      sl_scalar scalar) {
    if (function == SL_BINARY_POW)
        power(y, a, b, n, scalar);
    else if (scalar == SL_SCALAR_A)
        pairs(function, y, a, b, n, SL_SCALAR_A);
    else if (scalar == SL_SCALAR_B)
        pairs(function, y, a, b, n, SL_SCALAR_B);
    else
        pairs(function, y, a, b, n, SL_NO_SCALAR);
}

static void affine(float *y, const float *x, int64_t n, sl_affine terms) {
    SL_EACH_VECTOR(i, lanes, n, {
        vf product = (vf_get(x + i, lanes, 0) + terms.before) * terms.factor;
        vf_put(y + i, product + terms.after, lanes);
    });
}

SL_INLINE void sum_each(float *restrict y, sl_addends terms, int64_t rows, int64_t width) {
    for (int64_t r = 0; r < rows; r++, y += width, terms.rows += terms.count) {
        SL_EACH_VECTOR(i, lanes, width, {
            vf sum = vf_set(-0.0f);
            for (int t = 0; t < terms.count; t++)
                sum += terms.singles >> t & 1 ? vf_set(*terms.rows[t])
                                              : vf_get(terms.rows[t] + i, lanes, 0);
            vf_put(y + i, sum, lanes);
        });
    }
}

/* The usual counts get loops of their own, with every row's address in a register. */
static void sum_rows(float *y, const sl_addends *terms, int64_t rows, int64_t width) {
    if (terms->count == 2 && !terms->singles)
        sum_each(y, (sl_addends){terms->rows, 2}, rows, width);
    else if (terms->count == 3 && !terms->singles)
        sum_each(y, (sl_addends){terms->rows, 3}, rows, width);
    else
        sum_each(y, *terms, rows, width);
}

SL_DEFINE_ELEMENTWISE_KERNELS(SL_SIMD(sl_elementwise));
