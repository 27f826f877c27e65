#include "nodes/math/step.h"

#include <math.h>
#include <string.h>

#include "nodes/math/elementwise.h"
#include "nodes/math/ops.h"
#include "nodes/nn/ops.h"

/* Whether `operand` is one known number, and broadcasting it leaves the shape of x alone. */
static bool is_number_beside(const sl_value *operand, const sl_value *x, float *out_number) {
    if (!sl_value_constant(operand) || sl_tensor_count(&operand->tensor) != 1) return false;
    if (operand->tensor.rank > SL_MAX(x->tensor.rank, 0)) return false;
    *out_number = *(const float *)operand->tensor.data;
    return true;
}

static sl_value *binary_step(const sl_node *node, sl_step *step) {
    step->kind = SL_STEP_BINARY;
    for (int varying = 0; varying < 2; varying++) {
        if (!is_number_beside(node->in[!varying], node->in[varying], step->numbers)) continue;
        step->scalar = varying ? SL_SCALAR_A : SL_SCALAR_B;
        return node->in[varying];
    }
    return NULL;
}

static sl_value *clip_step(const sl_node *node, sl_step *step) {
    *step = (sl_step){.kind = SL_STEP_CLIP, .numbers = {-INFINITY, INFINITY}};
    for (int i = 1; i < node->in_count; i++)
        if (node->in[i] && !is_number_beside(node->in[i], node->in[0], &step->numbers[i - 1]))
            return NULL;
    return node->in[0];
}

sl_value *sl_step_of(const sl_node *node, sl_step *out_step) {
    const sl_elementwise *what = sl_elementwise_f32(node);
    if (!what) return NULL;
    *out_step = (sl_step){.kind = SL_STEP_UNARY, .function = what->function};
    if (what->takes_scalar) return binary_step(node, out_step);
    if (node->op == &sl_op_clip) return clip_step(node, out_step);
    if (what->step) {
        *out_step = what->step(what->function, node->attr);
    } else if (node->op == &sl_op_gelu) {
        bool by_tanh = node->attr[SL_GELU_APPROXIMATE].integer;
        out_step->function = by_tanh ? SL_UNARY_GELU_TANH : SL_UNARY_GELU;
    } else if (node->op == &sl_op_scale) {
        sl_affine by = sl_scale_terms(node->attr);
        *out_step = (sl_step){.kind = SL_STEP_AFFINE, .numbers = {by.before, by.factor, by.after}};
    } else if (what->f32 != sl_unary_f32) {
        return NULL;
    }
    return node->in[0];
}

static void hold_between(const sl_elementwise_kernels *kernels, float *y, const float *x, int64_t n,
                         const float bounds[]) {
    kernels->binary[SL_BINARY_MAX](y, x, &bounds[0], n, SL_SCALAR_B);
    kernels->binary[SL_BINARY_MIN](y, y, &bounds[1], n, SL_SCALAR_B);
}

void sl_step_apply(const sl_step *step, const sl_elementwise_kernels *kernels, float *y,
                   const float *x, int64_t n) {
    const float *numbers = step->numbers;
    switch (step->kind) {
    case SL_STEP_UNARY: kernels->unary[step->function](y, x, n); break;
    case SL_STEP_BINARY:
        kernels->binary[step->function](y, step->scalar == SL_SCALAR_A ? numbers : x,
                                        step->scalar == SL_SCALAR_A ? x : numbers, n, step->scalar);
        break;
    case SL_STEP_AFFINE:
        kernels->affine(y, x, n, (sl_affine){numbers[0], numbers[1], numbers[2]});
        break;
    case SL_STEP_CLIP: hold_between(kernels, y, x, n, numbers); break;
    case SL_STEP_RAMP:
        kernels->affine(y, x, n, (sl_affine){numbers[0], numbers[1], numbers[2]});
        hold_between(kernels, y, y, n, (const float[]){0, 1});
        break;
    default:
        if (y != x) memcpy(y, x, (size_t)n * sizeof *y);
    }
}

double sl_step_ns(const sl_step *step) {
    if (step->kind == SL_STEP_UNARY) return sl_unary_ns(step->function);
    if (step->kind != SL_STEP_BINARY) return sl_binary_ns(SL_BINARY_ADD);
    bool multiplies = step->function == SL_BINARY_POW && step->scalar == SL_SCALAR_B &&
                      (step->numbers[0] == 2 || step->numbers[0] == 3);
    return sl_binary_ns(multiplies ? SL_BINARY_MUL : step->function);
}
