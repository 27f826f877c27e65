#include <math.h>

#include "kernels/math/elementwise_list.h"

static double sigmoid(double x) { return 1 / (1 + exp(-x)); }

/* x times a gate that falls to 0 faster than x grows, so the limit at -inf is 0. */
static double gated(double x, double gate) { return gate == 0 ? 0 : x * gate; }

static inline __attribute__((always_inline)) double apply_unary(sl_unary function, double x) {
    switch (function) {
    case SL_UNARY_NEG: return -x;
    case SL_UNARY_ABS: return fabs(x);
    case SL_UNARY_SQRT: return sqrt(x);
    case SL_UNARY_RECIPROCAL: return 1 / x;
    case SL_UNARY_EXP: return exp(x);
    case SL_UNARY_LOG: return log(x);
    case SL_UNARY_ERF: return erf(x);
    case SL_UNARY_TANH: return tanh(x);
    case SL_UNARY_SIGMOID: return sigmoid(x);
    case SL_UNARY_RELU: return x < 0 ? 0 : x;
    case SL_UNARY_FLOOR: return floor(x);
    case SL_UNARY_CEIL: return ceil(x);
    case SL_UNARY_SIGN: return x > 0 ? 1 : x < 0 ? -1 : fabs(x);
    case SL_UNARY_ROUND: return nearbyint(x);
    case SL_UNARY_SIN: return sin(x);
    case SL_UNARY_COS: return cos(x);
    case SL_UNARY_EXPM1: return expm1(x);
    case SL_UNARY_LOG1P: return log1p(x);
    case SL_UNARY_SOFTPLUS: return fmax(x, 0) + log1p(exp(-fabs(x)));
    case SL_UNARY_HARD_SWISH: return x <= -3 ? 0 : x >= 3 ? x : x * (x + 3) / 6;
    case SL_UNARY_GELU: return gated(x, erfc(-x * M_SQRT1_2) / 2);
    default: return gated(x, sigmoid(2 * sqrt(M_2_PI) * (x + 0.044715 * x * x * x)));
    }
}

static inline __attribute__((always_inline)) double apply_binary(sl_binary function, double a,
                                                                 double b) {
    switch (function) {
    case SL_BINARY_ADD: return a + b;
    case SL_BINARY_SUB: return a - b;
    case SL_BINARY_MUL: return a * b;
    case SL_BINARY_DIV: return a / b;
    case SL_BINARY_MIN: return a < b || isnan(a) ? a : b;
    case SL_BINARY_MAX: return a > b || isnan(a) ? a : b;
    case SL_BINARY_PRELU: return a < 0 ? a * b : a;
    case SL_BINARY_ELU: return a < 0 ? expm1(a) * b : a;
    default: return pow(a, b);
    }
}

double sl_unary_real(sl_unary function, double x) { return apply_unary(function, x); }
double sl_binary_real(sl_binary function, double a, double b) {
    return apply_binary(function, a, b);
}

double sl_unary_ns(sl_unary function) {
    switch (function) {
    case SL_UNARY_NEG:
    case SL_UNARY_ABS:
    case SL_UNARY_RELU:
    case SL_UNARY_FLOOR:
    case SL_UNARY_CEIL:
    case SL_UNARY_SIGN:
    case SL_UNARY_ROUND:
    case SL_UNARY_HARD_SWISH: return 0.03;
    default: return 0.2;
    }
}

double sl_binary_ns(sl_binary function) {
    if (function == SL_BINARY_ELU) return sl_unary_ns(SL_UNARY_EXPM1);
    return function == SL_BINARY_POW ? 10 : function == SL_BINARY_DIV ? 0.08 : 0.03;
}

static inline __attribute__((always_inline)) void unary(sl_unary function, float *y, const float *x,
                                                        int64_t n) {
    for (int64_t i = 0; i < n; i++) y[i] = (float)apply_unary(function, x[i]);
}

static inline __attribute__((always_inline)) void
binary(sl_binary function, float *y, const float *a, const float *b, int64_t n, sl_scalar scalar) {
    for (int64_t i = 0; i < n; i++)
        y[i] = (float)apply_binary(function, a[scalar == SL_SCALAR_A ? 0 : i],
                                   b[scalar == SL_SCALAR_B ? 0 : i]);
}

static void affine(float *y, const float *x, int64_t n, sl_affine terms) {
    for (int64_t i = 0; i < n; i++) {
        float product = (x[i] + terms.before) * terms.factor;
        y[i] = product + terms.after;
    }
}

static void sum_rows(float *y, const sl_addends *terms, int64_t rows, int64_t width) {
    for (int64_t r = 0; r < rows; r++, y += width) {
        for (int t = 0; t < terms->count; t++) {
            const float *x = terms->rows[r * terms->count + t];
            int64_t step = !(terms->singles >> t & 1);
            for (int64_t i = 0; i < width; i++) y[i] = t ? y[i] + x[i * step] : x[i * step];
        }
    }
}

SL_DEFINE_ELEMENTWISE_KERNELS(sl_elementwise_c);
SL_DEFINE_VARIANTS(sl_elementwise_kernels, sl_elementwise);
