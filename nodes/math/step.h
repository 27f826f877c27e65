/* A float32 element-wise node with one varying operand, as plain data that a fused operator can
 * keep in an attribute and apply to any block of numbers. It rounds exactly as the node does. */
#pragma once

#include "engine/graph.h"
#include "kernels/math/elementwise.h"

typedef enum {
    SL_STEP_COPY, /* so that a zeroed step changes nothing */
    SL_STEP_UNARY,
    SL_STEP_BINARY, /* numbers[0] is the operand that `scalar` names */
    SL_STEP_AFFINE, /* numbers are the terms of an sl_affine */
    SL_STEP_CLIP,   /* numbers are the lower and the upper bound */
    SL_STEP_RAMP,   /* as SL_STEP_AFFINE, and then held between 0 and 1 */
} sl_step_kind;

enum { SL_STEP_INTEGERS = 3 };

typedef union {
    struct {
        int32_t kind, function, scalar; /* an sl_step_kind, sl_unary or sl_binary, and sl_scalar */
        float numbers[3];
    };
    int64_t integers[SL_STEP_INTEGERS]; /* for an SL_ATTR_INTEGERS; equal where the steps are */
} sl_step;

/* The node's varying operand, if its others are constants of one number that add no axes and all
 * are float32; else NULL. */
sl_value *sl_step_of(const sl_node *node, sl_step *out_step);

/* y = step(x) on n numbers, where y may be x. `kernels` come from sl_elementwise_variants. */
void sl_step_apply(const sl_step *step, const sl_elementwise_kernels *kernels, float *y,
                   const float *x, int64_t n);
/* A rough time for one element, for sl_parallel. */
double sl_step_ns(const sl_step *step);
