/* Lets the reference and the vector code define their tables from one list of functions. */
#pragma once

#include "kernels/math/elementwise.h"

/* clang-format off */
#define SL_EACH_UNARY(X)                                                                           \
    X(NEG) X(ABS) X(SQRT) X(RECIPROCAL) X(EXP) X(LOG) X(ERF) X(TANH) X(SIGMOID) X(RELU) X(FLOOR)   \
    X(CEIL) X(GELU) X(GELU_TANH) X(SIGN) X(ROUND) X(SIN) X(COS) X(EXPM1) X(LOG1P) X(SOFTPLUS)    \
    X(HARD_SWISH)
#define SL_EACH_BINARY(X) X(ADD) X(SUB) X(MUL) X(DIV) X(MIN) X(MAX) X(POW) X(PRELU) X(ELU)
/* clang-format on */

/* Each gives the file's own `unary` or `binary` a constant function, so that its switch folds. */
#define SL_DEFINE_UNARY(name)                                                                      \
    static void unary_##name(float *y, const float *x, int64_t n) {                                \
        unary(SL_UNARY_##name, y, x, n);                                                           \
    }
#define SL_DEFINE_BINARY(name)                                                                     \
    static void binary_##name(float *y, const float *a, const float *b, int64_t n,                 \
                              sl_scalar scalar) {                                                  \
        binary(SL_BINARY_##name, y, a, b, n, scalar);                                              \
    }
#define SL_UNARY_ENTRY(name) [SL_UNARY_##name] = unary_##name,
#define SL_BINARY_ENTRY(name) [SL_BINARY_##name] = binary_##name,

#define SL_DEFINE_ELEMENTWISE_KERNELS(table)                                                       \
    SL_EACH_UNARY(SL_DEFINE_UNARY)                                                                 \
    SL_EACH_BINARY(SL_DEFINE_BINARY)                                                               \
    const sl_elementwise_kernels table = {                                                         \
        {SL_EACH_UNARY(SL_UNARY_ENTRY)}, {SL_EACH_BINARY(SL_BINARY_ENTRY)}, affine, sum_rows}
