/* Element-wise float32 kernels. No alignment is needed, and y may be one of the inputs. */
#pragma once

#include <stdint.h>

#include "kernels/cpu.h"

typedef enum {
    SL_UNARY_NEG,
    SL_UNARY_ABS,
    SL_UNARY_SQRT,
    SL_UNARY_RECIPROCAL,
    SL_UNARY_EXP,
    SL_UNARY_LOG,
    SL_UNARY_ERF,
    SL_UNARY_TANH,
    SL_UNARY_SIGMOID,
    SL_UNARY_RELU,
    SL_UNARY_FLOOR,
    SL_UNARY_CEIL,
    SL_UNARY_GELU,
    SL_UNARY_GELU_TANH,
    SL_UNARY_SIGN,
    SL_UNARY_ROUND, /* halves go to the even neighbour */
    SL_UNARY_SIN,
    SL_UNARY_COS,
    SL_UNARY_EXPM1,
    SL_UNARY_LOG1P,
    SL_UNARY_SOFTPLUS,
    SL_UNARY_HARD_SWISH,
    SL_UNARY_END,
} sl_unary;

typedef enum {
    SL_BINARY_ADD,
    SL_BINARY_SUB,
    SL_BINARY_MUL,
    SL_BINARY_DIV,
    SL_BINARY_MIN, /* NaN if either is, as for max */
    SL_BINARY_MAX,
    SL_BINARY_POW,
    SL_BINARY_PRELU, /* a, but a * b where a is negative */
    SL_BINARY_ELU,   /* a, but (exp(a) - 1) * b where a is negative */
    SL_BINARY_END,
} sl_binary;

/* Which operand, if any, is one number that stands for all n. */
typedef enum { SL_NO_SCALAR, SL_SCALAR_A, SL_SCALAR_B } sl_scalar;

/* (x + before) * factor + after. Adding -0.0 changes nothing, not even the sign of a zero. */
typedef struct {
    float before, factor, after;
} sl_affine;

/* Rows that lie anywhere: term t of row r starts at rows[r * count + t]. */
typedef struct {
    const float *const *rows;
    int count;        /* at least 1 */
    unsigned singles; /* bit t: that term is one number, which stands for its whole row */
} sl_addends;

typedef void sl_unary_kernel(float *y, const float *x, int64_t n);
typedef void sl_binary_kernel(float *y, const float *a, const float *b, int64_t n,
                              sl_scalar scalar);

typedef struct {
    sl_unary_kernel *unary[SL_UNARY_END];
    sl_binary_kernel *binary[SL_BINARY_END];
    void (*affine)(float *y, const float *x, int64_t n, sl_affine terms);
    /* Adds each row's terms from the left, into consecutive rows of y, which overlaps none. */
    void (*sum_rows)(float *y, const sl_addends *terms, int64_t rows, int64_t width);
} sl_elementwise_kernels;

extern const sl_elementwise_kernels sl_elementwise_c;
extern const sl_variant sl_elementwise_variants[];

/* What the kernels compute, in double precision. */
double sl_unary_real(sl_unary function, double x);
double sl_binary_real(sl_binary function, double a, double b);

/* Rough times for one element that is in the first-level cache, for sl_parallel. */
double sl_unary_ns(sl_unary function);
double sl_binary_ns(sl_binary function);
/* What fetching and storing it adds to that. */
#define SL_STREAM_NS 0.04
